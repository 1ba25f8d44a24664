package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

var poolDefects = []model.Defect{
	{
		Name: "pool-first-attributes-stick", Rule: "POOL-1",
		Summary: "The pool keeps the attribute block of its first init, and creates the SRQs of later ones from that.",
		Plant: inEachPool(func(p *alteredPool) {
			var first *wire.SrqAttr
			p.init = func(srqs []wire.Handle, attr *wire.SrqAttr) wire.Errno {
				if state := p.State(); len(state.GetFree())+len(state.GetBorrowed()) == 0 {
					first = attr
				}
				return p.Pool.Init(srqs, first)
			}
		}),
	},
	{
		Name: "pool-get-reads-head-unlocked", Rule: "POOL-2",
		Summary: "Get reads the head of the free list before it takes the lock, so two threads that ask together get " +
			"the same SRQ.",
		Plant: func(m *model.Machine) {
			// No op is as short as this, so a thread cannot race with itself.
			const window = 900 * time.Nanosecond
			inEachPool(func(p *alteredPool) {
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
			})(m)
		},
	},
	{
		Name: "pool-put-goes-to-the-back", Rule: "POOL-3",
		Summary: "Put adds to the tail of the free list, so the SRQ that is warmest in the cache comes out last.",
		Plant: inEachPool(func(p *alteredPool) {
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
		}),
	},
	{
		Name: "pool-put-disarms", Rule: "POOL-4",
		Summary: "Put clears the SRQ's limit, so the next holder gets no event.",
		Plant: func(m *model.Machine) {
			members := srqsByHandle(m)
			inEachPool(func(p *alteredPool) {
				p.put = func(srq wire.Handle) wire.Errno {
					errno := p.Pool.Put(srq)
					if errno == wire.Errno_OK {
						members[srq].OnNIC.Limit = 0
					}
					return errno
				}
			})(m)
		},
	},
	{
		Name: "pool-unwind-skips-first", Rule: "POOL-5",
		Summary: "The loop that undoes a failed init stops before index 0, and leaks the first SRQ.",
		Plant: inEachPool(func(p *alteredPool) {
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
		}),
	},
	{
		Name: "pool-destroy-takes-borrowed", Rule: "POOL-6",
		Summary: "Destroy walks the list of all SRQs, and not that of the free ones.",
		Plant: inEachPool(func(p *alteredPool) {
			p.destroy = func() wire.Errno {
				for _, srq := range p.State().GetBorrowed() {
					p.Pool.Put(srq)
				}
				return p.Pool.Destroy()
			}
		}),
	},
	{
		Name: "pool-destroy-overwrites-error", Rule: "POOL-7",
		Summary: "Destroy returns the outcome for the last SRQ alone, so it says nothing of a busy one earlier in " +
			"the list.",
		Plant: inEachPool(func(p *alteredPool) {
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
		}),
	},
	{
		Name: "pool-destroy-drops-pd-reference", Rule: "POOL-8",
		Summary: "The pool holds one reference on the PD for all its SRQs, and drops that at destroy though some are " +
			"borrowed.",
		Plant: func(m *model.Machine) {
			members := srqsByHandle(m)
			inEachPool(func(p *alteredPool) {
				p.destroy = func() wire.Errno {
					for _, borrowed := range p.State().GetBorrowed() {
						if srq := members[borrowed]; len(srq.Holds) > 0 {
							srq.Holds[0].Users--
							srq.Holds = nil
						}
					}
					return p.Pool.Destroy()
				}
			})(m)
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

func srqsByHandle(m *model.Machine) map[wire.Handle]*model.SRQ {
	srqs := map[wire.Handle]*model.SRQ{}
	model.AfterVerbOn(m, func(_ *model.Call, srq *model.SRQ, _ *wire.Result) { srqs[srq.Handle] = srq })
	return srqs
}
