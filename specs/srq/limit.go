package srq

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var limitEvent = harness.Rule{
	ID: "SRQ-7",
	Statement: "Setting the limit arms SRQ_LIMIT_REACHED, which is raised when the posted receives fall below the " +
		"limit, and not when they reach it.",
	Source:    "ibv_modify_srq(3)",
	LendsSRQs: true,
	Specs: func(lab *harness.Lab) {
		var srq *traffic.SRQ
		var posted []*wire.RecvRequest
		BeforeEach(func() {
			srq = traffic.Open(lab).NewSRQ()
			posted = srq.Post(8)
			srq.Arm(5)
		})

		traffic.OverEach("raises the event below the limit, and not at it", harness.ByDevice, func(transport wire.QpType) {
			link := srq.Connect(transport)
			link.Delivers(posted[:3]...)
			lab.Require("events at the limit", srq.Events()).To(BeEmpty())
			link.Delivers(posted[3])
			lab.Require("the event is raised below the limit", srq.LimitReached()).To(BeTrue())
		})

		It("shows the armed limit in a query", harness.ByDriver, func() {
			lab.Require("the limit queried", srq.Query().GetLimit()).To(BeEquivalentTo(5))
		})

		It("counts the receives that all its QPs take", harness.ByDevice, func() {
			connected, datagram := srq.Connect(rc), srq.Connect(ud)
			connected.Delivers(posted[:2]...)
			datagram.Delivers(posted[2:4]...)
			lab.Require("the event is raised below the limit", srq.LimitReached()).To(BeTrue())
		})

		It("goes by the limit that was set last", harness.ByDevice, func() {
			srq.Arm(2)
			link := srq.Connect(rc)
			link.Delivers(posted[:6]...)
			lab.Require("events at the limit", srq.Events()).To(BeEmpty())
			link.Delivers(posted[6])
			lab.Require("the event is raised below the limit", srq.LimitReached()).To(BeTrue())
		})

		It("counts receives that were posted after arming", harness.ByDevice, func() {
			posted = append(posted, srq.Post(2)...)
			link := srq.Connect(rc)
			link.Delivers(posted[:5]...)
			lab.Require("events at the limit", srq.Events()).To(BeEmpty())
			link.Delivers(posted[5])
			lab.Require("the event is raised below the limit", srq.LimitReached()).To(BeTrue())
		})

		It("raises the event by the next message if it is armed above what is posted", harness.ByDevice, func() {
			traffic.OnlyIfStated(lab, lab.Profile().GetSrqLimitFiresFromBelow())
			srq.Arm(12)
			srq.Connect(rc).Delivers(posted[0])
			lab.Vendor("the event is raised for a limit that was never reached from above", srq.LimitReached()).
				To(BeTrue())
		})

		It("stays armed through a modify that does not set the limit", harness.ByDriver, harness.Needs(
			wire.FeatureSRQResize), func() {
			srq.Resize(2 * traffic.Depth)
			lab.Require("the limit queried", srq.Query().GetLimit()).To(BeEquivalentTo(5))
			srq.Connect(rc).Delivers(posted[:4]...)
			lab.Require("the event is raised below the limit", srq.LimitReached()).To(BeTrue())
		})

		It("raises the event for that SRQ alone", harness.ByDevice, func() {
			other := srq.NewSRQ()
			other.Post(8)
			other.Arm(5)
			srq.Connect(rc).Delivers(posted[:4]...)
			lab.Require("the event is raised below the limit", srq.LimitReached()).To(BeTrue())
			lab.Require("events of the other SRQ", other.Events()).To(BeEmpty())
			lab.Require("the limit of the other SRQ", other.Query().GetLimit()).To(BeEquivalentTo(5))
		})
	},
}

var limitFiresOnce = harness.Rule{
	ID:        "SRQ-8",
	Statement: "After the limit event, a query shows limit 0, and no more are raised until the limit is set again.",
	Source:    "ibv_query_srq(3)",
	LendsSRQs: true,
	Specs: func(lab *harness.Lab) {
		var srq *traffic.SRQ
		var link *traffic.Link
		var left []*wire.RecvRequest
		BeforeEach(func() {
			srq = traffic.Open(lab).NewSRQ()
			link = srq.Connect(rc)
			posted := srq.Post(6)
			srq.Arm(5)
			link.Delivers(posted[:2]...)
			lab.Require("the event is raised below the limit", srq.LimitReached()).To(BeTrue())
			left = posted[2:]
		})

		It("shows limit 0 in a query", harness.ByDevice, func() {
			lab.Require("the limit after the event", srq.Query().GetLimit()).To(BeZero())
		})

		It("stays silent as the rest is taken", harness.ByDevice, func() {
			link.Delivers(left...)
			lab.Require("events without arming again", srq.Events()).To(BeEmpty())
		})

		It("is not armed again by a refill", harness.ByDevice, func() {
			link.Delivers(append(left, srq.Post(6)...)...)
			lab.Require("events without arming again", srq.Events()).To(BeEmpty())
		})

		It("raises one more event when it is armed again", harness.ByDevice, func() {
			srq.Arm(3)
			link.Delivers(left...)
			lab.Require("the event is raised after arming again", srq.LimitReached()).To(BeTrue())
			lab.Require("events without arming again", srq.Events()).To(BeEmpty())
		})
	},
}
