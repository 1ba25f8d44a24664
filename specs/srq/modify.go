package srq

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-9",
	Statement: "A modify with one invalid attribute changes none.",
	Source:    "ibv_modify_srq(3)",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)
	var before *wire.SrqAttr
	var posted []*wire.RecvRequest
	BeforeEach(func() {
		posted = srq.Post(4)
		srq.Arm(3)
		before = srq.Query()
	})

	changesNothing := func(modify *wire.ModifySrq) {
		srq.Refused("modify with an invalid attribute", srq.Try(srq.Handle, modify))
		after := srq.Query()
		lab.Require("the max_wr after the refusal", after.GetMaxWr()).To(Equal(before.GetMaxWr()))
		lab.Require("the limit after the refusal", after.GetLimit()).To(Equal(before.GetLimit()))
		srq.Connect(rc).Delivers(posted[:2]...)
		srq.Raises("the old limit still raises its event", limitReached)
	}

	It("keeps the old limit when the new one is above the depth", harness.ByDriver, func() {
		changesNothing(&wire.ModifySrq{Limit: new(before.GetMaxWr() + 1)})
	})

	It("sets no valid limit beside an invalid size", harness.ByDriver, func() {
		changesNothing(&wire.ModifySrq{MaxWr: new(lab.Device().GetMaxSrqWr() + 1), Limit: new(uint32(1))})
	})

	It("sets no valid limit beside a size that the posted receives do not fit", harness.ByDriver, resizable, func() {
		harness.Stated(lab, lab.Profile().SrqResizeTooSmall)
		changesNothing(&wire.ModifySrq{MaxWr: new(uint32(3)), Limit: new(uint32(1))})
	})

	It("sets no valid size beside an invalid limit", harness.ByDriver, resizable, func() {
		changesNothing(&wire.ModifySrq{MaxWr: new(4 * before.GetMaxWr()), Limit: new(lab.Device().GetMaxSrqWr() + 1)})
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SRQ-10",
	Statement: "A device may support resizing, and then advertises IBV_DEVICE_SRQ_RESIZE. The new size is at least " +
		"what was asked for.",
	Source:    "ibv_modify_srq(3); InfiniBand Architecture 10.2.9.3, as quoted in rdma-core pull request 1402",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	const larger = 40
	srq := freshSRQ(lab)

	It("resizes if, and only if, the device advertises it", harness.ByDriver, func() {
		result := srq.TryResize(larger)
		if lab.Device().Advertises(wire.FeatureSRQResize) {
			srq.Accepted("an advertised resize", result)
		} else {
			srq.RefusedWith(lab.Profile().SrqResizeRefusal, "a resize that is not advertised", result)
		}
		srq.Works()
	})

	It("grows to at least the request, and fills that many receives", harness.ByDriver, resizable, func() {
		srq.Resize(larger)
		lab.Require("the max_wr after growing", srq.Query().GetMaxWr()).To(BeNumerically(">=", larger))
		srq.Connect(rc).DeliversN(larger)
	})

	It("shrinks to no less than the request", harness.ByDriver, resizable, func() {
		srq.Resize(5)
		lab.Require("the max_wr after shrinking", srq.Query().GetMaxWr()).To(BeNumerically(">=", 5))
		srq.Connect(rc).DeliversN(5)
	})

	It("refuses to grow past max_srq_wr", harness.ByDriver, resizable, func() {
		srq.RefusedWith(lab.Profile().SrqAboveLimit, "resize above max_srq_wr",
			srq.TryResize(lab.Device().GetMaxSrqWr()+1))
		if lab.Profile().SrqFull == nil {
			srq.Works()
			return
		}
		lab.Vendor("the room after the refusal", srq.Room(larger)).To(Equal(srq.Granted.GetMaxWr()))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SRQ-11",
	Statement: "A resize keeps the posted receives in order. One to below their number, or below an armed limit, " +
		"fails as the profile says, and does no harm.",
	Source: "plain safety for the receives, ibv_modify_srq(3) for the limit; the refusals are implementation, as " +
		"resize_finish and rxe_srq_chk_attr in rxe have them",
	Needs:     []string{wire.FeatureSRQResize},
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	const larger = 60
	srq := freshSRQ(lab)

	traffic.OverEach("keeps the order as it grows under a connected QP", harness.ByDriver, func(kind wire.QpType) {
		link, posted := srq.Connect(kind), srq.Post(6)
		srq.Resize(larger)
		link.Delivers(append(posted, srq.Post(2)...)...)
	})

	It("keeps the order of receives that wrap around the ring", harness.ByDriver, func() {
		link, most := srq.Connect(rc), srq.Granted.GetMaxWr()-2
		link.DeliversN(most)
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
		wide := srq.NewSRQOf(traffic.Depth, entries)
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
		srq.Raises("the event is raised after a resize", limitReached)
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
		want := harness.Stated(lab, lab.Profile().SrqResizeTooSmall)
		posted := srq.Post(12)
		srq.RefusedAsStated(want, "resize below the posted receives", srq.TryResize(3))
		srq.Connect(rc).Delivers(append(posted, srq.Post(1)...)...)
	})

	It("refuses a size below an armed limit, and keeps the limit", harness.ByDriver, func() {
		want := harness.Stated(lab, lab.Profile().SrqResizeTooSmall)
		srq.Post(12)
		srq.Arm(10)
		// 9 is rounded up to hold the 12, so only the limit stands in the way.
		lab.Vendor("resize below the limit", srq.TryResize(9).Cause()).To(Equal(*want))
		showsLimit(srq, "the limit after the refusal", 10)
	})
})
