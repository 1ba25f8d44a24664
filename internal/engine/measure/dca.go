package measure

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func measureDCA(s *study) {
	if !s.has(s.device, wire.FeatureDCA) {
		return
	}
	const method = "RC QPs on one context, each connected to itself, with 256 sends and no receive queue. The pool " +
		"may shrink to nothing, and every QP is prime."
	idle := s.chart(report.Measurement{
		Name: "idle-memory", Title: "Memory that idle QPs pin", Against: "QPs", Unit: "KiB",
		Notes: []string{method, "Memory is the growth of the process's VmPin."},
	})
	used := s.chart(report.Measurement{
		Name: "used-memory", Title: "Where the saving vanishes: memory pinned after each QP has carried a write",
		Against: "QPs", Unit: "KiB",
		Notes: []string{
			"Quiet: the context then only polls, until the figure holds for two ageing periods.",
			"One busy QP (DCA-17): one goes on writing four times a second, for three ageing periods.",
			"Own RQ (DCA-14): each QP has 128 sends and 512 receives, and the context is quiet.",
		},
	})
	postTime := s.timing(report.Measurement{
		Name: "post-time", Title: "Time of a post", Against: "QPs", Unit: "µs",
		Notes: []string{"The median over the QPs. Each posts twice before it is polled, so only the first post has " +
			"to attach."},
	})
	isTimed := s.Report.Evidence != report.ModelEvidence
	if !isTimed {
		postTime.Notes = []string{"no figures, since a verb of the model takes no time"}
	}
	postCalls := s.chart(report.Measurement{
		Name: "post-calls", Title: "System calls of a post", Against: "QPs", Unit: "ioctls",
		Notes: []string{"The mean over the QPs. A first post attaches, and may have to grow the pool. A second finds " +
			"the QP attached."},
	})

	counts := s.counts(10, 100, 1000, MostObjects)
	series := func(name string, charts []*report.Measurement, body func(*trial, int)) {
		s.series(plan{name: name, at: counts, settings: s.roomFor(slices.Max(counts)), charts: charts}, body)
	}
	recordPosts := func(t *trial, name string, posts []*wire.Result) {
		if isTimed {
			t.record(postTime, name, medianMicroseconds(posts))
		}
		t.record(postCalls, name, meanIoctls(posts))
	}
	all := []*report.Measurement{idle, used, postTime, postCalls}
	series("DCA off", all, func(t *trial, count int) {
		c := newCrowd(t, count, shape{})
		t.record(idle, "DCA off", c.grownKiB())
		first, _ := c.write()
		recordPosts(t, "DCA off, first", first)
		t.record(used, "DCA off", c.grownKiB())
	})
	series("DCA on", all, func(t *trial, count int) {
		c := newCrowd(t, count, shape{dca: true})
		t.record(idle, "DCA on", c.grownKiB())
		first, second := c.write()
		recordPosts(t, "DCA on, first", first)
		recordPosts(t, "DCA on, second", second)
		c.keepOneBusy()
		t.record(used, "on, one busy QP", c.grownKiB())
		t.record(used, "on, quiet", c.settledKiB())
	})
	for _, ownRQ := range []shape{{ownRQ: true}, {ownRQ: true, dca: true}} {
		name := map[bool]string{false: "off", true: "on"}[ownRQ.dca] + ", own RQ"
		series(name, []*report.Measurement{used}, func(t *trial, count int) {
			c := newCrowd(t, count, ownRQ)
			c.write()
			t.record(used, name, c.settledKiB())
		})
	}
}

type shape struct{ dca, ownRQ bool }

// A crowd is QPs that share a context and a CQ, each connected to itself.
type crowd struct {
	end
	cq        wire.Handle
	qps       []qp
	oneWrite  *wire.PostSend
	beforeKiB float64
}

func newCrowd(t *trial, count int, s shape) crowd {
	var pool *wire.DcaPool
	if s.dca {
		// An explicit 0 makes every QP prime (DCA-6), and lets the pool shrink (DCA-20).
		pool = &wire.DcaPool{PrimeQps: new(uint32(0)), MinBytes: new(uint64(0))}
	}
	c := crowd{end: t.open(pool)}
	c.cq = c.newCQ(16, 0)
	const writeBytes = 64
	mr, _ := c.register(2 * writeBytes)
	c.oneWrite = &wire.PostSend{Requests: []*wire.SendRequest{{
		Opcode: wire.Opcode_RDMA_WRITE, Signaled: true, Gather: []*wire.Span{{Mr: mr, Length: writeBytes}},
		Remote: &wire.Span{Mr: mr, Offset: writeBytes},
	}}}
	// On hns both shapes take a buffer of 16 KiB.
	request := c.rc(c.cq, 256)
	request.Dca = s.dca
	if s.ownRQ {
		request.Cap = &wire.QpCap{MaxSendWr: 128, MaxSendSge: 1, MaxRecvWr: 512, MaxRecvSge: 1}
	}
	c.beforeKiB = c.pinnedKiB()
	c.qps = c.newQPs(count, request)
	c.connect(c.qps, c.end, c.qps, t.path())
	return c
}

func (c crowd) grownKiB() float64 { return c.pinnedKiB() - c.beforeKiB }

// write has each QP in turn post twice and be polled, and returns the results of the posts.
func (c crowd) write() (first, second []*wire.Result) {
	var batch []*wire.Op
	for _, each := range c.qps {
		batch = append(batch, wire.On(each.handle, c.oneWrite), wire.On(each.handle, c.oneWrite), c.poll(c.cq, 2))
	}
	for turn := range slices.Chunk(c.trial.delivered(c.run(batch...)), 3) {
		first, second = append(first, turn[0]), append(second, turn[1])
	}
	return first, second
}

func (c crowd) keepOneBusy() {
	const writesInPeriod, periods = 4, 3
	var batch []*wire.Op
	for range writesInPeriod * periods {
		batch = append(batch, wire.On(0, &wire.Sleep{Ns: int64(ops.DCAAgeingTime / writesInPeriod)}),
			wire.On(c.qps[0].handle, c.oneWrite), c.poll(c.cq, 1))
	}
	c.trial.delivered(c.run(batch...))
}

// settledKiB goes by VmPin alone, so that it needs no root. No event tells of a release.
func (c crowd) settledKiB() float64 {
	grown := c.grownKiB()
	for steady := 0; steady < 2 && c.trial.Err == nil; {
		// The pool shrinks only inside a verb, and an empty poll will do (DCA-21).
		c.run(wire.On(0, &wire.Sleep{Ns: int64(ops.DCAAgeingTime + ops.DCAAgeingTime/4)}),
			wire.On(c.cq, &wire.Poll{Count: 1}))
		if now := c.grownKiB(); now < grown {
			grown, steady = now, 0
		} else {
			steady++
		}
	}
	return grown
}

func medianMicroseconds(results []*wire.Result) float64 {
	times := lists.Map(results, func(r *wire.Result) int64 { return r.GetEndNs() - r.GetStartNs() })
	slices.Sort(times)
	return float64(times[len(times)/2]) / float64(time.Microsecond)
}

func meanIoctls(results []*wire.Result) (mean float64) {
	for _, result := range results {
		mean += float64(result.GetIoctls())
	}
	return mean / float64(len(results))
}
