package stress

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
)

// A dcaBuffer is what is known of whether a QP has its buffer.
type dcaBuffer struct {
	pooled bool
	// bytes is 0 until the pool has been asked.
	bytes uint64
	// wanted says that a post may have attached it, and idle that its release has been asked for since.
	wanted, idle bool
}

func (b *dcaBuffer) release() { b.wanted, b.idle = false, false }

func (b *dcaBuffer) noteDrained(l *life) {
	q := l.qp
	b.idle = l == q.life && l.partner != nil && len(l.sends) == 0 &&
		(q.srq != nil || q.asked.GetCap().GetMaxRecvWr() == 0)
}

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) / unit * unit }

func (x *deviceContext) unitBytes() uint64 {
	const defaultPages = 16
	page := uint64(x.device.GetPageBytes())
	return cmp.Or(roundUp(uint64(x.dca.GetUnitBytes()), page), defaultPages*page)
}

// postToQP lets a post fail as a whole, if it needs a buffer that the pool may be unable to give.
func (p *player) postToQP(q *qp, op *wire.Op, enter func()) {
	x, b := q.context, &q.buffer
	if !b.pooled {
		p.attempt(op, enter, nil)
		return
	}
	// Where a QP that has failed may keep its pages, there is no telling what a bounded pool has left.
	roomy := x.dca.MaxBytes == nil
	if !roomy && !p.spares("DCA-18") {
		p.checkBuffers(x)
		// A pool that lacks room for the buffer grows by at least as much.
		needed := 2 * b.bytes
		for _, other := range x.watched {
			if other.buffer.wanted {
				needed += other.buffer.bytes
			}
		}
		roomy = needed <= roundUp(x.dca.GetMaxBytes(), x.unitBytes())
	}
	attach := func() {
		enter()
		b.wanted, b.idle = !q.flushing, false
	}
	if roomy && op.GetShortage() == nil {
		p.attempt(op, attach, nil)
	} else if result := p.tryShort(op); result.Failed() {
		p.requireBadRequest(result, 0, false)
	} else {
		attach()
	}
}

// checkBuffers compares the pool with what the QPs need, and returns the QPs whose release is outstanding.
func (p *player) checkBuffers(x *deviceContext) (ageing []wire.Handle) {
	if x.watched = slices.DeleteFunc(x.watched, func(q *qp) bool { return q.gone }); len(x.watched) == 0 {
		return nil
	}
	query := &wire.QueryDca{}
	for _, q := range x.watched {
		query.Qps = append(query.Qps, q.handle)
	}
	state := p.try(wire.On(x.handle, query)).GetDca()
	var attached uint64
	unsteady := false
	for i, seen := range state.GetQps() {
		q := x.watched[i]
		b, has := &q.buffer, seen.GetBuffer() == wire.DcaQp_ATTACHED
		p.require(b.pooled == (seen.GetBuffer() != wire.DcaQp_ORDINARY),
			"a QP uses the DCA pool against its request, or does not", "#%d is %s", q.handle, seen.GetBuffer())
		if b.bytes = seen.GetBytes(); !b.pooled {
			continue
		}
		needs := !q.spoilt && (len(q.sends) > 0 || (q.srq == nil && q.queue.total > 0))
		p.require(has || !needs || p.spares("DCA-16"), "a QP loses its DCA buffer while it needs it", "#%d", q.handle)
		p.require(!has || b.wanted || (q.everSpoilt && p.spares("DCA-18")), "a QP that needs none has a DCA buffer",
			"#%d, in %s", q.handle, q.state)
		if has {
			attached += b.bytes
		} else if b.idle {
			b.release()
		}
		if unsteady = unsteady || b.idle || (q.spoilt && !q.flushing); b.idle && !q.spoilt {
			ageing = append(ageing, q.handle)
		}
	}
	if usage := state.GetUsage(); usage != nil {
		// A real driver's timer may run between our look at the QPs and that at the pool.
		p.require(usage.GetTotalBytes()-usage.GetFreeBytes() == attached || unsteady || p.spares("DCA-18"),
			"the DCA pool's pages in use are not those of its QPs", "%v, with %d attached", usage, attached)
		p.require(usage.GetTotalBytes()%x.unitBytes() == 0, "the DCA pool does not grow by its unit",
			"%v, with a unit of %d", usage, x.unitBytes())
	}
	return ageing
}

// awaitReleases makes no verbs call on the context until its idle QPs have given their buffers back.
func (p *player) awaitReleases(handle wire.Handle) bool {
	x := find[*deviceContext](p, handle)
	if x == nil || x.dca == nil {
		return false
	}
	p.settle(false)
	const step = lab.DCAAgeingTime / 4
	for waited := time.Duration(0); !p.ended(); waited += step {
		ageing := p.checkBuffers(x)
		if len(ageing) == 0 {
			break
		}
		p.require(waited < 3*lab.DCAAgeingTime+p.patience(), "an idle QP never gives its DCA buffer back",
			"%v, after %s", ageing, waited)
		// The driver tells nobody of a release.
		p.must("", wire.On(0, &wire.Sleep{Ns: int64(step)}), nil)
	}
	return true
}
