package srq

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var atomicModify = harness.Rule{
	ID:        "SRQ-9",
	Statement: "A modify with one invalid attribute changes none.",
	Source:    "ibv_modify_srq(3)",
	LendsSRQs: true,
	Specs: func(lab *harness.Lab) {
		var srq *traffic.SRQ
		var before *wire.SrqAttr
		var posted []*wire.RecvRequest
		BeforeEach(func() {
			srq = traffic.Open(lab).NewSRQ()
			posted = srq.Post(4)
			srq.Arm(3)
			before = srq.Query()
		})

		changesNothing := func(modify *wire.ModifySrq) {
			GinkgoHelper()
			srq.Refused("modify with an invalid attribute", srq.TryModify(modify))
			after := srq.Query()
			lab.Require("the max_wr after the refusal", after.GetMaxWr()).To(Equal(before.GetMaxWr()))
			lab.Require("the limit after the refusal", after.GetLimit()).To(Equal(before.GetLimit()))
			srq.Connect(rc).Delivers(posted[:2]...)
			lab.Require("the old limit still raises its event", srq.LimitReached()).To(BeTrue())
		}

		It("keeps the old limit when the new one is above the depth", harness.ByDriver, func() {
			changesNothing(&wire.ModifySrq{Limit: new(before.GetMaxWr() + 1)})
		})

		It("sets no valid limit beside an invalid size", harness.ByDriver, func() {
			changesNothing(&wire.ModifySrq{MaxWr: new(lab.Device().GetMaxSrqWr() + 1), Limit: new(uint32(1))})
		})

		It("sets no valid limit beside a size that the posted receives do not fit", harness.ByDriver, harness.Needs(
			wire.FeatureSRQResize), func() {
			harness.Stated(lab, lab.Profile().SrqResizeTooSmall)
			changesNothing(&wire.ModifySrq{MaxWr: new(uint32(3)), Limit: new(uint32(1))})
		})

		It("sets no valid size beside an invalid limit", harness.ByDriver, harness.Needs(
			wire.FeatureSRQResize), func() {
			changesNothing(&wire.ModifySrq{MaxWr: new(4 * before.GetMaxWr()),
				Limit: new(lab.Device().GetMaxSrqWr() + 1)})
		})
	},
}

var resize = harness.Rule{
	ID: "SRQ-10",
	Statement: "A device may support resizing, and then advertises IBV_DEVICE_SRQ_RESIZE. The new size is at least " +
		"what was asked for.",
	Source:    "ibv_modify_srq(3); InfiniBand Architecture 10.2.9.3, as quoted in rdma-core pull request 1402",
	LendsSRQs: true,
	Specs: func(lab *harness.Lab) {
		const larger = 40
		resizable := harness.Needs(wire.FeatureSRQResize)
		var srq *traffic.SRQ
		BeforeEach(func() { srq = traffic.Open(lab).NewSRQ() })

		It("resizes if, and only if, the device advertises it", harness.ByDriver, func() {
			result := srq.TryModify(&wire.ModifySrq{MaxWr: new(uint32(larger))})
			if lab.Device().Advertises(wire.FeatureSRQResize) {
				srq.Accepted("an advertised resize", result)
			} else {
				srq.RefusedWithAny(lab.Profile().SrqResizeRefusal, "a resize that is not advertised", result)
			}
			srq.Works()
		})

		It("grows to at least the request, and fills that many receives", harness.ByDriver, resizable, func() {
			srq.Resize(larger)
			lab.Require("the max_wr after growing", srq.Query().GetMaxWr()).To(BeNumerically(">=", larger))
			srq.Connect(rc).Delivers(srq.Post(larger)...)
		})

		It("shrinks to no less than the request", harness.ByDriver, resizable, func() {
			srq.Resize(5)
			lab.Require("the max_wr after shrinking", srq.Query().GetMaxWr()).To(BeNumerically(">=", 5))
			srq.Connect(rc).Delivers(srq.Post(5)...)
		})

		It("refuses to grow past max_srq_wr", harness.ByDriver, resizable, func() {
			srq.RefusedWithAny(lab.Profile().SrqAboveLimit, "resize above max_srq_wr",
				srq.TryModify(&wire.ModifySrq{MaxWr: new(lab.Device().GetMaxSrqWr() + 1)}))
			if lab.Profile().SrqFull == nil {
				srq.Works()
				return
			}
			lab.Vendor("the room after the refusal", srq.Room(larger)).To(Equal(srq.Granted.GetMaxWr()))
		})
	},
}

var resizeKeepsReceives = harness.Rule{
	ID: "SRQ-11",
	Statement: "A resize keeps the posted receives in order. One to below their number, or below an armed limit, " +
		"fails as the profile says, and does no harm.",
	Source: "plain safety for the receives, ibv_modify_srq(3) for the limit; the refusals are implementation, as " +
		"resize_finish and rxe_srq_chk_attr in rxe have them",
	Needs:     []string{wire.FeatureSRQResize},
	LendsSRQs: true,
	Specs: func(lab *harness.Lab) {
		const larger = 60
		var srq *traffic.SRQ
		BeforeEach(func() { srq = traffic.Open(lab).NewSRQ() })

		traffic.OverEach("keeps the order as it grows under a connected QP", harness.ByDriver, func(transport wire.QpType) {
			link := srq.Connect(transport)
			posted := srq.Post(6)
			srq.Resize(larger)
			link.Delivers(append(posted, srq.Post(2)...)...)
		})

		It("keeps the order of receives that wrap around the ring", harness.ByDriver, func() {
			link, most := srq.Connect(rc), srq.Granted.GetMaxWr()-2
			link.Delivers(srq.Post(most)...)
			posted := srq.Post(most)
			srq.Resize(larger)
			link.Delivers(posted...)
		})

		It("keeps the order as it shrinks to just fit", harness.ByDriver, func() {
			// Only a driver that says where it draws the line is held to it.
			harness.Stated(lab, lab.Profile().SrqResizeTooSmall)
			posted := srq.Post(7)
			srq.Resize(7)
			srq.Connect(rc).Delivers(posted...)
		})

		It("keeps every scatter entry of a receive", harness.ByDriver, func() {
			entries := min(4, lab.Device().GetMaxSrqSge())
			wide := srq.NewSRQWith(&wire.CreateSrq{Attr: &wire.SrqAttr{MaxWr: traffic.Depth, MaxSge: entries}})
			lengths := slices.Repeat([]uint32{traffic.Payload/entries + 1}, int(entries))
			posted := wide.PostThese(wide.Receive(lengths...), wide.Receive(lengths...))
			wide.Resize(larger)
			wide.Connect(rc).Delivers(posted...)
		})

		It("keeps an armed limit", harness.ByDriver, func() {
			posted := srq.Post(4)
			srq.Arm(3)
			srq.Resize(larger)
			srq.Connect(rc).Delivers(posted[:2]...)
			lab.Require("the event is raised after a resize", srq.LimitReached()).To(BeTrue())
		})

		It("loses no message that arrives during a resize", harness.ByDriver, func() {
			link := srq.Connect(rc)
			posted, messages := srq.Post(12), link.Messages(12)
			for i, message := range messages {
				link.Send(message)
				srq.Resize(traffic.Depth << (1 - i%2))
			}
			link.Arrives(messages, posted)
		})

		It("refuses a size below the posted receives, and keeps them", harness.ByDriver, func() {
			want := *harness.Stated(lab, lab.Profile().SrqResizeTooSmall)
			posted := srq.Post(12)
			srq.RefusedAsStated(want, "resize below the posted receives",
				srq.TryModify(&wire.ModifySrq{MaxWr: new(uint32(3))}))
			srq.Connect(rc).Delivers(append(posted, srq.Post(1)...)...)
		})

		It("refuses a size below an armed limit, and keeps the limit", harness.ByDriver, func() {
			want := *harness.Stated(lab, lab.Profile().SrqResizeTooSmall)
			srq.Post(12)
			srq.Arm(10)
			// 9 is rounded up to hold the 12, so only the limit stands in the way.
			lab.Vendor("resize below the limit", srq.TryModify(&wire.ModifySrq{MaxWr: new(uint32(9))}).Cause()).
				To(Equal(want))
			lab.Require("the limit after the refusal", srq.Query().GetLimit()).To(BeEquivalentTo(10))
		})
	},
}
