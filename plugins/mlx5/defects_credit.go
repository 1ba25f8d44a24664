package main

import (
	"math"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

var creditDefects = []model.Defect{
	{
		Name: "credit-capability-not-reported", Rule: "CREDIT-1",
		Summary: "The library does not copy the capability into the context's flags.",
		Plant: model.After(func(_ *model.Call, _ *model.Context, _ *wire.Open, result *wire.Result) {
			device := result.GetDevice()
			device.Features = lists.Keep(device.Features, func(f string) bool { return f != wire.FeaturePacketCredits })
		}),
	},
	{
		Name: "credit-mode-set-with-the-rq", Rule: "CREDIT-2",
		Summary: "The mode field is filled in by the code that sets up the RQ, so a QP without one stays in message " +
			"mode.",
		Plant: dropModeIf(func(qp *model.QP) bool { return qp.Cap.GetMaxRecvWr() == 0 && qp.SRQ == nil }),
	},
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
		Name: "credit-refusal-holds-cq", Rule: "CREDIT-4",
		Summary: "A create that is refused for want of the capability keeps its reference on the send CQ.",
		Plant: func(m *model.Machine) {
			m.AfterVerb(func(c *model.Call, _ *wire.Result) {
				create := c.Op.GetCreateQp()
				if create.GetPacketCredits() && create.GetSendCq() != 0 && !m.Device.Can(wire.FeaturePacketCredits) {
					model.Lookup[*model.CQ](c, create.GetSendCq()).Users++
				}
			})
		},
	},
	{
		Name: "credit-xrc-target-drops-flag", Rule: "CREDIT-5",
		Summary: "An XRC_RECV QP is created without the driver's data, so the flag is neither refused nor honoured.",
		Plant: model.Rewriting(func(create *wire.CreateQp) {
			if create.GetType() == wire.QpType_XRC_RECV {
				create.PacketCredits, create.OtherFlag = false, wire.CreateQp_NONE
			}
		}),
	},
	{
		Name: "credit-flag-overwritten", Rule: "CREDIT-6",
		Summary: "Another create flag is assigned and not ORed in, which drops the request for packet mode.",
		Plant: model.After(func(_ *model.Call, qp *model.QP, create *wire.CreateQp, _ *wire.Result) {
			if create.GetOtherFlag() == wire.CreateQp_VALID {
				qp.View.PacketCredits = false
			}
		}),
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
		Name: "credit-srq-clears-mode", Rule: "CREDIT-8",
		Summary: "The SRQ's number is written over the word that holds the mode.",
		Plant:   dropModeIf(func(qp *model.QP) bool { return qp.SRQ != nil }),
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
			inEachAccount(func(qp *model.QP, correct *nic.PacketCredits, a *alteredCredits) {
				psn := func(packet int64) int64 { return (first[qp] + packet) % (1 << 24) }
				a.credit = func(grant nic.Grant) {
					if psn(grant.Packets+wire.CreditsOf(grant.Code)) >= psn(correct.Limit) {
						correct.Credit(grant)
					}
				}
			})(m)
		},
	},
	{
		Name: "credit-stall-blocks-the-cq", Rule: "CREDIT-10",
		Summary: "QPs that share a CQ share a scheduling queue, and one that waits for credits blocks it for the rest.",
		Plant: func(m *model.Machine) {
			blocker := map[*model.CQ]*model.QP{}
			inEachAccount(func(qp *model.QP, correct nic.Credits, a *alteredCredits) {
				a.room = func(next nic.Next) int64 {
					if other := blocker[qp.SendCQ]; other != nil && other != qp &&
						other.OnNIC.State() == wire.QpState_RTS {
						return 0
					}
					room := correct.Room(next)
					blocker[qp.SendCQ] = nil
					if room <= 0 {
						blocker[qp.SendCQ] = qp
					}
					return room
				}
			})(m)
		},
	},
	{
		Name: "credit-none-past-the-limit", Rule: "CREDIT-11",
		Summary: "A requester that was told of no credits sends nothing more, so it never learns of new receives.",
		Plant: inEachAccount(func(_ *model.QP, correct *nic.MessageCredits, a *alteredCredits) {
			a.room = func(next nic.Next) int64 {
				if next.Starts && next.TakesReceive && !correct.Unlimited && correct.Started > 0 &&
					correct.Started >= correct.Limit {
					return 0
				}
				return correct.Room(next)
			}
		}),
	},
	{
		Name: "credit-stalled-flush-doubles", Rule: "CREDIT-12",
		Summary: "A QP that enters ERR while it waits for credits is flushed from the wait list too, and completes " +
			"one request twice.",
		Plant: func(m *model.Machine) {
			waits, complete := map[*model.QP]bool{}, m.Complete
			inEachAccount(func(qp *model.QP, correct nic.Credits, a *alteredCredits) {
				waits[qp] = false
				a.room = func(next nic.Next) int64 {
					room := correct.Room(next)
					waits[qp] = room <= 0
					return room
				}
			})(m)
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
		Name: "credit-empty-grant-stalls", Rule: "CREDIT-13",
		Summary: "A requester in packet mode waits for good, with no timer running, when a peer in message mode " +
			"advertises no receives.",
		Plant: inEachAccount(func(_ *model.QP, correct *nic.PacketCredits, a *alteredCredits) {
			a.credit = func(grant nic.Grant) {
				if grant.Code > 0 {
					correct.Credit(grant)
				}
			}
		}),
	},
	{
		Name: "credit-code-rounds-up", Rule: "CREDIT-14",
		Summary: "The responder rounds its count of receives up to a credit code.",
		Plant: inEachAccount(func(_ *model.QP, correct *nic.MessageCredits, a *alteredCredits) {
			a.code = func(receives int, shared bool) uint32 {
				code := correct.Code(receives, shared)
				if code < wire.NoCreditLimit && wire.CreditsOf(code) < int64(receives) {
					code++
				}
				return code
			}
		}),
	},
	{
		Name: "credit-no-limit-read-as-none", Rule: "CREDIT-15",
		Summary: "The requester's table has 0 for code 31, so it sends to a QP on an SRQ one message at a time.",
		Plant: inEachAccount(func(_ *model.QP, correct *nic.MessageCredits, a *alteredCredits) {
			a.credit = func(grant nic.Grant) {
				if grant.Code == wire.NoCreditLimit {
					grant.Code = 0
				}
				correct.Credit(grant)
			}
		}),
	},
	{
		Name: "credit-late-ack-lowers-limit", Rule: "CREDIT-16",
		Summary: "Each ACK overwrites the message limit, so a late one lowers it and can stall the requester for good.",
		Plant: inEachAccount(func(_ *model.QP, correct *nic.MessageCredits, a *alteredCredits) {
			a.credit = func(grant nic.Grant) {
				if grant.Code != wire.NoCreditLimit {
					correct.Limit = 0
				}
				correct.Credit(grant)
			}
		}),
	},
	{
		Name: "credit-unlimited-until-first-ack", Rule: "CREDIT-17",
		Summary: "A connection in message mode starts with no limit, so it sends all that is posted until its first " +
			"ACK.",
		Plant: inEachAccount(func(_ *model.QP, correct *nic.MessageCredits, _ *alteredCredits) {
			correct.Unlimited = true
		}),
	},
	{
		Name: "credit-counted-twice", Rule: "CREDIT-17",
		Summary: "The requester adds each ACK's credits to its limit, so receives that two ACKs tell of are counted " +
			"twice.",
		Plant: inEachAccount(func(_ *model.QP, correct *nic.MessageCredits, a *alteredCredits) {
			a.credit = func(grant nic.Grant) {
				before := correct.Limit
				correct.Credit(grant)
				if grant.Code != wire.NoCreditLimit {
					correct.Limit = max(correct.Limit, before+wire.CreditsOf(grant.Code))
				}
			}
		}),
	},
	{
		Name: "credit-one-packet-over", Rule: "CREDIT-18",
		Summary: "The requester takes the end of a grant for the last packet that it may send, and not the first " +
			"that it may not.",
		Plant: inEachAccount(func(_ *model.QP, correct *nic.PacketCredits, a *alteredCredits) {
			a.credit = func(grant nic.Grant) {
				grant.Packets++
				correct.Credit(grant)
			}
		}),
	},
	{
		Name: "credit-repeated-ack-returns-credit", Rule: "CREDIT-19",
		Summary: "In packet mode an ACK that acknowledges nothing new still returns a credit, so each repeat widens " +
			"the window for good.",
		Plant: inEachAccount(func(_ *model.QP, correct *nic.PacketCredits, a *alteredCredits) {
			var acknowledged, surplus int64
			a.room = func(next nic.Next) int64 { return correct.Room(next) + surplus }
			a.credit = func(grant nic.Grant) {
				if grant.Packets <= acknowledged {
					surplus++
				}
				acknowledged = max(acknowledged, grant.Packets)
				correct.Credit(grant)
			}
		}),
	},
	{
		Name: "credit-read-asked-for-whole", Rule: "CREDIT-20",
		Summary: "In packet mode a read of any size goes out on one credit, so its response overflows a switch that " +
			"holds the grant.",
		Plant: inEachAccount(func(_ *model.QP, correct *nic.PacketCredits, a *alteredCredits) {
			// Only a read takes more than one packet of the room at a time.
			a.room = func(next nic.Next) int64 {
				if correct.Room(next) > 0 {
					return math.MaxInt64
				}
				return 0
			}
		}),
	},
	{
		Name: "credit-mode-stops-the-timer", Rule: "PKT-2",
		Summary: "The mode is written over the ACK timeout, so a QP in packet mode waits for good if its last " +
			"packet is lost.",
		Plant: model.WithoutTimer(func(qp *model.QP) bool { return qp.View.GetPacketCredits() }),
	},
}

func dropModeIf(affected func(*model.QP) bool) func(*model.Machine) {
	return model.After(func(_ *model.Call, qp *model.QP, _ *wire.CreateQp, _ *wire.Result) {
		if affected(qp) {
			qp.View.PacketCredits = false
		}
	})
}
