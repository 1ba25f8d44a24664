package main

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/plugins/hns/internal/hip09"
)

// blindDefects were chosen by a language model that saw the rules and the model, and not the specs.
var blindDefects = []model.Defect{
	{
		Name: "dca-opt-in-sticks", Rule: "DCA-1",
		Summary: "A QP's request for DCA is kept in its context, so every later QP there uses the pool too.",
		Plant: func(m *model.Machine) {
			d, asked := alterDriver(m), map[*model.Context]bool{}
			d.shapeQP = func(qp *model.QP, create *wire.CreateQp) wire.Errno {
				asked[qp.Context] = asked[qp.Context] || create.GetDca()
				create = proto.CloneOf(create)
				create.Dca = asked[qp.Context]
				return d.Driver.ShapeQP(qp, create)
			}
		},
	},
	{
		Name: "dca-max-rounds-down", Rule: "DCA-5",
		Summary: "The pool's max is rounded down to a multiple of the unit, and not up.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.opened = func(x *model.Context, open *wire.Open) {
				d.Driver.Opened(x, open)
				if p := d.Contexts[x].Pool; p != nil && open.GetDca().MaxBytes != nil {
					p.Max = open.GetDca().GetMaxBytes() / p.Unit * p.Unit
				}
			}
		},
	},
	{
		Name: "dca-span-marks-one-chunk", Rule: "DCA-9",
		Summary: "A buffer that spans chunks is marked as owner in the first of them only, so its other pages are " +
			"given out again.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			take := d.Take
			d.Take = func(p *hip09.Pool, b *hip09.Buffer) []*hip09.Page {
				pages := take(p, b)
				for _, chunk := range p.Chunks {
					if len(pages) == 0 || slices.Contains(chunk.Pages, pages[0]) {
						continue
					}
					for _, page := range chunk.Pages {
						if page.Owner == b {
							page.Owner = nil
						}
					}
				}
				return pages
			}
		},
	},
	{
		Name: "dca-shrunk-bytes-still-count", Rule: "DCA-10",
		Summary: "Shrinking does not lower the size that growth is checked against, so a pool that grows and shrinks " +
			"stops growing below max.",
		Plant: func(m *model.Machine) {
			d, added := alterDriver(m), map[*hip09.Pool]uint64{}
			grow := d.Grow
			d.Grow = func(c *model.Call, p *hip09.Pool, bytes uint64) bool {
				before := p.Bytes
				grown := added[p]+bytes < p.Max && grow(c, p, bytes)
				added[p] += p.Bytes - before
				return grown
			}
		},
	},
	{
		Name: "dca-receive-failure-no-bad-wr", Rule: "DCA-11",
		Summary: "A receive post whose attach fails returns without setting bad_wr.",
		Plant: func(m *model.Machine) {
			m.AfterVerb(func(c *model.Call, result *wire.Result) {
				if c.Op.GetPostRecv() != nil && result.GetReturned() == -int32(wire.Errno_ENOMEM) {
					result.BadWr = nil
				}
			})
		},
	},
	{
		Name: "dca-failed-attach-looks-attached", Rule: "DCA-12",
		Summary: "A failed attach leaves a prime QP's shared state saying attached, so the repeated post goes ahead " +
			"with no buffer.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.posting = func(c *model.Call, qp *model.QP, sends bool) int32 {
				returned := d.Driver.Posting(c, qp, sends)
				if b := hip09.BufferOf(qp); returned == -int32(wire.Errno_ENOMEM) {
					b.Known = b.Prime
				}
				return returned
			}
		},
	},
	{
		Name: "dca-detach-by-device-index", Rule: "DCA-15",
		Summary: "Poll judges the SQ empty by the device's index, so it asks for a detach despite unpolled " +
			"completions or trailing unsignalled requests.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.polled = func(c *model.Call, x *model.Context, qps []*model.QP) {
				for _, qp := range qps {
					if b := hip09.BufferOf(qp); b.Pool != nil && qp.Cap.GetMaxRecvWr() == 0 &&
						qp.OnNIC.Retired() == qp.SQ.Posted {
						b.StartAgeing()
					}
				}
				d.Driver.Polled(c, x, qps)
			}
		},
	},
	{
		Name: "dca-worker-never-retries", Rule: "DCA-16",
		Summary: "The worker does not queue itself again for a buffer that it could not free, which then stays " +
			"attached.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			finished := d.Finished
			d.Finished = func(b *hip09.Buffer) bool {
				done := finished(b)
				if !done {
					// Later, because the worker sets its timer as it ends.
					m.World.After(0, b.Pool.Timer.Stop)
				}
				return done
			}
		},
	},
	{
		Name: "dca-err-to-err-keeps-pages", Rule: "DCA-18",
		Summary: "A modify from ERR to ERR counts as no change, so the buffer that a post in ERR attached is not " +
			"freed.",
		Plant: func(m *model.Machine) {
			d, wasInError := alterDriver(m), map[*model.QP]bool{}
			d.modified = func(c *model.Call, qp *model.QP) {
				inError := qp.OnNIC.State() == wire.QpState_ERR
				if !inError || !wasInError[qp] {
					d.Driver.Modified(c, qp)
				}
				wasInError[qp] = inError
			}
		},
	},
	{
		Name: "dca-sge-address-stale", Rule: "DCA-19",
		Summary: "A later attach tells the device of the new SQ pages but not of the new extended SGE pages, so it " +
			"gathers by what the first ones hold.",
		Plant: func(m *model.Machine) {
			d, first := alterDriver(m), map[*hip09.Buffer][]*hip09.Page{}
			d.posted = func(c *model.Call, qp *model.QP, requests int) {
				if b := hip09.BufferOf(qp); b.Pool != nil && b.Pages != nil {
					if first[b] == nil {
						first[b] = b.Pages
					}
					// The device has no view of its own, so the requests are rewritten as it would read them.
					seen, split := *b, b.ExtraEntries/hip09.PageBytes
					seen.Pages = slices.Concat(b.Pages[:split], first[b][split:])
					for back := range min(uint32(requests), qp.SQ.Posted-qp.SQ.Fetched) {
						index := qp.SQ.Posted - 1 - back
						b.PutSend(index, seen.Send(index))
					}
				}
				d.Driver.Posted(c, qp, requests)
			}
		},
	},
	{
		Name: "dca-shrink-checks-first-page", Rule: "DCA-20",
		Summary: "Shrinking takes a chunk for wholly free if its first page is, and unpins pages that a QP still has.",
		Plant: func(m *model.Machine) {
			alterDriver(m).Surplus = func(p *hip09.Pool) *hip09.Chunk {
				i := slices.IndexFunc(p.Chunks, func(chunk *hip09.Chunk) bool { return chunk.Pages[0].Owner == nil })
				if p.Free <= p.Min || i < 0 {
					return nil
				}
				return p.Chunks[i]
			}
		},
	},
	{
		Name: "dca-empty-poll-returns-early", Rule: "DCA-21",
		Summary: "A poll that finds nothing returns before it shrinks the pool.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.polled = func(c *model.Call, x *model.Context, qps []*model.QP) {
				if len(qps) > 0 {
					d.Driver.Polled(c, x, qps)
				}
			}
		},
	},
	{
		Name: "dca-close-unpins-by-unit", Rule: "DCA-24",
		Summary: "Closing unpins one unit for each chunk, so the rest of a larger chunk stays pinned.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			d.closing = func(x *model.Context) {
				if p := d.Contexts[x].Pool; p != nil {
					p.Bytes = uint64(len(p.Chunks)) * p.Unit
				}
				d.Driver.Closing(x)
			}
		},
	},

	{
		Name: "ctx-relent-chunk-unannounced", Rule: "CTX-1",
		Summary: "A chunk's announced flag outlives it, so when it is allocated again the device is not told, and " +
			"its objects do not work.",
		Plant: func(m *model.Machine) {
			type place struct {
				table *hip09.Table
				chunk uint32
			}
			d, stale := alterDriver(m), map[place]bool{}
			lend, reclaim := d.Lend, d.Reclaim
			d.Reclaim = func(t *hip09.Table, chunk uint32) {
				stale[place{t, chunk}] = true
				reclaim(t, chunk)
			}
			d.Lend = func(t *hip09.Table, chunk uint32) bool { return stale[place{t, chunk}] || lend(t, chunk) }
			d.reserve = func(c *model.Call, o *model.Object) wire.Errno {
				errno, t := d.Driver.Reserve(c, o), d.Tables[o.Kind]
				o.Lost = stale[place{t, o.Number / t.EntriesPerChunk}]
				return errno
			}
		},
	},
	{
		Name: "ctx-reclaim-clears-neighbour", Rule: "CTX-2",
		Summary: "Taking a chunk back invalidates one entry too many, which is the first object of the next chunk.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			reclaim := d.Reclaim
			d.Reclaim = func(t *hip09.Table, chunk uint32) {
				reclaim(t, chunk)
				if neighbour := t.Objects[(chunk+1)*t.EntriesPerChunk]; neighbour != nil {
					neighbour.Lost = true
				}
			}
		},
	},
	{
		Name: "ctx-qpn-never-wraps", Rule: "CTX-3",
		Summary: "The search for a QPN does not start again at the bottom of its bank, so a loop of create and " +
			"destroy ends in ENOSPC.",
		Plant: func(m *model.Machine) {
			d, last := alterDriver(m), map[int]uint32{}
			d.reserve = func(c *model.Call, o *model.Object) wire.Errno {
				if errno := d.Driver.Reserve(c, o); errno != wire.Errno_OK || o.Kind != model.KindQP {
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
		},
	},
	{
		Name: "ctx-failed-mailbox-holds-chunk", Rule: "CTX-4",
		Summary: "A create whose mailbox fails frees its number but keeps its reference on the chunk, which is then " +
			"never taken back.",
		Plant: func(m *model.Machine) {
			var reserved *model.Object
			d, verb := alterDriver(m), m.Verb
			d.reserve = func(c *model.Call, o *model.Object) wire.Errno {
				errno := d.Driver.Reserve(c, o)
				if t := d.Tables[o.Kind]; errno == wire.Errno_OK {
					reserved = o
					t.Users[o.Number/t.EntriesPerChunk]++
				}
				return errno
			}
			// Each create takes a second reference, which only one that succeeds gives back.
			m.Verb = func(c *model.Call) *wire.Result {
				result := verb(c)
				if reserved != nil && !result.Failed() {
					t := d.Tables[reserved.Kind]
					t.Users[reserved.Number/t.EntriesPerChunk]--
				}
				reserved = nil
				return result
			}
		},
	},
	{
		Name: "ctx-hops-ignore-partial-page", Rule: "CTX-7",
		Summary: "An MR's hop count comes from its whole pages, so a last partial page that needs one hop more is " +
			"out of reach.",
		Plant: func(m *model.Machine) {
			model.AfterVerbOn(m, func(c *model.Call, mr *model.MR, _ *wire.Result) {
				const oneHop = 2048
				length := c.Op.GetRegMr().GetLength()
				if whole := length / model.PageBytes; (whole == 1 || whole == oneHop) && length%model.PageBytes != 0 {
					reached := mr.Region
					reached.Length = whole * model.PageBytes
					m.NIC.Register(mr.Key, reached)
					mr.View.Hops--
				}
			})
		},
	},
	{
		Name: "ctx-rq-overlaps-long-sge-region", Rule: "CTX-8",
		Summary: "The SGE region counts for one entry of the root table whatever its size, so the RQ lies over its " +
			"later pages.",
		Plant: func(m *model.Machine) {
			d := alterDriver(m)
			layOut := d.LayOut
			d.LayOut = func(granted *wire.QpCap) hip09.Layout {
				l := layOut(granted)
				l.Receives = min(l.Receives, l.ExtraEntries+hip09.PageBytes)
				return l
			}
		},
	},
}
