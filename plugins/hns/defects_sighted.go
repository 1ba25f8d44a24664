package main

import (
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/plugins/hns/internal/hip09"
)

// sightedDefects were chosen with the specs in view, mostly for rules that the blind ones leave out.
var sightedDefects = []model.Defect{
	{
		Name: "dca-datagram-qp-borrows", Rule: "DCA-2",
		Summary: "The check of the QP's type lets UD through.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.shapeQP = func(qp *model.QP, create *wire.CreateQp) wire.Errno {
				if qp.Type == wire.QpType_UD {
					qp.Type = wire.QpType_RC
					defer func() { qp.Type = wire.QpType_UD }()
				}
				return d.Driver.ShapeQP(qp, create)
			}
		},
	},
	{
		Name: "dca-zero-unit-means-default", Rule: "DCA-3",
		Summary: "A unit of 0 is taken for one that was not given.",
		Plant: alterSettings(func(asked *wire.DcaPool) {
			if asked.GetUnitBytes() == 0 {
				asked.UnitBytes = nil
			}
		}),
	},
	{
		Name: "dca-unit-rounds-down", Rule: "DCA-4",
		Summary: "A unit of more than a page is rounded down to whole pages.",
		Plant: alterSettings(func(asked *wire.DcaPool) {
			if unit := asked.GetUnitBytes(); unit > model.PageBytes {
				asked.UnitBytes = new(unit / model.PageBytes * model.PageBytes)
			}
		}),
	},
	{
		Name: "dca-reset-leaks-prime-slot", Rule: "DCA-6",
		Summary: "A QP that is reset forgets its prime slot without freeing it, so in time all QPs take the slow path.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.modified = func(c *model.Call, qp *model.QP) {
				if qp.OnNIC.State() == wire.QpState_RESET {
					hip09.BufferOf(qp).Prime = false
				}
				d.Driver.Modified(c, qp)
			}
		},
	},
	{
		Name: "dca-attaches-at-rts", Rule: "DCA-7",
		Summary: "A QP is given its buffer on the way to RTS, so idle connections save nothing.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.modified = func(c *model.Call, qp *model.QP) {
				if d.Driver.Modified(c, qp); qp.OnNIC.State() == wire.QpState_RTS {
					d.Driver.Posting(c, qp, true)
				}
			}
		},
	},
	{
		Name: "dca-attaches-before-state-check", Rule: "DCA-8",
		Summary: "A send attaches a buffer before the QP's state is checked.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, qp *model.QP, _ *wire.Result) {
				if c.Op.GetPostSend() != nil && qp.OnNIC.State() < wire.QpState_RTS {
					m.Driver.Posting(c, qp, true)
				}
			})
		},
	},
	{
		Name: "dca-wrapped-index-never-drains", Rule: "DCA-13",
		Summary: "The worker compares the device's whole count with an index into the ring, so a QP that has wrapped " +
			"keeps its buffer for good.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			finished := d.Finished
			d.Finished = func(b *hip09.Buffer) bool { return finished(b) && b.Drained < b.QP.Cap.GetMaxSendWr() }
		},
	},
	{
		Name: "dca-detaches-with-receives", Rule: "DCA-14",
		Summary: "A QP with an RQ detaches when its SQ is empty, and its posted receives go with the pages.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.polled = func(c *model.Call, x *model.Context, qps []*model.QP) {
				d.Driver.Polled(c, x, qps)
				for _, qp := range qps {
					if b := hip09.BufferOf(qp); b.Pool != nil && qp.SQ.Posted == qp.SQ.Freed {
						b.StartAgeing()
					}
				}
			}
		},
	},
	{
		Name: "dca-release-ignores-new-post", Rule: "DCA-16",
		Summary: "The worker looks only at what the device has completed, so a prime QP whose next send is stalled " +
			"loses its buffer.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			finished := d.Finished
			d.Finished = func(b *hip09.Buffer) bool {
				return finished(b) || b.QP.OnNIC.Retired() == b.Drained && b.QP.SQ.Posted != b.Drained
			}
		},
	},
	{
		Name: "dca-one-timer-for-the-device", Rule: "DCA-17",
		Summary: "All contexts share one timer, so a busy process keeps every other from releasing its buffers.",
		Plant: func(m *model.Machine) {
			var pools []*hip09.Pool
			d := alterDriver(m)
			d.opened = func(x *model.Context, open *wire.Open) {
				if d.Driver.Opened(x, open); d.Contexts[x].Pool != nil {
					pools = append(pools, d.Contexts[x].Pool)
				}
			}
			d.polled = func(c *model.Call, x *model.Context, qps []*model.QP) {
				d.Driver.Polled(c, x, qps)
				for _, p := range pools {
					if len(qps) > 0 && d.Contexts[x].Pool != nil && p.Timer.IsSet() {
						p.Timer.Set(hip09.AgeingTime)
					}
				}
			}
		},
	},
	{
		Name: "dca-srq-qp-attaches-to-refuse", Rule: "DCA-22",
		Summary: "ibv_post_recv attaches a buffer before it finds that the QP has an SRQ.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.posting = func(c *model.Call, qp *model.QP, sends bool) int32 {
				d.Driver.Posting(c, qp, true)
				return d.Driver.Posting(c, qp, sends)
			}
		},
	},
	{
		Name: "dca-keeps-direct-wqe", Rule: "DCA-23",
		Summary: "A DCA QP keeps the direct WQE flag, and writes lone requests straight to the device.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, qp *model.QP, result *wire.Result) {
				if len(c.Op.GetPostSend().GetRequests()) == 1 && qp.View.GetDca() && !result.Failed() {
					qp.View.DirectWqes++
				}
			})
		},
	},

	{
		Name: "ctx-full-table-keeps-pin", Rule: "CTX-5",
		Summary: "A create that finds its table full returns without unpinning the object's memory.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.reserve = func(c *model.Call, o *model.Object) wire.Errno {
				errno := d.Driver.Reserve(c, o)
				if errno == wire.Errno_ENOSPC {
					c.Pin(o.Bytes)
				}
				return errno
			}
		},
	},
	{
		Name: "ctx-stale-key-stays-cached", Rule: "CTX-6",
		Summary: "Deregistering does not invalidate the device's copy of the key, which goes on working.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, mr *model.MR, _ *wire.Result) {
				if c.Op.GetDeregMr() != nil {
					m.NIC.Register(mr.Key, mr.Region)
				}
			})
		},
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
}

func alterSettings(alter func(*wire.DcaPool)) func(*model.Machine) {
	return func(m *model.Machine) {
		d := alterDriver(m)
		d.opened = func(x *model.Context, open *wire.Open) {
			if open = proto.CloneOf(open); open.GetDca() != nil {
				alter(open.GetDca())
			}
			d.Driver.Opened(x, open)
		}
	}
}
