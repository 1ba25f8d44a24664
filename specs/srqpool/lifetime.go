package srqpool

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "POOL-1",
	Statement: "Init creates n SRQs on one PD from one set of attributes. A second init adds to them, and n = 0 adds " +
		"none.",
	Source: postings,
}, func(lab *harness.Lab) {
	It("creates n SRQs in the driver", harness.ByDriver, func() {
		p := newPool(traffic.Open(lab))
		p.driverGains(3, func() { p.holds(p.init(3), nil) })
	})

	It("gives each the same attributes, and each carries traffic", harness.ByDriver, func() {
		p := newPool(traffic.Open(lab))
		attr := &wire.SrqAttr{MaxWr: 31, MaxSge: min(2, lab.Device().GetMaxSrqSge())}
		p.Must(p.handle, p.request(3, attr))
		alone := p.NewSRQWith(&wire.CreateSrq{Attr: attr}).Query()
		for range 3 {
			srq := p.get()
			queried := srq.Query()
			lab.Require("the max_wr of a pooled SRQ", queried.GetMaxWr()).To(Equal(alone.GetMaxWr()))
			lab.Require("the max_sge of a pooled SRQ", queried.GetMaxSge()).To(Equal(alone.GetMaxSge()))
			srq.Works()
		}
	})

	It("adds to the SRQs of an earlier init", harness.ByReference, func() {
		p, first := openPool(lab, 2)
		p.get()
		p.holds(append(p.init(2), first[1]), first[:1])
	})

	It("takes the attributes of a second init from that init", harness.ByDriver, func() {
		const deeper = 4 * traffic.Depth
		p, _ := openPool(lab, 1)
		p.get()
		p.Must(p.handle, p.request(1, traffic.Attr(deeper)))
		lab.Require("the max_wr of a pooled SRQ", p.get().Query().GetMaxWr()).To(BeNumerically(">=", deeper))
	})

	It("adds none for n = 0", harness.ByReference, func() {
		p, srqs := openPool(lab, 1)
		p.driverGains(0, func() { p.init(0) })
		p.holds(srqs, nil)
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "POOL-5",
	Statement: "If one of its creates fails, init returns that error and leaves the pool and the driver as they were.",
	Source:    postings + ", which also destroyed the SRQs of an earlier init",
}, func(lab *harness.Lab) {
	failAfter := func(p pool, created uint32) {
		result := p.TryShortOf(traffic.ObjectsLeft(created), p.handle, p.request(3, traffic.Attr(traffic.Depth)))
		p.RefusedWith(wire.Errno_EAGAIN.Enum(), "init beyond rdma.max", result)
	}

	It("undoes the creates before the failed one, whichever that is", harness.ByDriver, func() {
		p := newPool(traffic.Open(lab))
		for created := range uint32(3) {
			p.driverGains(0, func() { failAfter(p, created) })
			p.holds(nil, nil)
		}
		p.Destroys(p.PD)
	})

	It("spares the SRQs of an earlier init, and can be tried again", harness.ByDriver, func() {
		p, earlier := openPool(lab, 2)
		borrowed := p.get()
		failAfter(p, 2)
		p.holds(earlier[1:], earlier[:1])
		borrowed.Works()
		p.get().Works()
		p.holds(p.init(3), earlier)
	})

	It("passes on the driver's refusal of the attributes", harness.ByDriver, func() {
		p := newPool(traffic.Open(lab))
		p.RefusedWith(lab.Profile().SrqAboveLimit, "init above max_srq_wr",
			p.Try(p.handle, p.request(2, traffic.Attr(lab.Device().GetMaxSrqWr()+1))))
		p.holds(nil, nil)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "POOL-6",
	Statement: "Destroy frees only the free SRQs, and can be repeated. Borrowed SRQs keep working, and may be put " +
		"back later.",
	Source: postings,
}, func(lab *harness.Lab) {
	It("frees the free SRQs in the driver, and nothing the second time", harness.ByDriver, func() {
		p, _ := openPool(lab, 3)
		p.driverGains(-3, p.destroy)
		p.driverGains(0, p.destroy)
		p.holds(nil, nil)
	})

	It("leaves a borrowed SRQ working, with its receives", harness.ByDriver, func() {
		p, srqs := openPool(lab, 3)
		srq := p.get()
		link, posted := srq.Connect(wire.QpType_RC), srq.Post(2)
		p.destroy()
		p.holds(nil, srqs[:1])
		link.Delivers(posted...)
	})

	It("takes a borrowed SRQ back afterwards, and frees it next time", harness.ByDriver, func() {
		p, srqs := openPool(lab, 2)
		srq := p.get()
		p.destroy()
		p.put(srq.Handle)
		p.holds(srqs[:1], nil)
		p.driverGains(-1, p.destroy)
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "POOL-7",
	Statement: "A free SRQ that still has a QP attached survives destroy, and destroy says so.",
	Source:    postings + ", which leaked such an SRQ",
}, func(lab *harness.Lab) {
	traffic.OverEach("keeps that SRQ working, frees the others, and frees it once the QP is gone",
		harness.ByDriver, func(transport wire.QpType) {
			p, srqs := openPool(lab, 3)
			srq := p.get()
			link, posted := srq.Connect(transport), srq.Post(1)
			p.put(srq.Handle)

			p.driverGains(-2, func() {
				p.RefusedWith(wire.Errno_EBUSY.Enum(), "destroy with a QP on a free SRQ",
					p.Try(p.handle, &wire.PoolDestroy{}))
			})
			p.holds(srqs[:1], nil)
			link.Delivers(posted...)

			link.Close()
			p.destroy()
			p.holds(nil, nil)
		})
})

var _ = rules.Add(harness.Rule{
	ID:        "POOL-8",
	Statement: "The PD cannot be freed while the pool has an SRQ, borrowed or free.",
	Source:    postings + ", which only warned",
	NoTraffic: true,
}, func(lab *harness.Lab) {
	const withPool = "free the PD of a pool"

	It("holds the PD while an SRQ is free", harness.ByDriver, func() {
		p, _ := openPool(lab, 2)
		p.Busy(withPool, p.PD)
		p.destroy()
		p.Destroys(p.PD)
	})

	It("holds the PD while an SRQ is borrowed, even after destroy", harness.ByDriver, func() {
		p, _ := openPool(lab, 2)
		srq := p.get()
		p.destroy()
		p.Busy(withPool, p.PD)
		p.put(srq.Handle)
		p.destroy()
		p.Destroys(p.PD)
	})
})
