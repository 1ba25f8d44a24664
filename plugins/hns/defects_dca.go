package main

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/plugins/hns/internal/modeldriver"
)

var dcaDefects = []model.Defect{
	{
		Name: "dca-opt-in-sticks", Rule: "DCA-1",
		Summary: "A QP's request for DCA is kept in its context, so every later QP there uses the pool too.",
		Plant: inDriver(func(d *alteredDriver) {
			asked := map[*model.Context]bool{}
			d.shapeQP = func(qp *model.QP, create *wire.CreateQp) wire.Errno {
				asked[qp.Context] = asked[qp.Context] || create.GetDca()
				create = proto.CloneOf(create)
				create.Dca = asked[qp.Context]
				return d.Driver.ShapeQP(qp, create)
			}
		}),
	},
	{
		Name: "dca-datagram-qp-borrows", Rule: "DCA-2",
		Summary: "The check of the QP's type lets UD through.",
		Plant: inDriver(func(d *alteredDriver) {
			d.shapeQP = func(qp *model.QP, create *wire.CreateQp) wire.Errno {
				if qp.Type == wire.QpType_UD {
					qp.Type = wire.QpType_RC
					defer func() { qp.Type = wire.QpType_UD }()
				}
				return d.Driver.ShapeQP(qp, create)
			}
		}),
	},
	{
		Name: "dca-zero-unit-means-default", Rule: "DCA-3",
		Summary: "A unit of 0 is taken for one that was not given.",
		Plant: model.Rewriting(func(open *wire.Open) {
			if open.GetDca() != nil && open.GetDca().GetUnitBytes() == 0 {
				open.Dca.UnitBytes = nil
			}
		}),
	},
	{
		Name: "dca-unit-rounds-down", Rule: "DCA-4",
		Summary: "A unit of more than a page is rounded down to whole pages.",
		Plant: model.Rewriting(func(open *wire.Open) {
			if unit := open.GetDca().GetUnitBytes(); unit > model.PageBytes {
				open.Dca.UnitBytes = new(unit / model.PageBytes * model.PageBytes)
			}
		}),
	},
	{
		Name: "dca-max-rounds-down", Rule: "DCA-5",
		Summary: "The pool's max is rounded down to a multiple of the unit, and not up.",
		Plant: inDriver(func(d *alteredDriver) {
			d.opened = func(x *model.Context, open *wire.Open) {
				d.Driver.Opened(x, open)
				if p := d.Contexts[x].Pool; p != nil && open.GetDca().MaxBytes != nil {
					p.Max = open.GetDca().GetMaxBytes() / p.Unit * p.Unit
				}
			}
		}),
	},
	{
		Name: "dca-reset-leaks-prime-slot", Rule: "DCA-6",
		Summary: "A QP that is reset forgets its prime slot without freeing it, so in time all QPs take the slow path.",
		Plant: inDriver(func(d *alteredDriver) {
			d.modified = func(c *model.Call, qp *model.QP) {
				if qp.OnNIC.State() == wire.QpState_RESET {
					modeldriver.BufferOf(qp).Prime = false
				}
				d.Driver.Modified(c, qp)
			}
		}),
	},
	{
		Name: "dca-attaches-at-rts", Rule: "DCA-7",
		Summary: "A QP is given its buffer on the way to RTS, so idle connections save nothing.",
		Plant: inDriver(func(d *alteredDriver) {
			d.modified = func(c *model.Call, qp *model.QP) {
				d.Driver.Modified(c, qp)
				if qp.OnNIC.State() == wire.QpState_RTS {
					d.Driver.Posting(c, qp, true)
				}
			}
		}),
	},
	{
		Name: "dca-attaches-before-state-check", Rule: "DCA-8",
		Summary: "A send attaches a buffer before the QP's state is checked.",
		Plant: model.After(func(c *model.Call, qp *model.QP, _ *wire.PostSend, _ *wire.Result) {
			if qp.OnNIC.State() < wire.QpState_RTS {
				c.Driver.Posting(c, qp, true)
			}
		}),
	},
	{
		Name: "dca-span-marks-one-chunk", Rule: "DCA-9",
		Summary: "A buffer that spans chunks is marked as owner in the first of them only, so its other pages are " +
			"given out again.",
		Plant: inDriver(func(d *alteredDriver) {
			take := d.Take
			d.Take = func(p *modeldriver.Pool, b *modeldriver.Buffer) []*modeldriver.Page {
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
		}),
	},
	{
		Name: "dca-shrunk-bytes-still-count", Rule: "DCA-10",
		Summary: "Shrinking does not lower the size that growth is checked against, so a pool that grows and shrinks " +
			"stops growing below max.",
		Plant: inDriver(func(d *alteredDriver) {
			added := map[*modeldriver.Pool]uint64{}
			grow := d.Grow
			d.Grow = func(c *model.Call, p *modeldriver.Pool, bytes uint64) bool {
				before := p.Bytes
				grown := added[p]+bytes < p.Max && grow(c, p, bytes)
				added[p] += p.Bytes - before
				return grown
			}
		}),
	},
	{
		Name: "dca-receive-failure-no-bad-wr", Rule: "DCA-11",
		Summary: "A receive post whose attach fails returns without setting bad_wr.",
		Plant: model.After(func(_ *model.Call, _ *model.QP, _ *wire.PostRecv, result *wire.Result) {
			if result.GetReturned() == -int32(wire.Errno_ENOMEM) {
				result.BadWr = nil
			}
		}),
	},
	{
		Name: "dca-failed-attach-looks-attached", Rule: "DCA-12",
		Summary: "A failed attach leaves a prime QP's shared state saying attached, so the repeated post goes ahead " +
			"with no buffer.",
		Plant: inDriver(func(d *alteredDriver) {
			d.posting = func(c *model.Call, qp *model.QP, sends bool) int32 {
				returned := d.Driver.Posting(c, qp, sends)
				if b := modeldriver.BufferOf(qp); returned == -int32(wire.Errno_ENOMEM) {
					b.Known = b.Prime
				}
				return returned
			}
		}),
	},
	{
		Name: "dca-wrapped-index-never-drains", Rule: "DCA-13",
		Summary: "The worker compares the device's whole count with an index into the ring, so a QP that has wrapped " +
			"keeps its buffer for good.",
		Plant: inDriver(func(d *alteredDriver) {
			finished := d.Finished
			d.Finished = func(b *modeldriver.Buffer) bool { return finished(b) && b.Drained < b.QP.Cap.GetMaxSendWr() }
		}),
	},
	{
		Name: "dca-detaches-with-receives", Rule: "DCA-14",
		Summary: "A QP with an RQ detaches when its SQ is empty, and its posted receives go with the pages.",
		Plant: inDriver(func(d *alteredDriver) {
			d.polled = func(c *model.Call, x *model.Context, qps []*model.QP) {
				d.Driver.Polled(c, x, qps)
				for _, qp := range qps {
					if b := modeldriver.BufferOf(qp); b.Pool != nil && qp.SQ.Posted == qp.SQ.Freed {
						b.StartAgeing()
					}
				}
			}
		}),
	},
	{
		Name: "dca-detach-by-device-index", Rule: "DCA-15",
		Summary: "Poll judges the SQ empty by the device's index, so it asks for a detach despite unpolled " +
			"completions or trailing unsignalled requests.",
		Plant: inDriver(func(d *alteredDriver) {
			d.polled = func(c *model.Call, x *model.Context, qps []*model.QP) {
				for _, qp := range qps {
					if b := modeldriver.BufferOf(qp); b.Pool != nil && qp.Cap.GetMaxRecvWr() == 0 &&
						qp.OnNIC.Retired() == qp.SQ.Posted {
						b.StartAgeing()
					}
				}
				d.Driver.Polled(c, x, qps)
			}
		}),
	},
	{
		Name: "dca-worker-never-retries", Rule: "DCA-16",
		Summary: "The worker does not queue itself again for a buffer that it could not free, which then stays " +
			"attached.",
		Plant: inDriver(func(d *alteredDriver) {
			finished := d.Finished
			d.Finished = func(b *modeldriver.Buffer) bool {
				done := finished(b)
				if !done {
					// Later, because the worker sets its timer as it ends.
					d.World.After(0, b.Pool.Timer.Stop)
				}
				return done
			}
		}),
	},
	{
		Name: "dca-release-ignores-new-post", Rule: "DCA-16",
		Summary: "The worker looks only at what the device has completed, so a prime QP whose next send is stalled " +
			"loses its buffer.",
		Plant: inDriver(func(d *alteredDriver) {
			finished := d.Finished
			d.Finished = func(b *modeldriver.Buffer) bool {
				return finished(b) || b.QP.OnNIC.Retired() == b.Drained && b.QP.SQ.Posted != b.Drained
			}
		}),
	},
	{
		Name: "dca-one-timer-for-the-device", Rule: "DCA-17",
		Summary: "All contexts share one timer, so a busy process keeps every other from releasing its buffers.",
		Plant: inDriver(func(d *alteredDriver) {
			var pools []*modeldriver.Pool
			d.opened = func(x *model.Context, open *wire.Open) {
				d.Driver.Opened(x, open)
				if d.Contexts[x].Pool != nil {
					pools = append(pools, d.Contexts[x].Pool)
				}
			}
			d.polled = func(c *model.Call, x *model.Context, qps []*model.QP) {
				d.Driver.Polled(c, x, qps)
				for _, p := range pools {
					if len(qps) > 0 && d.Contexts[x].Pool != nil && p.Timer.IsSet() {
						p.Timer.Set(modeldriver.AgeingTime)
					}
				}
			}
		}),
	},
	{
		Name: "dca-err-to-err-keeps-pages", Rule: "DCA-18",
		Summary: "A modify from ERR to ERR counts as no change, so the buffer that a post in ERR attached is not " +
			"freed.",
		Plant: inDriver(func(d *alteredDriver) {
			wasInError := map[*model.QP]bool{}
			d.modified = func(c *model.Call, qp *model.QP) {
				inError := qp.OnNIC.State() == wire.QpState_ERR
				if !inError || !wasInError[qp] {
					d.Driver.Modified(c, qp)
				}
				wasInError[qp] = inError
			}
		}),
	},
	{
		Name: "dca-sge-address-stale", Rule: "DCA-19",
		Summary: "A later attach tells the device of the new SQ pages but not of the new extended SGE pages, so it " +
			"gathers by what the first ones hold.",
		Plant: inDriver(func(d *alteredDriver) {
			first := map[*modeldriver.Buffer][]*modeldriver.Page{}
			d.posted = func(c *model.Call, qp *model.QP, requests int) {
				if b := modeldriver.BufferOf(qp); b.Pool != nil && b.Pages != nil {
					if first[b] == nil {
						first[b] = b.Pages
					}
					// The device has no view of its own, so the requests are rewritten as it would read them.
					seen, split := *b, b.ExtraEntries/modeldriver.PageBytes
					seen.Pages = slices.Concat(b.Pages[:split], first[b][split:])
					for back := range min(uint32(requests), qp.SQ.Posted-qp.SQ.Fetched) {
						index := qp.SQ.Posted - 1 - back
						b.PutSend(index, seen.Send(index))
					}
				}
				d.Driver.Posted(c, qp, requests)
			}
		}),
	},
	{
		Name: "dca-shrink-checks-first-page", Rule: "DCA-20",
		Summary: "Shrinking takes a chunk for wholly free if its first page is, and unpins pages that a QP still has.",
		Plant: inDriver(func(d *alteredDriver) {
			d.Surplus = func(p *modeldriver.Pool) *modeldriver.Chunk {
				i := slices.IndexFunc(p.Chunks, func(chunk *modeldriver.Chunk) bool {
					return chunk.Pages[0].Owner == nil
				})
				if p.Free <= p.Min || i < 0 {
					return nil
				}
				return p.Chunks[i]
			}
		}),
	},
	{
		Name: "dca-empty-poll-returns-early", Rule: "DCA-21",
		Summary: "A poll that finds nothing returns before it shrinks the pool.",
		Plant: inDriver(func(d *alteredDriver) {
			d.polled = func(c *model.Call, x *model.Context, qps []*model.QP) {
				if len(qps) > 0 {
					d.Driver.Polled(c, x, qps)
				}
			}
		}),
	},
	{
		Name: "dca-srq-qp-attaches-to-refuse", Rule: "DCA-22",
		Summary: "ibv_post_recv attaches a buffer before it finds that the QP has an SRQ.",
		Plant: inDriver(func(d *alteredDriver) {
			d.posting = func(c *model.Call, qp *model.QP, sends bool) int32 {
				d.Driver.Posting(c, qp, true)
				return d.Driver.Posting(c, qp, sends)
			}
		}),
	},
	{
		Name: "dca-keeps-direct-wqe", Rule: "DCA-23",
		Summary: "A DCA QP keeps the direct WQE flag, and writes lone requests straight to the device.",
		Plant: model.After(func(_ *model.Call, qp *model.QP, post *wire.PostSend, result *wire.Result) {
			if len(post.GetRequests()) == 1 && qp.View.GetDca() && !result.Failed() {
				qp.View.DirectWqes++
			}
		}),
	},
	{
		Name: "dca-qp-has-no-timer", Rule: "PKT-3",
		Summary: "The ACK timeout is set together with the buffer's address, so a QP that has none yet never sends " +
			"again.",
		Plant: model.WithoutTimer(func(qp *model.QP) bool { return qp.View.GetDca() }),
	},
	{
		Name: "dca-close-unpins-by-unit", Rule: "DCA-24",
		Summary: "Closing unpins one unit for each chunk, so the rest of a larger chunk stays pinned.",
		Plant: inDriver(func(d *alteredDriver) {
			d.closing = func(x *model.Context) {
				if p := d.Contexts[x].Pool; p != nil {
					p.Bytes = uint64(len(p.Chunks)) * p.Unit
				}
				d.Driver.Closing(x)
			}
		}),
	},
}
