package main

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// blindDefects were chosen by a language model that saw the rules and the model, and not the specs.
var blindDefects = []model.Defect{
	{
		Name: "srq-sge-overstated", Rule: "SRQ-1",
		Summary: "Create writes back max_sge rounded up to a power of two, but posts are held to the number asked for.",
		Plant: func(m *model.Machine) {
			m.AfterVerb(func(c *model.Call, result *wire.Result) {
				if granted := result.GetSrq(); granted != nil && c.Op.GetCreateSrq() != nil {
					granted.MaxSge = model.PowerOfTwo(granted.MaxSge)
				}
			})
		},
	},
	{
		Name: "srq-failed-chain-unpublished", Rule: "SRQ-5",
		Summary: "A chain that stops at a bad request returns without moving the producer index, so the requests " +
			"before it are lost.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(_ *model.Call, srq *model.SRQ, result *wire.Result) {
				srq.Receives = srq.Receives[:len(srq.Receives)-int(result.GetBadWr())]
			})
		},
	},
	{
		Name: "srq-resize-disarms", Rule: "SRQ-7",
		Summary: "A resize stores the limit field even when the mask leaves it out, which disarms the limit.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, result *wire.Result) {
				if modify := c.Op.GetModifySrq(); modify.GetMaxWr() > 0 && modify.Limit == nil && !result.Failed() {
					srq.OnNIC.Limit = 0
				}
			})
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
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, result *wire.Result) {
				modify := c.Op.GetModifySrq()
				passesFirstChecks := modify.GetMaxWr() > 0 && modify.Limit != nil &&
					modify.GetLimit() <= modify.GetMaxWr()
				if result.Failed() && passesFirstChecks && int(modify.GetMaxWr()) < len(srq.Receives) {
					srq.OnNIC.Limit = modify.GetLimit()
				}
			})
		},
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
		Plant: func(m *model.Machine) {
			m.AfterVerb(func(c *model.Call, result *wire.Result) {
				qp, modify := model.Lookup[*model.QP](c, c.Op.GetHandle()), c.Op.GetModifyQp()
				if modify == nil || modify.GetState() != wire.QpState_RESET || result.Failed() || qp.SRQ == nil {
					return
				}
				if i := slices.Index(qp.Holds, &qp.SRQ.Object); i >= 0 {
					qp.Holds = slices.Delete(qp.Holds, i, i+1)
					qp.SRQ.Users--
				}
			})
		},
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
			raised, raise := map[*model.Object]bool{}, m.Raise
			m.Raise = func(o *model.Object, event wire.EventType) {
				if event == wire.EventType_QP_LAST_WQE_REACHED {
					if raised[o] {
						return
					}
					raised[o] = true
				}
				raise(o, event)
			}
		},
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

	{
		Name: "pool-first-attributes-stick", Rule: "POOL-1",
		Summary: "The pool keeps the attribute block of its first init, and creates the SRQs of later ones from that.",
		Plant: func(m *model.Machine) {
			alterEachPool(m, func(p *alteredPool) {
				var first *wire.SrqAttr
				p.init = func(srqs []wire.Handle, attr *wire.SrqAttr) wire.Errno {
					if state := p.State(); len(state.GetFree())+len(state.GetBorrowed()) == 0 {
						first = attr
					}
					return p.Pool.Init(srqs, first)
				}
			})
		},
	},
	{
		Name: "pool-get-reads-head-unlocked", Rule: "POOL-2",
		Summary: "Get reads the head of the free list before it takes the lock, so two threads that ask together get " +
			"the same SRQ.",
		Plant: func(m *model.Machine) {
			// No op is as short as this, so a thread cannot race with itself.
			const window = 900 * time.Nanosecond
			alterEachPool(m, func(p *alteredPool) {
				var head wire.Handle
				var unlinked time.Duration
				p.get = func() (_ wire.Handle, ok bool) {
					if m.World.Now() < unlinked && slices.Contains(p.State().GetBorrowed(), head) {
						return head, true
					}
					head, ok = p.Pool.Get()
					unlinked = m.World.Now() + window
					return head, ok
				}
			})
		},
	},
	{
		Name: "pool-put-disarms", Rule: "POOL-4",
		Summary: "Put clears the SRQ's limit, so the next holder gets no event.",
		Plant: func(m *model.Machine) {
			var newest *model.SRQ
			model.AfterVerbOn(m, func(_ *model.Call, srq *model.SRQ, _ *wire.Result) { newest = srq })
			alterEachPool(m, func(p *alteredPool) {
				members := map[wire.Handle]*model.SRQ{}
				p.driver.create = func(srq wire.Handle, attr *wire.SrqAttr) wire.Errno {
					defer func() { members[srq] = newest }()
					return p.driver.SRQs.Create(srq, attr)
				}
				p.put = func(srq wire.Handle) wire.Errno {
					errno := p.Pool.Put(srq)
					if errno == wire.Errno_OK {
						members[srq].OnNIC.Limit = 0
					}
					return errno
				}
			})
		},
	},
	{
		Name: "pool-unwind-skips-first", Rule: "POOL-5",
		Summary: "The loop that undoes a failed init stops before index 0, and leaks the first SRQ.",
		Plant: func(m *model.Machine) {
			alterEachPool(m, func(p *alteredPool) {
				var creating []wire.Handle
				p.init = func(srqs []wire.Handle, attr *wire.SrqAttr) wire.Errno {
					creating = srqs
					defer func() { creating = nil }()
					return p.Pool.Init(srqs, attr)
				}
				p.driver.destroy = func(srq wire.Handle) wire.Errno {
					if slices.Index(creating, srq) == 0 {
						return wire.Errno_OK
					}
					return p.driver.SRQs.Destroy(srq)
				}
			})
		},
	},
	{
		Name: "pool-destroy-overwrites-error", Rule: "POOL-7",
		Summary: "Destroy returns the outcome for the last SRQ alone, so it says nothing of a busy one earlier in " +
			"the list.",
		Plant: func(m *model.Machine) {
			alterEachPool(m, func(p *alteredPool) {
				var last wire.Errno
				p.driver.destroy = func(srq wire.Handle) wire.Errno {
					last = p.driver.SRQs.Destroy(srq)
					return last
				}
				p.destroy = func() wire.Errno {
					if p.Pool.Destroy() == wire.Errno_OK {
						return wire.Errno_OK
					}
					return last
				}
			})
		},
	},
}
