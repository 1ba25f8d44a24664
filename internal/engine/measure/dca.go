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
	idle := s.chart("idle-memory", "Memory that idle QPs pin", "QPs", "KiB",
		"RC QPs on one context, each connected to itself, with 256 sends and no receive queue. "+
			"The pool may shrink to nothing, and every QP is prime.",
		"Memory is the growth of the process's VmPin.")
	used := s.chart("used-memory",
		"Where the saving vanishes: memory pinned after each QP has carried a write", "QPs", "KiB",
		"Quiet: the context then only polls, until the figure holds for two ageing periods.",
		"One busy QP (DCA-17): one goes on writing four times a second, for three ageing periods.",
		"Own RQ (DCA-14): each QP has 128 sends and 512 receives, and the context is quiet.")
	postTime := s.timing("post-time", "Time of a post", "QPs", "µs",
		"The median over the QPs. Each posts twice before it is polled, so only the first post has to attach.")
	isTimed := s.Report.Evidence != report.ModelEvidence
	if !isTimed {
		postTime.Notes = []string{"no figures, since a verb of the model takes no time"}
	}
	postCalls := s.chart("post-calls", "System calls of a post", "QPs", "ioctls",
		"The mean over the QPs. A first post attaches, and may have to grow the pool. A second finds the QP attached.")

	recordPosts := func(t *trial, name string, posts []*wire.Result) {
		if isTimed {
			t.record(postTime, name, medianMicroseconds(posts))
		}
		t.record(postCalls, name, meanIoctls(posts))
	}
	s.series(s.counting("DCA off", decades, idle, used, postTime, postCalls), func(t *trial, count int) {
		g := newGroup(t, count, shape{})
		t.record(idle, "DCA off", g.grownKiB())
		first, _ := g.write()
		recordPosts(t, "DCA off, first", first)
		t.record(used, "DCA off", g.grownKiB())
	})
	s.series(s.counting("DCA on", decades, idle, used, postTime, postCalls), func(t *trial, count int) {
		g := newGroup(t, count, shape{dca: true})
		t.record(idle, "DCA on", g.grownKiB())
		first, second := g.write()
		recordPosts(t, "DCA on, first", first)
		recordPosts(t, "DCA on, second", second)
		g.keepOneBusy()
		t.record(used, "on, one busy QP", g.grownKiB())
		t.record(used, "on, quiet", g.settledKiB())
	})
	for _, ownRQ := range []shape{{ownRQ: true}, {ownRQ: true, dca: true}} {
		name := map[bool]string{false: "off", true: "on"}[ownRQ.dca] + ", own RQ"
		s.series(s.counting(name, decades, used), func(t *trial, count int) {
			g := newGroup(t, count, ownRQ)
			g.write()
			t.record(used, name, g.settledKiB())
		})
	}
}

type shape struct{ dca, ownRQ bool }

// A qpGroup is QPs that share a context and a CQ, each connected to itself.
type qpGroup struct {
	end
	cq        wire.Handle
	qps       []qp
	oneWrite  *wire.PostSend
	beforeKiB float64
}

func newGroup(t *trial, count int, s shape) qpGroup {
	var pool *wire.DcaPool
	if s.dca {
		// An explicit 0 makes every QP prime (DCA-6), and lets the pool shrink (DCA-20).
		pool = &wire.DcaPool{PrimeQps: new(uint32(0)), MinBytes: new(uint64(0))}
	}
	g := qpGroup{end: t.open(pool)}
	g.cq = g.newCQ(16, 0)
	const writeBytes = 64
	mr := g.create(g.region(2 * writeBytes))
	g.oneWrite = &wire.PostSend{Requests: []*wire.SendRequest{{
		Opcode: wire.Opcode_RDMA_WRITE, Signaled: true, Gather: []*wire.Span{{Mr: mr, Length: writeBytes}},
		Remote: &wire.Span{Mr: mr, Offset: writeBytes},
	}}}
	// On hns both shapes take a buffer of 16 KiB.
	request := g.rc(g.cq, 256)
	request.Dca = s.dca
	if s.ownRQ {
		request.Cap = &wire.QpCap{MaxSendWr: 128, MaxSendSge: 1, MaxRecvWr: 512, MaxRecvSge: 1}
	}
	g.beforeKiB = g.pinnedKiB()
	g.qps = g.newQPs(count, request)
	g.connect(g.qps, g.end, g.qps, t.path())
	return g
}

func (g qpGroup) grownKiB() float64 { return g.pinnedKiB() - g.beforeKiB }

// write has each QP in turn post twice and be polled, and returns the results of the posts.
func (g qpGroup) write() (first, second []*wire.Result) {
	var batch []*wire.Op
	for _, each := range g.qps {
		batch = append(batch, wire.On(each.handle, g.oneWrite), wire.On(each.handle, g.oneWrite), g.poll(g.cq, 2))
	}
	for turn := range slices.Chunk(g.trial.delivered(g.run(batch...)), 3) {
		first, second = append(first, turn[0]), append(second, turn[1])
	}
	return first, second
}

func (g qpGroup) keepOneBusy() {
	const writesInPeriod, periods = 4, 3
	pause := wire.On(0, &wire.Sleep{Ns: int64(ops.DCAAgeingTime / writesInPeriod)})
	turn := []*wire.Op{pause, wire.On(g.qps[0].handle, g.oneWrite), g.poll(g.cq, 1)}
	g.trial.delivered(g.run(slices.Repeat(turn, writesInPeriod*periods)...))
}

// settledKiB goes by VmPin alone, so that it needs no root. No event tells of a release.
func (g qpGroup) settledKiB() float64 {
	grown := g.grownKiB()
	for steady := 0; steady < 2 && g.trial.Err == nil; {
		// The pool shrinks only inside a verb, and an empty poll will do (DCA-21).
		g.run(wire.On(0, &wire.Sleep{Ns: int64(ops.DCAAgeingTime + ops.DCAAgeingTime/4)}),
			wire.On(g.cq, &wire.Poll{Count: 1}))
		if now := g.grownKiB(); now < grown {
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
