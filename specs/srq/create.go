package srq

import (
	"math"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-1",
	Statement: "Create reports the max_wr and max_sge that it really granted, and grants no less than was asked for.",
	Source:    "ibv_create_srq(3)",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	// No driver rounds 10 to itself, so a missing write-back shows.
	const asked = 10

	It("grants at least what was asked for", harness.ByDriver, func() {
		host, device := traffic.Open(lab), lab.Device()
		grants := func(depth, entries uint32) {
			granted := host.NewSRQOf(depth, entries).Granted
			lab.Require("the max_wr granted", granted.GetMaxWr()).To(BeNumerically(">=", depth))
			lab.Require("the max_sge granted", granted.GetMaxSge()).To(BeNumerically(">=", entries))
		}
		grants(1, 1)
		grants(asked, min(3, device.GetMaxSrqSge()))
		grants(min(256, device.GetMaxSrqWr()), 1)
	})

	DescribeTable("takes as many receives as it reports, and no more,", harness.ByDriver, func(kind *wire.SrqType) {
		srq := traffic.Open(lab).NewSRQWith(&wire.CreateSrq{Attr: traffic.Attr(asked), Type: kind})
		reported := srq.Granted.GetMaxWr()
		if lab.Profile().SrqFull == nil {
			srq.Accepted("post as many receives as reported", srq.TryPost(srq.Receives(reported)...))
			return
		}
		lab.Vendor("receives taken beyond the reported max_wr", int(srq.Room(4*reported))-int(reported)).To(BeZero())
	},
		Entry("from the plain create", (*wire.SrqType)(nil)),
		Entry("from the extended create", wire.SrqType_BASIC.Enum()),
	)

	It("scatters a message over as many entries as it reports", harness.ByDevice, func() {
		scattersOverEveryEntry(traffic.Open(lab).NewSRQOf(1, min(3, lab.Device().GetMaxSrqSge())))
	})

	It("delivers into every receive of a deep SRQ", harness.ByDriver, func() {
		// Even a queue of 4-byte indices then goes on into a second page.
		depth := min(1024+traffic.QueueDepth, lab.Device().GetMaxSrqWr())
		srq := traffic.Open(lab).NewSRQOf(depth, 1)
		srq.Connect(rc).DeliversN(depth)
	})

	It("rounds the depth as the profile says", harness.ByDriver, func() {
		want := map[wire.Rounding]uint32{
			wire.Rounding_EXACT: asked, wire.Rounding_POWER_OF_TWO: 16, wire.Rounding_POWER_OF_TWO_LESS_ONE: 15,
		}[*harness.Stated(lab, lab.Profile().SrqDepth)]
		srq := traffic.Open(lab).NewSRQOf(asked, 1)
		lab.Vendor("the depth after asking for 10", srq.Room(4*asked)).To(Equal(want))
	})

	It("shows no less in a query than it granted", harness.ByDriver, func() {
		srq := traffic.Open(lab).NewSRQ()
		queried := srq.Query()
		lab.Require("the max_wr queried", queried.GetMaxWr()).To(BeNumerically(">=", srq.Granted.GetMaxWr()))
		lab.Require("the max_sge queried", queried.GetMaxSge()).To(BeNumerically(">=", srq.Granted.GetMaxSge()))
		if lab.Profile().GetSrqQueryIsExact() {
			lab.Vendor("the max_wr queried is the one granted", queried.GetMaxWr()).To(Equal(srq.Granted.GetMaxWr()))
		}
	})
})

// scattersOverEveryEntry uses odd lengths, so that no entry starts where the last ended.
func scattersOverEveryEntry(srq *traffic.SRQ) {
	const entryLength = 13
	entries := srq.Granted.GetMaxSge()
	receive := srq.PostOne(slices.Repeat([]uint32{entryLength}, int(entries))...)
	link := srq.Connect(rc)
	link.Carries(link.Message(entries*entryLength), receive)
}

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-2",
	Statement: "A request above the device's max_srq_wr or max_srq_sge fails, with NULL and an errno.",
	Source:    "ibv_query_device(3), ibv_create_srq(3); the errno is the profile's",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	refusesAbove := func(call string, limit uint32, attr func(uint32) *wire.SrqAttr) {
		host := traffic.Open(lab)
		for _, size := range []uint32{limit + 1, math.MaxInt32 + 1, math.MaxUint32} {
			host.RefusedWith(lab.Profile().SrqAboveLimit, call, host.TrySRQ(attr(size)))
		}
	}
	wide := func(entries uint32) *wire.SrqAttr { return &wire.SrqAttr{MaxWr: 1, MaxSge: entries} }

	It("refuses a depth above max_srq_wr", harness.ByDriver, func() {
		refusesAbove("create above max_srq_wr", lab.Device().GetMaxSrqWr(), traffic.Attr)
	})

	It("refuses more entries than max_srq_sge", harness.ByDriver, func() {
		refusesAbove("create above max_srq_sge", lab.Device().GetMaxSrqSge(), wide)
	})

	It("grants max_srq_sge itself, and fills every entry", harness.ByDevice, func() {
		scattersOverEveryEntry(traffic.Open(lab).NewSRQOf(1, lab.Device().GetMaxSrqSge()))
	})

	endsAsStated := func(call string, stated *wire.Errno, attr *wire.SrqAttr) {
		want := *harness.Stated(lab, stated)
		lab.Vendor(call, traffic.Open(lab).TrySRQ(attr).Cause()).To(Equal(want))
	}

	It("treats a max_wr of 0 as the profile says", harness.ByDriver, func() {
		endsAsStated("create with max_wr 0", lab.Profile().SrqZeroMaxWr, traffic.Attr(0))
	})

	It("treats a max_sge of 0 as the profile says", harness.ByDriver, func() {
		endsAsStated("create with max_sge 0", lab.Profile().SrqZeroMaxSge, wide(0))
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-3",
	Statement: "An srq_limit given to ibv_create_srq has no effect.",
	Source:    "ibv_create_srq(3)",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	createWithLimit := func() *traffic.SRQ {
		return traffic.Open(lab).
			NewSRQWith(&wire.CreateSrq{Attr: &wire.SrqAttr{MaxWr: traffic.Depth, MaxSge: 1, Limit: 4}})
	}

	It("shows no limit in a query", harness.ByDriver, func() {
		showsLimit(createWithLimit(), "the limit after a create with 4", 0)
	})

	It("raises no event when the receives run out", harness.ByDevice, func() {
		srq := createWithLimit()
		srq.Connect(rc).DeliversN(6)
		srq.RaisesNothing("events without arming")
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-25",
	Statement: "A failed create holds on to no PD, CQ or XRC domain, and leaves no entry in the resource tracker.",
	Source:    "implementation: ib_create_srq_user",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	refusedAsTooDeep := func(create *wire.CreateSrq) {
		create.Pd, create.Attr = host.PD, traffic.Attr(lab.Device().GetMaxSrqWr()+1)
		host.Refused("create above max_srq_wr", host.TryCreate(create))
	}
	tryShortOf := func(shortage *wire.Shortage) (pd, srq wire.Handle, result *wire.Result) {
		pd, srq = host.WithNewPD().PD, host.NewHandle()
		return pd, srq, host.TryShortOf(shortage, srq, &wire.CreateSrq{Pd: pd, Attr: traffic.Attr(traffic.Depth)})
	}

	It("lets go of the PD", harness.ByDriver, func() {
		refusedAsTooDeep(&wire.CreateSrq{})
		host.Destroys(host.PD)
	})

	It("lets go of the CQ that a tag-matching SRQ would have had", harness.ByDriver, func() {
		cq := host.NewCQ(0)
		refusedAsTooDeep(&wire.CreateSrq{Type: wire.SrqType_TAG_MATCHING.Enum(), Cq: cq})
		host.Destroys(cq, host.PD)
	})

	It("lets go of the XRC domain", harness.ByDriver, traffic.NeedsXRC, func() {
		create := xrcRequest(*host)
		refusedAsTooDeep(create)
		host.Destroys(create.GetXrcd(), create.GetCq(), host.PD)
	})

	It("leaves no entry in the resource tracker", harness.ByDriver, func() {
		lab.Quietly(func() {
			before := lab.Tracked("srq")
			refusedAsTooDeep(&wire.CreateSrq{})
			lab.Require("SRQs tracked after a failed create", lab.Tracked("srq")).To(Equal(before))
			host.NewSRQ()
			lab.Vendor("SRQs tracked after a good create", lab.Tracked("srq")).To(Equal(before + 1))
		})
	})

	It("holds no PD after a create that was short of memory, whichever step that stops", harness.ByDriver, func() {
		shortages := []*wire.Shortage{{Of: &wire.Shortage_LockableBytes{}}}
		for mallocs := range uint32(4) {
			shortages = append(shortages, &wire.Shortage{Of: &wire.Shortage_Mallocs{Mallocs: mallocs}})
		}
		for _, shortage := range shortages {
			// A driver that does not need what is short grants the SRQ.
			pd, srq, _ := tryShortOf(shortage)
			host.Must(srq, &wire.Destroy{IfPresent: true})
			host.Accepted("free the PD afterwards", host.Try(pd, &wire.Destroy{}))
		}
	})

	It("leaves nothing when the rdma cgroup refuses it, and succeeds later", harness.ByDriver, func() {
		pd, _, result := tryShortOf(traffic.ObjectsLeft(0))
		host.RefusedWith(wire.Errno_EAGAIN.Enum(), "create beyond rdma.max", result)
		host.Destroys(pd)
		host.NewSRQ().Works()
	})
})
