package main

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// sightedDefects were chosen with the specs in view, mostly for rules that the blind ones leave out.
var sightedDefects = []model.Defect{
	{
		Name: "srq-depth-checked-as-signed", Rule: "SRQ-2",
		Summary: "Create compares max_wr with the device's limit as a signed number, so a huge one passes as tiny.",
		Plant: func(m *model.Machine) {
			m.BeforeVerb(func(c *model.Call) *wire.Result {
				if int32(c.Op.GetCreateSrq().GetAttr().GetMaxWr()) < 0 {
					c.Op = proto.CloneOf(c.Op)
					c.Op.GetCreateSrq().Attr.MaxWr = 1
				}
				return nil
			})
		},
	},
	{
		Name: "srq-armed-at-create", Rule: "SRQ-3",
		Summary: "Create arms the limit that it is given.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, _ *wire.Result) {
				if create := c.Op.GetCreateSrq(); create != nil {
					srq.OnNIC.Limit = create.GetAttr().GetLimit()
				}
			})
		},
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
		Name: "srq-one-entry-too-many", Rule: "SRQ-6",
		Summary: "A post counts a reserved scatter entry as usable, and takes one more than create reported.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, _ *wire.Result) {
				if c.Op.GetCreateSrq() != nil {
					srq.Entries++
				}
			})
		},
	},
	{
		Name: "srq-limit-event-lost", Rule: "SRQ-7",
		Summary: "The limit is cleared when it is crossed, but its event never reaches the application.",
		Plant: func(m *model.Machine) {
			raise := m.Raise
			m.Raise = func(o *model.Object, event wire.EventType) {
				if event != wire.EventType_SRQ_LIMIT_REACHED {
					raise(o, event)
				}
			}
		},
	},
	{
		Name: "srq-resize-rounds-down", Rule: "SRQ-10",
		Summary: "A resize takes the ring size below the request, where create takes the one above.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, result *wire.Result) {
				if asked := c.Op.GetModifySrq().GetMaxWr(); asked > 0 && asked < srq.Depth && !result.Failed() {
					srq.Depth = max(srq.Depth/2, uint32(len(srq.Receives)))
				}
			})
		},
	},
	{
		Name: "srq-error-drops-prefetched", Rule: "SRQ-15",
		Summary: "A QP that enters ERR has fetched a receive ahead, and neither completes it nor gives it back.",
		Plant: func(m *model.Machine) {
			onLastWQE(m, func(qp *model.QP) {
				if len(qp.SRQ.Receives) > 0 {
					m.TakeReceive(qp.SRQ)
				}
			})
		},
	},
	{
		Name: "srq-error-flushes-all", Rule: "SRQ-16",
		Summary: "A QP that enters ERR flushes its SRQ as if that were its own receive queue.",
		Plant: func(m *model.Machine) {
			onLastWQE(m, func(qp *model.QP) {
				for len(qp.SRQ.Receives) > 0 {
					flushed := &wire.Completion{Id: m.TakeReceive(qp.SRQ).ID, Status: wire.Status_WR_FLUSH_ERR,
						QpNumber: qp.Number}
					m.Complete(qp.RecvCQ, nic.Completion{Completion: flushed})
				}
			})
		},
	},
	{
		Name: "srq-rnr-forever-counts-down", Rule: "SRQ-17",
		Summary: "An RNR retry count of 7 is counted down like any other.",
		Plant: func(m *model.Machine) {
			m.BeforeVerb(func(c *model.Call) *wire.Result {
				if c.Op.GetModifyQp().GetRnrRetry() == 7 {
					c.Op = proto.CloneOf(c.Op)
					c.Op.GetModifyQp().RnrRetry = new(uint32(6))
				}
				return nil
			})
		},
	},
	{
		Name: "srq-post-to-qp-swallowed", Rule: "SRQ-19",
		Summary: "ibv_post_recv on a QP that has an SRQ returns success, and drops the receives.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, qp *model.QP, result *wire.Result) {
				if c.Op.GetPostRecv() != nil && qp.SRQ != nil {
					result.Reset()
				}
			})
		},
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
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, _ *wire.Result) {
				if c.Op.GetCreateSrq() != nil {
					srq.Holds[0].Users--
					srq.Holds = srq.Holds[1:]
				}
			})
		},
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
		Name: "qp-one-above-the-limit", Rule: "CTX-10",
		Summary: "Create compares max_send_wr with the size of the ring, which is one more than max_qp_wr.",
		Plant: func(m *model.Machine) {
			m.BeforeVerb(func(c *model.Call) *wire.Result {
				if c.Op.GetCreateQp().GetCap().GetMaxSendWr() == model.MaxDepth+1 {
					c.Op = proto.CloneOf(c.Op)
					c.Op.GetCreateQp().Cap.MaxSendWr--
				}
				return nil
			})
		},
	},
	{
		Name: "cq-resize-always-refused", Rule: "CTX-11",
		Summary: "A resize checks a completion vector that it is not given, and so always fails with EINVAL.",
		Plant: func(m *model.Machine) {
			m.BeforeVerb(func(c *model.Call) *wire.Result {
				if c.Op.GetResizeCq() != nil {
					return model.Status(wire.Errno_EINVAL)
				}
				return nil
			})
		},
	},
	{
		Name: "pool-put-goes-to-the-back", Rule: "POOL-3",
		Summary: "Put adds to the tail of the free list, so the SRQ that is warmest in the cache comes out last.",
		Plant: func(m *model.Machine) {
			alterEachPool(m, func(p *alteredPool) {
				p.put = func(srq wire.Handle) wire.Errno {
					if !slices.Contains(p.State().GetBorrowed(), srq) {
						return p.Pool.Put(srq)
					}
					order := append(p.State().GetFree(), srq)
					for range order {
						p.Pool.Get()
					}
					for _, each := range slices.Backward(order) {
						p.Pool.Put(each)
					}
					return wire.Errno_OK
				}
			})
		},
	},
	{
		Name: "pool-destroy-takes-borrowed", Rule: "POOL-6",
		Summary: "Destroy walks the list of all SRQs, and not that of the free ones.",
		Plant: func(m *model.Machine) {
			alterEachPool(m, func(p *alteredPool) {
				p.destroy = func() wire.Errno {
					for _, srq := range p.State().GetBorrowed() {
						p.Pool.Put(srq)
					}
					return p.Pool.Destroy()
				}
			})
		},
	},
	{
		Name: "pool-destroy-drops-pd-reference", Rule: "POOL-8",
		Summary: "The pool holds one reference on the PD for all its SRQs, and drops that at destroy though some are " +
			"borrowed.",
		Plant: func(m *model.Machine) {
			members := map[wire.Handle]*model.SRQ{}
			model.AfterVerbOn(m, func(_ *model.Call, srq *model.SRQ, _ *wire.Result) { members[srq.Handle] = srq })
			alterEachPool(m, func(p *alteredPool) {
				p.destroy = func() wire.Errno {
					for _, borrowed := range p.State().GetBorrowed() {
						if srq := members[borrowed]; len(srq.Holds) > 0 {
							srq.Holds[0].Users--
							srq.Holds = nil
						}
					}
					return p.Pool.Destroy()
				}
			})
		},
	},
	{
		Name: "pool-completions-go-to-first-qp", Rule: "POOL-9",
		Summary: "An SRQ remembers the CQ of the first QP that took a receive, and completes every receive there.",
		Plant: func(m *model.Machine) {
			first, complete := map[*model.SRQ]*model.CQ{}, m.Complete
			m.Complete = func(cq *model.CQ, done nic.Completion) bool {
				if qp := m.QPs[done.GetQpNumber()]; qp != nil && qp.SRQ != nil && !done.IsSend {
					first[qp.SRQ] = cmp.Or(first[qp.SRQ], cq)
					cq = first[qp.SRQ]
				}
				return complete(cq, done)
			}
		},
	},
}

func onLastWQE(m *model.Machine, first func(*model.QP)) {
	raise := m.Raise
	m.Raise = func(o *model.Object, event wire.EventType) {
		if event == wire.EventType_QP_LAST_WQE_REACHED {
			first(m.QPs[o.Number])
		}
		raise(o, event)
	}
}
