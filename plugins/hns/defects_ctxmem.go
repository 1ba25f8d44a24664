package main

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/plugins/hns/internal/modeldriver"
)

var contextDefects = []model.Defect{
	{
		Name: "ctx-relent-chunk-unannounced", Rule: "CTX-1",
		Summary: "A chunk's announced flag outlives it, so when it is allocated again the device is not told, and " +
			"its objects do not work.",
		Plant: inDriver(func(d *alteredDriver) {
			type place struct {
				table *modeldriver.Table
				chunk uint32
			}
			stale := map[place]bool{}
			lend, reclaim := d.Lend, d.Reclaim
			d.Reclaim = func(t *modeldriver.Table, chunk uint32) {
				stale[place{t, chunk}] = true
				reclaim(t, chunk)
			}
			d.Lend = func(t *modeldriver.Table, chunk uint32) bool { return stale[place{t, chunk}] || lend(t, chunk) }
			d.reserve = func(c *model.Call, o *model.Object) wire.Errno {
				errno, t := d.Driver.Reserve(c, o), d.Tables[o.Kind]
				o.Lost = stale[place{t, o.Number / t.EntriesPerChunk}]
				return errno
			}
		}),
	},
	{
		Name: "ctx-reclaim-clears-neighbour", Rule: "CTX-2",
		Summary: "Taking a chunk back invalidates one entry too many, which is the first object of the next chunk.",
		Plant: inDriver(func(d *alteredDriver) {
			reclaim := d.Reclaim
			d.Reclaim = func(t *modeldriver.Table, chunk uint32) {
				reclaim(t, chunk)
				if neighbour := t.Objects[(chunk+1)*t.EntriesPerChunk]; neighbour != nil {
					neighbour.Lost = true
				}
			}
		}),
	},
	{
		Name: "ctx-qpn-never-wraps", Rule: "CTX-3",
		Summary: "The search for a QPN does not start again at the bottom of its bank, so a loop of create and " +
			"destroy ends in ENOSPC.",
		Plant: inDriver(func(d *alteredDriver) {
			last := map[int]uint32{}
			d.reserve = func(c *model.Call, o *model.Object) wire.Errno {
				if errno := d.Driver.Reserve(c, o); errno != wire.Errno_OK || o.Kind != wire.Object_QP {
					return errno
				}
				bank := int(o.Number) % len(d.Tables[o.Kind].Banks)
				if o.Number <= last[bank] {
					d.Release(o)
					return wire.Errno_ENOSPC
				}
				last[bank] = o.Number
				return wire.Errno_OK
			}
		}),
	},
	{
		Name: "ctx-failed-mailbox-holds-chunk", Rule: "CTX-4",
		Summary: "A create whose mailbox fails frees its number but keeps its reference on the chunk, which is then " +
			"never taken back.",
		Plant: inDriver(func(d *alteredDriver) {
			var reserved *model.Object
			d.reserve = func(c *model.Call, o *model.Object) wire.Errno {
				errno := d.Driver.Reserve(c, o)
				if t := d.Tables[o.Kind]; errno == wire.Errno_OK {
					reserved = o
					t.Users[o.Number/t.EntriesPerChunk]++
				}
				return errno
			}
			// Each create takes a second reference, which only one that succeeds gives back.
			d.AfterVerb(func(_ *model.Call, result *wire.Result) {
				if reserved != nil && !result.Failed() {
					t := d.Tables[reserved.Kind]
					t.Users[reserved.Number/t.EntriesPerChunk]--
				}
				reserved = nil
			})
		}),
	},
	{
		Name: "ctx-full-table-keeps-pin", Rule: "CTX-5",
		Summary: "A create that finds its table full returns without unpinning the object's memory.",
		Plant: inDriver(func(d *alteredDriver) {
			d.reserve = func(c *model.Call, o *model.Object) wire.Errno {
				errno := d.Driver.Reserve(c, o)
				if errno == wire.Errno_ENOSPC {
					c.Pin(o.Bytes)
				}
				return errno
			}
		}),
	},
	{
		Name: "ctx-stale-key-stays-cached", Rule: "CTX-6",
		Summary: "Deregistering does not invalidate the device's copy of the key, which goes on working.",
		Plant: model.After(func(c *model.Call, mr *model.MR, _ *wire.DeregMr, _ *wire.Result) {
			c.NIC.Register(mr.Key, mr.Region)
		}),
	},
	{
		Name: "ctx-hops-ignore-partial-page", Rule: "CTX-7",
		Summary: "An MR's hop count comes from its whole pages, so a last partial page that needs one hop more is " +
			"out of reach.",
		Plant: model.After(func(c *model.Call, mr *model.MR, reg *wire.RegMr, _ *wire.Result) {
			const oneHop = 2048
			whole := reg.GetLength() / model.PageBytes
			if (whole == 1 || whole == oneHop) && reg.GetLength()%model.PageBytes != 0 {
				reached := mr.Region
				reached.Length = whole * model.PageBytes
				c.NIC.Register(mr.Key, reached)
				mr.View.Hops--
			}
		}),
	},
	{
		Name: "ctx-rq-overlaps-long-sge-region", Rule: "CTX-8",
		Summary: "The SGE region counts for one entry of the root table whatever its size, so the RQ lies over its " +
			"later pages.",
		Plant: inDriver(func(d *alteredDriver) {
			layOut := d.LayOut
			d.LayOut = func(granted *wire.QpCap) modeldriver.Layout {
				l := layOut(granted)
				l.Receives = min(l.Receives, l.ExtraEntries+modeldriver.PageBytes)
				return l
			}
		}),
	},
	{
		Name: "ctx-refused-destroy-keeps-pin", Rule: "CTX-9",
		Summary: "When the device fails a destroy, the verb succeeds but the memory stays pinned.",
		Plant: func(m *model.Machine) {
			verb := m.Verb
			m.Verb = func(c *model.Call) *wire.Result {
				refused, pinned := m.Device.Refused(), c.Pinned
				result := verb(c)
				if c.Op.GetDestroy() != nil && m.Device.Refused() > refused {
					c.Pin(pinned - min(pinned, c.Pinned))
				}
				return result
			}
		},
	},
	{
		Name: "ctx-rereg-keeps-cached-rights", Rule: "CTX-12",
		Summary: "A re-registration adds the new rights to those that the device has, and takes none away.",
		Plant: func(m *model.Machine) {
			rights := map[*model.MR]uint32{}
			model.AfterVerbOn(m, func(c *model.Call, mr *model.MR, _ *wire.Result) {
				rights[mr] |= mr.Region.Access
				if c.Op.GetReregMr() != nil {
					cached := mr.Region
					cached.Access = rights[mr]
					m.NIC.Register(mr.Key, cached)
				}
			})
		},
	},
}
