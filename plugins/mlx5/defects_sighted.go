package main

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// sightedDefects were chosen with the specs in view, mostly for rules that the blind ones leave out.
var sightedDefects = []model.Defect{
	{
		Name: "srq-xrc-takes-no-cq-reference", Rule: "SRQ-24",
		Summary: "An XRC SRQ takes no reference on its CQ, which can then be destroyed under it.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, _ *wire.Result) {
				if last := len(srq.Holds) - 1; c.Op.GetCreateSrq().GetType() == wire.SrqType_XRC {
					srq.Holds[last].Users--
					srq.Holds = srq.Holds[:last]
				}
			})
		},
	},
	{
		Name: "credit-capability-not-reported", Rule: "CREDIT-1",
		Summary: "The library does not copy the capability into the context's flags.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.features = func() []string {
				return slices.DeleteFunc(slices.Clone(d.Driver.Features()), func(f string) bool {
					return f == wire.FeaturePacketCredits
				})
			}
		},
	},
	{
		Name: "credit-mode-set-with-the-rq", Rule: "CREDIT-2",
		Summary: "The mode field is filled in by the code that sets up the RQ, so a QP without one stays in message " +
			"mode.",
		Plant: dropModeIf(func(qp *model.QP) bool { return qp.Cap.GetMaxRecvWr() == 0 && qp.SRQ == nil }),
	},
	{
		Name: "credit-refusal-holds-cq", Rule: "CREDIT-4",
		Summary: "A create that is refused for want of the capability keeps its reference on the send CQ.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.shapeQP = func(qp *model.QP, create *wire.CreateQp) wire.Errno {
				errno := d.Driver.ShapeQP(qp, create)
				if errno != wire.Errno_OK && qp.SendCQ != nil && !m.Device.Can(wire.FeaturePacketCredits) {
					qp.SendCQ.Users++
				}
				return errno
			}
		},
	},
	{
		Name: "credit-xrc-target-drops-flag", Rule: "CREDIT-5",
		Summary: "An XRC_RECV QP is created without the driver's data, so the flag is neither refused nor honoured.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.shapeQP = func(qp *model.QP, create *wire.CreateQp) wire.Errno {
				if qp.Type == wire.QpType_XRC_RECV {
					return wire.Errno_OK
				}
				return d.Driver.ShapeQP(qp, create)
			}
		},
	},
	{
		Name: "credit-srq-clears-mode", Rule: "CREDIT-8",
		Summary: "The SRQ's number is written over the word that holds the mode.",
		Plant:   dropModeIf(func(qp *model.QP) bool { return qp.SRQ != nil }),
	},
	{
		Name: "credit-stall-blocks-the-cq", Rule: "CREDIT-10",
		Summary: "QPs that share a CQ share a scheduling queue, and one that waits for credits blocks it for the rest.",
		Plant: func(m *model.Machine) {
			blocker := map[*model.CQ]*model.QP{}
			alterAccounts(m, func(qp *model.QP, correct nic.Credits, a *alteredCredits) {
				a.room = func(next nic.Next) int64 {
					if other := blocker[qp.SendCQ]; other != nil && other != qp &&
						other.OnNIC.State() == wire.QpState_RTS {
						return 0
					}
					room := correct.Room(next)
					if blocker[qp.SendCQ] = nil; room <= 0 {
						blocker[qp.SendCQ] = qp
					}
					return room
				}
			})
		},
	},
	{
		Name: "credit-none-past-the-limit", Rule: "CREDIT-11",
		Summary: "A requester that was told of no credits sends nothing more, so it never learns of new receives.",
		Plant: func(m *model.Machine) {
			alterAccounts(m, func(_ *model.QP, correct *nic.MessageCredits, a *alteredCredits) {
				a.room = func(next nic.Next) int64 {
					if next.Starts && next.TakesReceive && !correct.Unlimited && correct.Started > 0 &&
						correct.Started >= correct.Limit {
						return 0
					}
					return correct.Room(next)
				}
			})
		},
	},
	{
		Name: "credit-empty-grant-stalls", Rule: "CREDIT-13",
		Summary: "A requester in packet mode waits for good, with no timer running, when a peer in message mode " +
			"advertises no receives.",
		Plant: func(m *model.Machine) {
			alterAccounts(m, func(_ *model.QP, correct *nic.PacketCredits, a *alteredCredits) {
				a.credit = func(grant nic.Grant) {
					if grant.Code > 0 {
						correct.Credit(grant)
					}
				}
			})
		},
	},
	{
		Name: "credit-code-rounds-up", Rule: "CREDIT-14",
		Summary: "The responder rounds its count of receives up to a credit code.",
		Plant: func(m *model.Machine) {
			alterAccounts(m, func(_ *model.QP, correct *nic.MessageCredits, a *alteredCredits) {
				a.code = func(receives int, shared bool) uint32 {
					code := correct.Code(receives, shared)
					if code < nic.NoLimit && nic.CreditsOf(code) < int64(receives) {
						code++
					}
					return code
				}
			})
		},
	},
	{
		Name: "credit-counted-twice", Rule: "CREDIT-17",
		Summary: "The requester adds each ACK's credits to its limit, so receives that two ACKs tell of are counted " +
			"twice.",
		Plant: func(m *model.Machine) {
			alterAccounts(m, func(_ *model.QP, correct *nic.MessageCredits, a *alteredCredits) {
				a.credit = func(grant nic.Grant) {
					before := correct.Limit
					if correct.Credit(grant); grant.Code != nic.NoLimit {
						correct.Limit = max(correct.Limit, before+nic.CreditsOf(grant.Code))
					}
				}
			})
		},
	},
	{
		Name: "credit-one-packet-over", Rule: "CREDIT-18",
		Summary: "The requester takes the end of a grant for the last packet that it may send, and not the first " +
			"that it may not.",
		Plant: func(m *model.Machine) {
			alterAccounts(m, func(_ *model.QP, correct *nic.PacketCredits, a *alteredCredits) {
				a.credit = func(grant nic.Grant) {
					grant.Packets++
					correct.Credit(grant)
				}
			})
		},
	},
	{
		Name: "ctx-one-qp-too-many", Rule: "CTX-5",
		Summary: "The device holds one QP more than the max_qp that the driver reports.",
		Plant: func(m *model.Machine) {
			m.AfterVerb(func(_ *model.Call, result *wire.Result) {
				if device := result.GetDevice(); device != nil {
					device.MaxQp -= model.ReservedNumbers + 1
				}
			})
		},
	},
}

func dropModeIf(affected func(*model.QP) bool) func(*model.Machine) {
	return func(m *model.Machine) {
		model.AfterVerbOn(m, func(c *model.Call, qp *model.QP, _ *wire.Result) {
			if c.Op.GetCreateQp() != nil && affected(qp) {
				qp.View.PacketCredits = false
			}
		})
	}
}
