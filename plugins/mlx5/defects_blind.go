package main

import (
	"math"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// blindDefects were chosen by a language model that saw the rules and the model, and not the specs.
var blindDefects = []model.Defect{
	{
		Name: "credit-mode-left-in-context", Rule: "CREDIT-3",
		Summary: "The mode field is set but never cleared, so a QP inherits packet mode from an earlier one with its " +
			"number.",
		Plant: func(m *model.Machine) {
			field := map[uint32]bool{}
			model.AfterVerbOn(m, func(c *model.Call, qp *model.QP, _ *wire.Result) {
				if c.Op.GetCreateQp() != nil && qp.Type == wire.QpType_RC {
					field[qp.Number] = field[qp.Number] || qp.View.GetPacketCredits()
					qp.View.PacketCredits = field[qp.Number]
				}
			})
		},
	},
	{
		Name: "credit-flag-overwritten", Rule: "CREDIT-6",
		Summary: "Another create flag is assigned and not ORed in, which drops the request for packet mode.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, qp *model.QP, _ *wire.Result) {
				if c.Op.GetCreateQp().GetOtherFlag() == wire.CreateQp_VALID {
					qp.View.PacketCredits = false
				}
			})
		},
	},
	{
		Name: "credit-second-connection-by-message", Rule: "CREDIT-7",
		Summary: "RESET clears the transport's copy of the mode, so a QP created in packet mode connects again with " +
			"message credits.",
		Plant: func(m *model.Machine) {
			connected, newCredits := map[*model.QP]bool{}, m.NewCredits
			m.NewCredits = func(qp *model.QP) nic.Credits {
				if connected[qp] {
					return &nic.MessageCredits{}
				}
				connected[qp] = true
				return newCredits(qp)
			}
		},
	},
	{
		Name: "credit-grant-stops-at-psn-wrap", Rule: "CREDIT-9",
		Summary: "Packet grants are compared as plain PSNs, so one past the wrap looks old and the requester stalls.",
		Plant: func(m *model.Machine) {
			first := map[*model.QP]int64{}
			model.AfterVerbOn(m, func(c *model.Call, qp *model.QP, _ *wire.Result) {
				if modify := c.Op.GetModifyQp(); modify != nil && modify.SendPsn != nil {
					first[qp] = int64(modify.GetSendPsn())
				}
			})
			alterAccounts(m, func(qp *model.QP, correct *nic.PacketCredits, a *alteredCredits) {
				psn := func(packet int64) int64 { return (first[qp] + packet) % (1 << 24) }
				a.credit = func(grant nic.Grant) {
					if psn(grant.Packets+nic.CreditsOf(grant.Code)) >= psn(correct.Limit) {
						correct.Credit(grant)
					}
				}
			})
		},
	},
	{
		Name: "credit-stalled-flush-doubles", Rule: "CREDIT-12",
		Summary: "A QP that enters ERR while it waits for credits is flushed from the wait list too, and completes " +
			"one request twice.",
		Plant: func(m *model.Machine) {
			waits, complete := map[*model.QP]bool{}, m.Complete
			alterAccounts(m, func(qp *model.QP, correct nic.Credits, a *alteredCredits) {
				waits[qp] = false
				a.room = func(next nic.Next) int64 {
					room := correct.Room(next)
					waits[qp] = room <= 0
					return room
				}
			})
			m.Complete = func(cq *model.CQ, done nic.Completion) bool {
				if qp := m.QPs[done.GetQpNumber()]; waits[qp] && done.IsSend &&
					done.GetStatus() == wire.Status_WR_FLUSH_ERR {
					waits[qp] = false
					complete(cq, done)
				}
				return complete(cq, done)
			}
		},
	},
	{
		Name: "credit-no-limit-read-as-none", Rule: "CREDIT-15",
		Summary: "The requester's table has 0 for code 31, so it sends to a QP on an SRQ one message at a time.",
		Plant: func(m *model.Machine) {
			alterAccounts(m, func(_ *model.QP, correct *nic.MessageCredits, a *alteredCredits) {
				a.credit = func(grant nic.Grant) {
					if grant.Code == nic.NoLimit {
						grant.Code = 0
					}
					correct.Credit(grant)
				}
			})
		},
	},
	{
		Name: "credit-late-ack-lowers-limit", Rule: "CREDIT-16",
		Summary: "Each ACK overwrites the message limit, so a late one lowers it and can stall the requester for good.",
		Plant: func(m *model.Machine) {
			alterAccounts(m, func(_ *model.QP, correct *nic.MessageCredits, a *alteredCredits) {
				a.credit = func(grant nic.Grant) {
					if grant.Code != nic.NoLimit {
						correct.Limit = 0
					}
					correct.Credit(grant)
				}
			})
		},
	},
	{
		Name: "credit-unlimited-until-first-ack", Rule: "CREDIT-17",
		Summary: "A connection in message mode starts with no limit, so it sends all that is posted until its first " +
			"ACK.",
		Plant: func(m *model.Machine) {
			alterAccounts(m, func(_ *model.QP, correct *nic.MessageCredits, _ *alteredCredits) {
				correct.Unlimited = true
			})
		},
	},
	{
		Name: "credit-repeated-ack-returns-credit", Rule: "CREDIT-19",
		Summary: "In packet mode an ACK that acknowledges nothing new still returns a credit, so each repeat widens " +
			"the window for good.",
		Plant: func(m *model.Machine) {
			alterAccounts(m, func(_ *model.QP, correct *nic.PacketCredits, a *alteredCredits) {
				var acknowledged, surplus int64
				a.room = func(next nic.Next) int64 { return correct.Room(next) + surplus }
				a.credit = func(grant nic.Grant) {
					if grant.Packets <= acknowledged {
						surplus++
					}
					acknowledged = max(acknowledged, grant.Packets)
					correct.Credit(grant)
				}
			})
		},
	},
	{
		Name: "credit-read-asked-for-whole", Rule: "CREDIT-20",
		Summary: "In packet mode a read of any size goes out on one credit, so its response overflows a switch that " +
			"holds the grant.",
		Plant: func(m *model.Machine) {
			alterAccounts(m, func(_ *model.QP, correct *nic.PacketCredits, a *alteredCredits) {
				// Only a read takes more than one packet of the room at a time.
				a.room = func(next nic.Next) int64 {
					if correct.Room(next) > 0 {
						return math.MaxInt64
					}
					return 0
				}
			})
		},
	},
}
