package main

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

var srqDefects = []model.Defect{
	{
		Name: "srq-sge-overstated", Rule: "SRQ-1",
		Summary: "Create writes back max_sge rounded up to a power of two, but posts are held to the number asked for.",
		Plant: model.After(func(_ *model.Call, srq *model.SRQ, _ *wire.CreateSrq, result *wire.Result) {
			result.GetSrq().MaxSge = model.PowerOfTwo(srq.Entries)
		}),
	},
	{
		Name: "srq-depth-checked-as-signed", Rule: "SRQ-2",
		Summary: "Create compares max_wr with the device's limit as a signed number, so a huge one passes as tiny.",
		Plant: model.Rewriting(func(create *wire.CreateSrq) {
			if int32(create.GetAttr().GetMaxWr()) < 0 {
				create.Attr.MaxWr = 1
			}
		}),
	},
	{
		Name: "srq-armed-at-create", Rule: "SRQ-3",
		Summary: "Create arms the limit that it is given.",
		Plant: model.After(func(_ *model.Call, srq *model.SRQ, create *wire.CreateSrq, _ *wire.Result) {
			srq.OnNIC.Limit = create.GetAttr().GetLimit()
		}),
	},
	{
		Name: "srq-full-ring-overwritten", Rule: "SRQ-4",
		Summary: "A post to a full SRQ is not refused, and overwrites the oldest receive.",
		Plant: func(m *model.Machine) {
			m.BeforeVerb(func(c *model.Call) *wire.Result {
				if srq := model.Lookup[*model.SRQ](c, c.Op.GetHandle()); srq != nil && c.Op.GetPostRecv() != nil &&
					len(srq.Receives) == int(srq.Depth) {
					srq.Receives = srq.Receives[1:]
				}
				return nil
			})
		},
	},
	{
		Name: "srq-failed-chain-unpublished", Rule: "SRQ-5",
		Summary: "A chain that stops at a bad request returns without moving the producer index, so the requests " +
			"before it are lost.",
		Plant: model.After(func(_ *model.Call, srq *model.SRQ, _ *wire.PostRecv, result *wire.Result) {
			srq.Receives = srq.Receives[:len(srq.Receives)-int(result.GetBadWr())]
		}),
	},
	{
		Name: "srq-one-entry-too-many", Rule: "SRQ-6",
		Summary: "A post counts a reserved scatter entry as usable, and takes one more than create reported.",
		Plant: model.After(func(_ *model.Call, srq *model.SRQ, _ *wire.CreateSrq, _ *wire.Result) {
			srq.Entries++
		}),
	},
	{
		Name: "srq-resize-disarms", Rule: "SRQ-7",
		Summary: "A resize stores the limit field even when the mask leaves it out, which disarms the limit.",
		Plant: model.After(func(_ *model.Call, srq *model.SRQ, modify *wire.ModifySrq, result *wire.Result) {
			if modify.GetMaxWr() > 0 && modify.Limit == nil && !result.Failed() {
				srq.OnNIC.Limit = 0
			}
		}),
	},
	{
		Name: "srq-limit-event-lost", Rule: "SRQ-7",
		Summary: "The limit is cleared when it is crossed, but its event never reaches the application.",
		Plant: func(m *model.Machine) {
			filterEvents(m, wire.EventType_SRQ_LIMIT_REACHED, func(*model.Object) bool { return false })
		},
	},
	{
		Name: "srq-refill-rearms", Rule: "SRQ-8",
		Summary: "A limit that has fired arms itself again once the SRQ is refilled to it.",
		Plant: func(m *model.Machine) {
			limits := map[*model.SRQ]uint32{}
			model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, result *wire.Result) {
				if modify := c.Op.GetModifySrq(); modify != nil && modify.Limit != nil && !result.Failed() {
					limits[srq] = modify.GetLimit()
				} else if c.Op.GetPostRecv() != nil && len(srq.Receives) >= int(limits[srq]) {
					srq.OnNIC.Limit = limits[srq]
				}
			})
		},
	},
	{
		Name: "srq-late-refusal-keeps-limit", Rule: "SRQ-9",
		Summary: "Modify stores the new limit before it finds that the posted receives do not fit the new size, and " +
			"does not undo that.",
		Plant: model.After(func(_ *model.Call, srq *model.SRQ, modify *wire.ModifySrq, result *wire.Result) {
			passesFirstChecks := modify.GetMaxWr() > 0 && modify.Limit != nil && modify.GetLimit() <= modify.GetMaxWr()
			if result.Failed() && passesFirstChecks && int(modify.GetMaxWr()) < len(srq.Receives) {
				srq.OnNIC.Limit = modify.GetLimit()
			}
		}),
	},
	{
		Name: "srq-resize-rounds-down", Rule: "SRQ-10",
		Summary: "A resize takes the ring size below the request, where create takes the one above.",
		Plant: model.After(func(_ *model.Call, srq *model.SRQ, modify *wire.ModifySrq, result *wire.Result) {
			if asked := modify.GetMaxWr(); asked > 0 && asked < srq.Depth && !result.Failed() {
				srq.Depth = max(srq.Depth/2, uint32(len(srq.Receives)))
			}
		}),
	},
	{
		Name: "srq-resize-ignores-wrap", Rule: "SRQ-11",
		Summary: "A resize copies the ring in slot order, so receives that had wrapped round its end jump the queue.",
		Plant: func(m *model.Machine) {
			// untilEnd counts the slots from the oldest receive to the end of the ring.
			untilEnd, take := map[*model.SRQ]int{}, m.TakeReceive
			m.TakeReceive = func(srq *model.SRQ) nic.Recv {
				slots := int(srq.Depth) + 1
				untilEnd[srq] = (untilEnd[srq] + slots - 1) % slots
				return take(srq)
			}
			model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, result *wire.Result) {
				if c.Op.GetModifySrq().GetMaxWr() > 0 && !result.Failed() {
					end := min(untilEnd[srq], len(srq.Receives))
					srq.Receives, untilEnd[srq] = slices.Concat(srq.Receives[end:], srq.Receives[:end]), 0
				}
			})
		},
	},
	{
		Name: "srq-reset-drops-reference", Rule: "SRQ-12",
		Summary: "A QP that is moved to RESET drops its reference on the SRQ, which can then be destroyed under it.",
		Plant: model.After(func(_ *model.Call, qp *model.QP, modify *wire.ModifyQp, result *wire.Result) {
			if modify.GetState() != wire.QpState_RESET || result.Failed() || qp.SRQ == nil {
				return
			}
			if i := slices.Index(qp.Holds, &qp.SRQ.Object); i >= 0 {
				qp.Holds = slices.Delete(qp.Holds, i, i+1)
				qp.SRQ.Users--
			}
		}),
	},
	{
		Name: "srq-destroy-waits-once", Rule: "SRQ-13",
		Summary: "Destroy waits for one acknowledgement and does not look again, though more events may be " +
			"outstanding.",
		Plant: func(m *model.Machine) {
			m.BeforeVerb(func(c *model.Call) *wire.Result {
				if srq := model.Lookup[*model.SRQ](c, c.Op.GetHandle()); srq != nil && c.Op.GetDestroy() != nil &&
					srq.Users == 0 {
					srq.Unacknowledged = min(srq.Unacknowledged, 1)
				}
				return nil
			})
		},
	},
	{
		Name: "srq-last-wqe-flag-survives-reset", Rule: "SRQ-14",
		Summary: "The flag that keeps QP_LAST_WQE_REACHED from repeating survives RESET, so a reused QP never raises " +
			"it again.",
		Plant: func(m *model.Machine) {
			times := map[*model.Object]int{}
			filterEvents(m, wire.EventType_QP_LAST_WQE_REACHED, func(o *model.Object) bool {
				times[o]++
				return times[o] == 1
			})
		},
	},
	{
		Name: "srq-error-drops-prefetched", Rule: "SRQ-15",
		Summary: "A QP that enters ERR has fetched a receive ahead, and neither completes it nor gives it back.",
		Plant: onLastWQE(func(m *model.Machine, qp *model.QP) {
			if len(qp.SRQ.Receives) > 0 {
				m.TakeReceive(qp.SRQ)
			}
		}),
	},
	{
		Name: "srq-error-flushes-all", Rule: "SRQ-16",
		Summary: "A QP that enters ERR flushes its SRQ as if that were its own receive queue.",
		Plant: onLastWQE(func(m *model.Machine, qp *model.QP) {
			for len(qp.SRQ.Receives) > 0 {
				id := m.TakeReceive(qp.SRQ).ID
				flushed := &wire.Completion{Id: id, Status: wire.Status_WR_FLUSH_ERR, QpNumber: qp.Number}
				m.Complete(qp.RecvCQ, nic.Completion{Completion: flushed})
			}
		}),
	},
	{
		Name: "srq-rnr-forever-counts-down", Rule: "SRQ-17",
		Summary: "An RNR retry count of 7 is counted down like any other.",
		Plant: model.Rewriting(func(modify *wire.ModifyQp) {
			if modify.GetRnrRetry() == 7 {
				modify.RnrRetry = new(uint32(6))
			}
		}),
	},
	{
		Name: "srq-empty-write-keeps-receive", Rule: "SRQ-18",
		Summary: "A write with immediate and no payload completes the oldest receive but leaves it in the SRQ, to be " +
			"completed again.",
		Plant: func(m *model.Machine) {
			var taken nic.Recv
			take, complete := m.TakeReceive, m.Complete
			m.TakeReceive = func(srq *model.SRQ) nic.Recv {
				taken = take(srq)
				return taken
			}
			m.Complete = func(cq *model.CQ, done nic.Completion) bool {
				empty := done.GetOpcode() == wire.WcOpcode_WC_RECV_RDMA_WITH_IMM && done.GetLength() == 0
				if qp := m.QPs[done.GetQpNumber()]; empty && qp != nil && qp.SRQ != nil {
					qp.SRQ.Receives = slices.Insert(qp.SRQ.Receives, 0, taken)
				}
				return complete(cq, done)
			}
		},
	},
	{
		Name: "srq-post-to-qp-swallowed", Rule: "SRQ-19",
		Summary: "ibv_post_recv on a QP that has an SRQ returns success, and drops the receives.",
		Plant: model.After(func(_ *model.Call, qp *model.QP, _ *wire.PostRecv, result *wire.Result) {
			if qp.SRQ != nil {
				result.Reset()
			}
		}),
	},
	{
		Name: "srq-unused-rq-is-checked", Rule: "SRQ-20",
		Summary: "Creating a QP checks max_recv_wr before it looks for an SRQ.",
		Plant: func(m *model.Machine) {
			m.BeforeVerb(func(c *model.Call) *wire.Result {
				if c.Op.GetCreateQp().GetCap().GetMaxRecvWr() > model.MaxDepth {
					return model.Null(wire.Errno_EINVAL)
				}
				return nil
			})
		},
	},
	{
		Name: "srq-datagram-length-without-grh", Rule: "SRQ-21",
		Summary: "The completion of a datagram leaves the 40 bytes out of its length.",
		Plant: func(m *model.Machine) {
			complete := m.Complete
			m.Complete = func(cq *model.CQ, done nic.Completion) bool {
				if qp := m.QPs[done.GetQpNumber()]; qp != nil && qp.Type == wire.QpType_UD && !done.IsSend {
					done.Length -= min(done.Length, 40)
				}
				return complete(cq, done)
			}
		},
	},
	{
		Name: "srq-takes-no-pd-reference", Rule: "SRQ-22",
		Summary: "An SRQ takes no reference on its PD, which can then be freed under it.",
		Plant: model.After(func(_ *model.Call, srq *model.SRQ, _ *wire.CreateSrq, _ *wire.Result) {
			srq.Holds[0].Users--
			srq.Holds = srq.Holds[1:]
		}),
	},
	{
		Name: "srq-keys-checked-against-qp", Rule: "SRQ-23",
		Summary: "The keys of a receive are checked against the PD of the QP that takes it.",
		Plant: func(m *model.Machine) {
			deliver := m.Deliver
			m.Deliver = func(packet *wire.Packet) {
				if qp := m.QPs[packet.GetDestinationQp()]; qp != nil && qp.SRQ != nil {
					qp.SRQ.OnNIC.PD = qp.OnNIC.PD
				}
				deliver(packet)
			}
		},
	},
	{
		Name: "srq-pin-failure-holds-pd", Rule: "SRQ-25",
		Summary: "A create that cannot pin its ring returns without dropping its reference on the PD.",
		Plant: func(m *model.Machine) {
			m.AfterVerb(func(c *model.Call, result *wire.Result) {
				// Without a trip into the kernel, it was the library that ran out of memory.
				if create := c.Op.GetCreateSrq(); create != nil &&
					result.GetErrno() == wire.Errno_ENOMEM && c.Ioctls > 0 {
					model.Lookup[*model.Domain](c, create.GetPd()).Users++
				}
			})
		},
	},
}

// filterEvents drops those events of a type that do not pass.
func filterEvents(m *model.Machine, filtered wire.EventType, passes func(*model.Object) bool) {
	raise := m.Raise
	m.Raise = func(o *model.Object, event wire.EventType) {
		if event != filtered || passes(o) {
			raise(o, event)
		}
	}
}

func onLastWQE(first func(*model.Machine, *model.QP)) func(*model.Machine) {
	return func(m *model.Machine) {
		filterEvents(m, wire.EventType_QP_LAST_WQE_REACHED, func(o *model.Object) bool {
			first(m, m.QPs[o.Number])
			return true
		})
	}
}
