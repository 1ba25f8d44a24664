package srq

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// passedLimit requires the limit event.
func passedLimit(srq *traffic.SRQ) { srq.Raises("the event is raised below the limit", limitReached) }

// showsLimit requires that a query gives this limit.
func showsLimit(srq *traffic.SRQ, check string, limit uint32) {
	srq.Lab.Require(check, srq.Query().GetLimit()).To(Equal(limit))
}

var _ = rules.Add(harness.Rule{
	ID: "SRQ-7",
	Statement: "Setting the limit arms SRQ_LIMIT_REACHED, which is raised when the posted receives fall below the " +
		"limit, and not when they reach it.",
	Source:    "ibv_modify_srq(3)",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)
	var posted []*wire.RecvRequest
	BeforeEach(func() {
		posted = srq.Post(8)
		srq.Arm(5)
	})

	// reachedAfter requires that so many messages bring the SRQ to its limit, and one more below it.
	reachedAfter := func(messages int, transport wire.QpType) {
		link := srq.Connect(transport)
		link.Delivers(posted[:messages]...)
		srq.RaisesNothing("events at the limit")
		link.Delivers(posted[messages])
		passedLimit(srq)
	}

	traffic.OverEach("raises the event below the limit, and not at it", harness.ByDevice, func(kind wire.QpType) {
		reachedAfter(3, kind)
	})

	It("shows the armed limit in a query", harness.ByDriver, func() { showsLimit(srq, "the limit queried", 5) })

	It("counts the receives that all its QPs take", harness.ByDevice, func() {
		connected, datagram := srq.Connect(rc), srq.Connect(ud)
		connected.Delivers(posted[:2]...)
		datagram.Delivers(posted[2:4]...)
		passedLimit(srq)
	})

	It("goes by the limit that was set last", harness.ByDevice, func() {
		srq.Arm(2)
		reachedAfter(6, rc)
	})

	It("counts receives that were posted after arming", harness.ByDevice, func() {
		posted = append(posted, srq.Post(2)...)
		reachedAfter(5, rc)
	})

	It("raises the event by the next message if it is armed above what is posted", harness.ByDevice, func() {
		traffic.OnlyIfStated(lab, lab.Profile().GetSrqLimitFiresFromBelow())
		srq.Arm(12)
		srq.Connect(rc).Delivers(posted[0])
		raised := srq.AwaitEvent(srq.Handle, limitReached)
		lab.Vendor("the event is raised for a limit that was never reached from above", raised).To(BeTrue())
	})

	It("stays armed through a modify that does not set the limit", harness.ByDriver, resizable, func() {
		srq.Resize(2 * traffic.Depth)
		showsLimit(srq, "the limit queried", 5)
		srq.Connect(rc).Delivers(posted[:4]...)
		passedLimit(srq)
	})

	It("raises the event for that SRQ alone", harness.ByDevice, func() {
		other := srq.NewSRQ()
		other.Post(8)
		other.Arm(5)
		srq.Connect(rc).Delivers(posted[:4]...)
		passedLimit(srq)
		other.RaisesNothing("events of the other SRQ")
		showsLimit(other, "the limit of the other SRQ", 5)
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-8",
	Statement: "After the limit event, a query shows limit 0, and no more are raised until the limit is set again.",
	Source:    "ibv_query_srq(3)",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)
	var link *traffic.Link
	var left []*wire.RecvRequest
	BeforeEach(func() {
		link = srq.Connect(rc)
		posted := srq.Post(6)
		srq.Arm(5)
		link.Delivers(posted[:2]...)
		passedLimit(srq)
		left = posted[2:]
	})

	It("shows limit 0 in a query", harness.ByDevice, func() { showsLimit(srq, "the limit after the event", 0) })

	It("stays silent as the rest is taken", harness.ByDevice, func() {
		link.Delivers(left...)
		srq.RaisesNothing("events without arming again")
	})

	It("is not armed again by a refill", harness.ByDevice, func() {
		link.Delivers(append(left, srq.Post(6)...)...)
		srq.RaisesNothing("events without arming again")
	})

	It("raises one more event when it is armed again", harness.ByDevice, func() {
		srq.Arm(3)
		link.Delivers(left...)
		srq.Raises("the event is raised after arming again", limitReached)
		srq.RaisesNothing("events without arming again")
	})
})
