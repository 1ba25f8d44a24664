package checker

import (
	"cmp"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A dcaBuffer is what is known of whether a QP has its buffer.
type dcaBuffer struct {
	Pooled bool
	// bytes is 0 until the pool has been asked.
	bytes uint64
	// wanted says that a post may have attached it, and idle that its release has been asked for since.
	wanted, idle bool
}

func (b *dcaBuffer) release() { b.wanted, b.idle = false, false }

func (b *dcaBuffer) noteDrained(l *Life) {
	q := l.qp
	b.idle = l == q.Life && l.Partner != nil && len(l.Sends) == 0 &&
		(q.SRQ != nil || q.Asked.GetCap().GetMaxRecvWr() == 0)
}

func roundUp(n, unit uint64) uint64 { return (n + unit - 1) / unit * unit }

func (x *Context) unitBytes() uint64 {
	const defaultPages = 16
	page := uint64(x.Device.GetPageBytes())
	return cmp.Or(roundUp(uint64(x.DCA.GetUnitBytes()), page), defaultPages*page)
}

// PoolQuery is the probe that asks about the buffers of the context's QPs. It is nil if there is none to ask about.
func (x *Context) PoolQuery() *history.Record {
	qps := x.watchedQPs(func(q *QP) bool { return !q.Gone })
	if len(qps) == 0 {
		return nil
	}
	return Probe(x.Process, x.Handle, &wire.QueryDca{Qps: qps})
}

// Ageing lists the QPs whose release is outstanding.
func (x *Context) Ageing() []wire.Handle {
	return x.watchedQPs(func(q *QP) bool { return q.Buffer.Pooled && q.Buffer.idle && !q.broken })
}

func (x *Context) watchedQPs(wanted func(*QP) bool) []wire.Handle {
	return lists.Map(lists.Keep(x.watched, wanted), func(q *QP) wire.Handle { return q.Handle })
}

// attach lets a post fail as a whole, if it needs a buffer that the pool may be unable to give.
func (c *Call) attach(q *QP) bool {
	x, b, enter := q.Context, &q.Buffer, c.enter
	if !b.Pooled {
		return c.Op.GetShortage() == nil
	}
	c.enter = func() {
		enter()
		b.wanted, b.idle = !q.flushing, false
	}
	// ibv_wr_* has no bad_wr.
	if c.Op.GetPostSend() == nil || len(q.Asked.GetSendOps()) == 0 {
		c.refused = func(result *wire.Result) { c.requireBadRequest(result, 0) }
	}
	switch {
	case x.DCA.MaxBytes == nil:
	case c.Spares("DCA-18"):
		// Where a QP that has failed may keep its pages, there is no telling what a bounded pool has left.
		c.mayFail = true
	default:
		c.Before, c.Alone = append(c.Before, x.PoolQuery()), true
		// A pool that lacks room for the buffer grows by at least as much.
		needed := 2 * b.bytes
		for _, other := range x.watched {
			if other.Buffer.wanted {
				needed += other.Buffer.bytes
			}
		}
		c.mayFail = c.mayFail || needed > roundUp(x.DCA.GetMaxBytes(), x.unitBytes())
	}
	return true
}

// queryDCA compares the pool with what the QPs need.
func (c *Call) queryDCA(query *wire.QueryDca) bool {
	x := c.context
	c.mayFail, c.check = true, func(result *wire.Result) {
		x.watched = slices.DeleteFunc(x.watched, func(q *QP) bool { return q.Gone })
		var attached uint64
		unsteady := false
		for i, seen := range result.GetDca().GetQps() {
			q := c.Get(query.GetQps()[i]).(*QP)
			c.checkBuffer(q, seen)
			unsteady = unsteady || (q.Buffer.Pooled && (q.Buffer.idle || (q.broken && !q.flushing)))
			if seen.GetBuffer() == wire.DcaQp_ATTACHED {
				attached += seen.GetBytes()
			}
		}
		if usage := result.GetDca().GetUsage(); usage != nil {
			// A real driver's timer may run between our look at the QPs and that at the pool.
			c.require(usage.GetTotalBytes()-usage.GetFreeBytes() == attached || unsteady || c.Spares("DCA-18"),
				"the DCA pool's pages in use are not those of its QPs", "%v, with %d attached", usage, attached)
			c.require(usage.GetTotalBytes()%x.unitBytes() == 0, "the DCA pool does not grow by its unit",
				"%v, with a unit of %d", usage, x.unitBytes())
		}
		c.require(len(x.Ageing()) == 0 || c.slept < 3*ops.DCAAgeingTime+c.Patience(),
			"an idle QP never gives its DCA buffer back", "%v, after %s", x.Ageing(), c.slept)
	}
	return true
}

func (s *State) checkBuffer(q *QP, seen *wire.DcaQp) {
	b, has := &q.Buffer, seen.GetBuffer() == wire.DcaQp_ATTACHED
	s.require(b.Pooled == (seen.GetBuffer() != wire.DcaQp_ORDINARY),
		"a QP uses the DCA pool against its request, or does not", "#%d is %s", q.Handle, seen.GetBuffer())
	b.bytes = seen.GetBytes()
	needs := b.Pooled && !q.broken && (len(q.Sends) > 0 || (q.SRQ == nil && q.Queue.total > 0))
	s.require(has || !needs || s.Spares("DCA-16"), "a QP loses its DCA buffer while it needs it", "#%d", q.Handle)
	s.require(!has || b.wanted || (q.everBroken && s.Spares("DCA-18")), "a QP that needs none has a DCA buffer",
		"#%d, in %s", q.Handle, q.Given)
	if !has && b.idle {
		b.release()
	}
}
