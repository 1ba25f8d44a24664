package dca

import (
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

const ageingTime = ops.DCAAgeingTime

// earliestRelease allows for the coarse clock of the driver's timer.
const earliestRelease = ageingTime * 9 / 10

// now reads the target's clock, once the queued ops have run.
func (p pool) now() int64 { return p.Sleep(0).Result().GetEndNs() }

// drain has a link carry a write, and returns a time just before its release was asked for.
func drain(link *traffic.Link) int64 {
	write := hold(link)
	before := link.Sleep(0)
	link.Transferred(write...)
	return before.Result().GetEndNs()
}

func senders(links ...*traffic.Link) []traffic.QP {
	return lists.Map(links, func(link *traffic.Link) traffic.QP { return link.Sender })
}

func (p pool) observe(qps []traffic.QP) *wire.Result {
	handles := lists.Map(qps, func(qp traffic.QP) wire.Handle { return qp.Handle })
	return p.Must(p.Context, &wire.QueryDca{Qps: handles}).Result()
}

func (p pool) query(qps ...traffic.QP) *wire.DcaState { return p.observe(qps).GetDca() }

func buffersIn(observation *wire.Result) []wire.DcaQp_Buffer {
	return lists.Map(observation.GetDca().GetQps(), (*wire.DcaQp).GetBuffer)
}

func (p pool) buffers(qps ...traffic.QP) []wire.DcaQp_Buffer { return buffersIn(p.observe(qps)) }

func (p pool) buffer(qp traffic.QP) wire.DcaQp_Buffer { return p.buffers(qp)[0] }

// distinct leaves out the counts, so that a known list can give the value.
func distinct(buffers []wire.DcaQp_Buffer) []wire.DcaQp_Buffer {
	return slices.Compact(slices.Sorted(slices.Values(buffers)))
}

func only(buffer wire.DcaQp_Buffer) OmegaMatcher { return Equal([]wire.DcaQp_Buffer{buffer}) }

// watch returns a function that gives the bytes pinned since. Make all other objects first.
func (p pool) watch() (grown func() int64) {
	before := p.Pinned()
	return func() int64 { return p.Pinned() - before }
}

// released requires that the links' senders give their buffers back, and returns when that was seen.
// It makes no verbs call until they have, or it is long overdue.
func (p pool) released(links ...*traffic.Link) (when int64) {
	var seen *wire.Result
	// Churn on the pool would keep restarting its timer.
	p.Lab.Quietly(func() {
		seen = p.observe(senders(links...))
		deadline := seen.GetEndNs() + int64(3*ageingTime+p.Lab.Patience())
		for slices.Contains(buffersIn(seen), attached) && seen.GetStartNs() < deadline {
			p.Sleep(ageingTime / 8)
			seen = p.observe(senders(links...))
		}
	})
	p.Lab.Require("the buffers of idle QPs, in the end", distinct(buffersIn(seen))).To(only(detached))
	return seen.GetEndNs()
}

// outlast waits for so many runs of the timer, and a little more.
func (p pool) outlast(runs int) { p.Sleep(time.Duration(runs)*ageingTime + ageingTime/4) }

// balances requires that the pages in use are those of the attached QPs. It must be
// given all the pool's QPs, and one that is attached.
func (p pool) balances(qps ...traffic.QP) {
	var state *wire.DcaState
	p.Lab.Quietly(func() { state = p.query(qps...) })
	var owned int64
	for _, qp := range state.GetQps() {
		if qp.GetBuffer() == attached {
			owned += int64(qp.GetBytes())
		}
	}
	p.Lab.Require("bytes in attached buffers", owned).To(BeNumerically(">", 0))
	if state.GetUsage() == nil {
		p.Lab.Skip("the plugin cannot see how much of the pool is in use")
	}
	used := int64(state.GetUsage().GetTotalBytes()) - int64(state.GetUsage().GetFreeBytes())
	p.Lab.Require("bytes in use, less those of the attached QPs", used-owned).To(BeZero())
}

// pollOnce polls a CQ that has nothing.
func (p pool) pollOnce() *wire.Result { return p.Must(p.bystander.CQ, &wire.Poll{Count: 1}).Result() }
