package srqpool

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "POOL-2",
	Statement: "Get never creates or waits. An empty pool yields nothing; otherwise the caller becomes the only " +
		"holder of an SRQ.",
	Source: postings,
}, func(lab *harness.Lab) {
	It("yields nothing from a pool that was never filled", harness.ByReference, func() {
		p := newPool(traffic.Open(lab))
		p.driverGains(0, func() { lab.Require("get from an empty pool", p.tryGet()).To(BeZero()) })
	})

	It("yields each SRQ once, and then nothing", harness.ByReference, func() {
		p, srqs := openPool(lab, 3)
		lab.Require("the SRQs handed out", traffic.Times(3, p.tryGet)).To(ConsistOf(srqs))
		p.driverGains(0, func() { lab.Require("get from an empty pool", p.tryGet()).To(BeZero()) })
		p.holds(nil, srqs)
	})

	It("yields each SRQ once to threads that ask together", harness.ByReference, func() {
		const threads, each = 4, 16
		p, srqs := openPool(lab, threads*each)
		gets := slices.Repeat([]*wire.Op{wire.On(p.handle, &wire.PoolGet{})}, each)
		tasks := traffic.Times(threads, func() wire.Handle { return p.Start(gets...) })
		var yielded []wire.Handle
		for _, task := range tasks {
			yielded = append(yielded, lists.Map(p.Finish(task), (*wire.Result).GetBorrowed)...)
		}
		lab.Require("the SRQs handed out", slices.Sorted(slices.Values(yielded))).To(Equal(srqs))
	})

	It("gives two holders SRQs that do not share receives", harness.ByDevice, func() {
		p, _ := openPool(lab, 2)
		first, second := p.get(), p.get()
		ofFirst, ofSecond := first.Post(2), second.Post(2)
		second.Connect(wire.QpType_RC).Delivers(ofSecond...)
		first.Connect(wire.QpType_UD).Delivers(ofFirst...)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "POOL-3",
	Statement: "A fresh pool hands out its SRQs in the order of creation. Put inserts at the front, so the last one " +
		"returned is the next one out.",
	Source:    postings,
	NoTraffic: true,
}, func(lab *harness.Lab) {
	It("hands out in the order of creation", harness.ByReference, func() {
		p, srqs := openPool(lab, 3)
		lab.Require("the order handed out", traffic.Times(3, p.tryGet)).To(Equal(srqs))
	})

	It("hands out the last one returned first", harness.ByReference, func() {
		p, srqs := openPool(lab, 3)
		first, second := p.tryGet(), p.tryGet()
		p.put(first)
		p.put(second)
		lab.Require("the order handed out", traffic.Times(3, p.tryGet)).To(Equal([]wire.Handle{second, first, srqs[2]}))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "POOL-4",
	Statement: "Put neither drains nor resets: posted receives and an armed limit serve the next holder. A second " +
		"put, or one of a foreign SRQ, is refused.",
	Source: postings + ", which noticed neither mistake",
}, func(lab *harness.Lab) {
	var p pool
	var srq *traffic.SRQ
	BeforeEach(func() {
		p, _ = openPool(lab, 1)
		srq = p.get()
	})

	traffic.OverEach("leaves posted receives to the next holder", harness.ByDevice, func(transport wire.QpType) {
		link, posted := srq.Connect(transport), srq.Post(4)
		link.Delivers(posted[0])
		link.Close()
		p.put(srq.Handle)
		p.get().Connect(transport).Delivers(posted[1:]...)
	})

	It("leaves an armed limit to the next holder", harness.ByDevice, func() {
		posted := srq.Post(4)
		srq.Arm(3)
		p.put(srq.Handle)
		next := p.get()
		next.Connect(wire.QpType_RC).Delivers(posted[:2]...)
		next.Raises("the event is raised for the next holder", wire.EventType_SRQ_LIMIT_REACHED)
	})

	It("refuses a second put", harness.ByReference, func() {
		p.put(srq.Handle)
		p.Refused("a second put", p.Try(p.handle, putting(srq.Handle)))
		p.holds([]wire.Handle{srq.Handle}, nil)
	})

	It("refuses an SRQ of another pool, or of none", harness.ByReference, func() {
		other := newPool(p.WithNewPD())
		other.init(1)
		for _, foreign := range []*traffic.SRQ{other.get(), p.NewSRQ()} {
			p.Refused("a put of a foreign SRQ", p.Try(p.handle, putting(foreign.Handle)))
		}
		p.holds(nil, []wire.Handle{srq.Handle})
	})
})
