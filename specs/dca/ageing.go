package dca

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// keeps requires that each sender still has its buffer. One that has not has lost its sends, and the spec ends there.
func (p pool) keeps(links ...*traffic.Link) bool { return p.losesNone("with sends outstanding", links) }

func (p pool) losesNone(how string, links []*traffic.Link) bool {
	return p.Lab.Require(p.kind+" has lost its buffer "+how,
		slices.Contains(p.buffers(senders(links...)...), detached)).To(BeFalse())
}

var _ = rules.Add(harness.Rule{
	ID: "DCA-16",
	Statement: "A worker frees the pages a second after the request, and only if the device shows the SQ finished. " +
		"Otherwise it tries again each second. A QP that posts meanwhile must keep its buffer while it needs it.",
	Source: "implementation: process_aging_dca_mem, hns_roce_v2_chk_dca_buf_inactive",
}, func(lab *harness.Lab) {
	It("waits a second, and not much longer", harness.ByDriver, func() {
		p := open(lab)
		link := p.loop()
		// The quickest of a few, since the target may stand still during any one.
		quickest := time.Hour
		for tries := 0; tries < 3 && quickest > 3*ageingTime/2; tries++ {
			asked := drain(link)
			quickest = min(quickest, time.Duration(p.released(link)-asked))
		}
		lab.Vendor("the release comes no sooner than a second", quickest >= earliestRelease).To(BeTrue())
		lab.Vendor("the release comes within a second and a half", quickest <= 3*ageingTime/2).To(BeTrue())
	})

	It("keeps the buffer when the device does not answer, and tries again", harness.ByDriver, func() {
		p := open(lab)
		link := p.loop()
		var asked, freed int64
		refusal := &wire.Refusal{Action: wire.Command_QUERY, Kind: wire.DeviceObject_QP}
		query := lab.SoftDevice().Refusing(refusal, func() { asked, freed = drain(link), p.released(link) })
		lab.Vendor("the device is asked before a release", query != nil).To(BeTrue())
		lab.Vendor("the release waits for the second try", time.Duration(freed-asked) >= 2*earliestRelease).To(BeTrue())
	})

	eachKindOfQP("keeps the buffer for sends that stall after the request", lab, func(p pool) {
		link := p.link()
		link.Works()
		stalled := link.SendN(6)
		p.outlast(2)
		if p.keeps(link) {
			link.Feeds(stalled)
			p.released(link)
		}
	})

	eachKindOfQP("keeps the buffer for a whole ring of sends that stall after the request", lab, func(p pool) {
		link := p.link(short)
		link.Works()
		// The ring index is then back where it was at the request.
		stalled := link.SendN(depth(link))
		p.outlast(1)
		if p.keeps(link) {
			link.Feeds(stalled)
		}
	})

	eachKindOfQP("frees the idle QPs though a busy one was ahead of them", lab, func(p pool) {
		busy, idle := p.link(), p.loops(2)
		work(append([]*traffic.Link{busy}, idle...)...)
		stalled := busy.SendN(4)
		p.released(idle...)
		if p.keeps(busy) {
			busy.Feeds(stalled)
		}
	})

	eachKindOfQP("loses no request of posts that race the release", lab, func(p pool) {
		const racers, apart = 24, 5 * time.Millisecond
		links, stalled := make([]*traffic.Link, racers), make([][]traffic.Message, racers)
		for i := range links {
			links[i] = p.link(short)
			stalled[i] = links[i].Messages(4)
		}
		work(links...)
		// One release is due for them all. Some posts come just before it, and some just after.
		p.Sleep(ageingTime - racers/4*apart)
		for i, link := range links {
			link.Send(stalled[i]...)
			p.Sleep(apart)
		}
		// A check of its own, so that an excuse for the race covers no other spec.
		if !p.losesNone("to a release that it raced", links) {
			return
		}
		p.balances(senders(links...)...)
		for i, link := range links {
			link.Feeds(stalled[i])
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-17",
	Statement: "A context has one timer. Each request for a release restarts it, and so does releasing any DCA QP. " +
		"One QP that drains more than once a second thus keeps all from being released.",
	Source: "implementation: hns_roce_dca_detach",
}, func(lab *harness.Lab) {
	const beats, beat = 4, ageingTime * 2 / 5
	// putsOff has something happen at each beat, for well over a second.
	putsOff := func(act func(*traffic.Link)) {
		p := open(lab)
		idle, others := p.loop(), p.loops(beats)
		// longest is the longest gap between two restarts of the timer.
		last, longest := drain(idle), int64(0)
		for _, other := range others {
			p.Sleep(beat)
			before := p.now()
			act(other)
			longest, last = max(longest, p.now()-last), before
		}
		seen := p.observe(senders(idle))
		if time.Duration(max(longest, seen.GetEndNs()-last)) >= earliestRelease {
			lab.Skip("the target was too slow to keep the timer from running out")
		}
		lab.Vendor("the idle QP's buffer", buffersIn(seen)[0]).To(Equal(attached))
		p.released(append(others, idle)...)
	}

	DescribeTable("puts off the release of an idle QP while others keep", harness.ByDriver, putsOff,
		Entry("draining", (*traffic.Link).Works),
		Entry("being reset", func(link *traffic.Link) {
			hold(link)
			reset(link)
		}),
	)

	It("is not put off by another context", harness.ByDriver, func() {
		p, busy := open(lab), open(lab).loop()
		idle := p.loop()
		deadline := drain(idle) + int64(2*ageingTime+lab.Patience())
		for p.buffer(idle.Sender) == attached && p.now() < deadline {
			p.Sleep(beat)
			busy.Works()
		}
		lab.Vendor("the idle QP's buffer", p.buffer(idle.Sender)).To(Equal(detached))
	})

	It("releases many QPs together once the context is quiet", harness.ByDriver, func() {
		lab.Require("bytes kept", openSized(lab, unset, unset, 0).keptOf(40)).To(BeZero())
	})
})
