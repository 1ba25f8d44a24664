package main

import (
	"math"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// registering makes a defect of a change to what the device is given for each new region.
func registering(change func(*wire.RegMr, *nic.Region)) func(*model.Machine) {
	return model.After(func(c *model.Call, mr *model.MR, reg *wire.RegMr, _ *wire.Result) {
		region := mr.Region
		change(reg, &region)
		c.NIC.Register(mr.Key, region)
	})
}

// below4GiB is memory whose page table is indexed by 32 bits of the offset.
type below4GiB struct{ nic.Memory }

func (m below4GiB) ReadAt(data []byte, at int64) (int, error) {
	return m.Memory.ReadAt(data, int64(uint32(at)))
}

func (m below4GiB) WriteAt(data []byte, at int64) (int, error) {
	return m.Memory.WriteAt(data, int64(uint32(at)))
}

var memoryDefects = []model.Defect{
	{
		Name: "remote-write-implies-atomics", Rule: "MEM-1",
		Summary: "A region that may be written is given the right to atomics too.",
		Plant: registering(func(_ *wire.RegMr, r *nic.Region) {
			if r.Allows(wire.Access_REMOTE_WRITE) {
				r.Access |= uint32(wire.Access_REMOTE_ATOMIC)
			}
		}),
	},
	{
		Name: "region-one-byte-short", Rule: "MEM-2",
		Summary: "The device is given the offset of a region's last byte as its length.",
		Plant:   registering(func(_ *wire.RegMr, r *nic.Region) { r.Length-- }),
	},
	{
		Name: "local-write-granted-unasked", Rule: "MEM-3",
		Summary: "A registration adds local write where that is missing, and so refuses nothing.",
		Plant: model.Rewriting(func(reg *wire.RegMr) {
			if reg.GetAccess()&uint32(wire.Access_REMOTE_WRITE) != 0 {
				reg.Access |= uint32(wire.Access_LOCAL_WRITE)
			}
		}),
	},
	{
		Name: "iova-cut-to-32-bits", Rule: "MEM-4",
		Summary: "The upper half of an iova is not written into the region's context.",
		Plant: registering(func(reg *wire.RegMr, r *nic.Region) {
			if reg.Iova != nil {
				r.Address &= math.MaxUint32
			}
		}),
	},
	{
		Name: "region-offset-cut-to-32-bits", Rule: "MEM-5",
		Summary: "An offset into a region is held in 32 bits, so its fifth GiB is its first.",
		Plant:   registering(func(_ *wire.RegMr, r *nic.Region) { r.Memory = below4GiB{r.Memory} }),
	},
	{
		Name: "rereg-makes-one-change", Rule: "MEM-6",
		Summary: "A re-registration that moves a region ignores its other flags.",
		Plant: model.Rewriting(func(rereg *wire.ReregMr) {
			if rereg.GetMemory() != 0 {
				rereg.Pd, rereg.Access = 0, nil
			}
		}),
	},
	{
		Name: "window-gets-every-right", Rule: "MEM-7",
		Summary: "ibv_bind_mw does not pass on which remote rights were asked for.",
		Plant: model.Rewriting(func(bind *wire.BindMw) {
			bind.Request.WindowAccess |= uint32(wire.Access_REMOTE_READ | wire.Access_REMOTE_WRITE)
		}),
	},
	{
		Name: "window-one-byte-long", Rule: "MEM-8",
		Summary: "The bind of a window of type 2 has the address after its end as its last.",
		Plant: model.InEachSend(func(r *wire.SendRequest) {
			if r.GetOpcode() == wire.Opcode_BIND_MW {
				r.Remote.Length++
			}
		}),
	},
	{
		Name: "local-invalidate-does-nothing", Rule: "MEM-9",
		Summary: "A local invalidate completes, and leaves the key valid.",
		Plant: model.Queueing(func(_ *model.QP, send *nic.Send) {
			if send.Opcode == wire.Opcode_LOCAL_INV {
				send.Perform = func() wire.Status { return wire.Status_SUCCESS }
			}
		}),
	},
	{
		Name: "fork-gives-the-pages-to-the-child", Rule: "MEM-10",
		Summary: "After a fork the device keeps the old pages, and the parent gets copies.",
		Plant: func(m *model.Machine) {
			var regions []*model.MR
			model.After(func(_ *model.Call, mr *model.MR, _ *wire.RegMr, _ *wire.Result) {
				regions = append(regions, mr)
			})(m)
			m.AfterVerb(func(c *model.Call, _ *wire.Result) {
				for _, mr := range regions {
					if c.Op.GetFork() != nil {
						m.NIC.Register(mr.Key, withCopy(mr.Region))
					}
				}
			})
		},
	},
	{
		Name: "dropped-pages-stay-mapped", Rule: "MEM-11",
		Summary: "The device is not told that pages of an on-demand region have gone, and goes on using them.",
		Plant: func(m *model.Machine) {
			m.BeforeVerb(func(c *model.Call) *wire.Result {
				if mr := model.Lookup[*model.MR](c, c.Op.GetDropPages().GetSpan().GetMr()); mr != nil {
					m.NIC.Register(mr.Key, withCopy(mr.Region))
				}
				return nil
			})
		},
	},
}

// stalePages are no longer the process's.
type stalePages []byte

func (p stalePages) ReadAt(data []byte, at int64) (int, error)  { return copy(data, p[at:]), nil }
func (p stalePages) WriteAt(data []byte, at int64) (int, error) { return copy(p[at:], data), nil }

func withCopy(region nic.Region) nic.Region {
	pages := make(stalePages, region.Length)
	_, _ = region.Memory.ReadAt(pages, 0) // What cannot be read stays zero.
	region.Memory = pages
	return region
}
