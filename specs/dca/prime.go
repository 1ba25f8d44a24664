package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var primeQPs = harness.Rule{
	ID: "DCA-6",
	Statement: "The first dca_prime_qps QPs share their state through memory, and later ones are much slower. Unset " +
		"means none, 0 means the device's limit, " +
		"and other values are rounded up to 16384 for each page. Slots are handed out at RTR. A QP without one, or " +
		"that attached in INIT, calls the driver at each post.",
	Source: "hnsdv_open_device(3); the details are implementation: get_udca_max_qps, init_udca_status",
	Specs: func(lab *harness.Lab) {
		withSlots := func(qps uint32) pool { return open(lab, &wire.DcaPool{PrimeQps: &qps}) }
		// laterCalls counts the system calls of a post to a QP that is attached.
		laterCalls := func(link *traffic.Link) uint32 {
			GinkgoHelper()
			first, second := link.Write(), link.Write()
			lab.Require("calls in the first post",
				link.Must(link.Sender.Handle, traffic.Chain(first)).Result().GetIoctls()).To(BeNumerically(">", 0))
			calls := link.Must(link.Sender.Handle, traffic.Chain(second)).Result().GetIoctls()
			link.Transferred(first, second)
			return calls
		}

		It("posts without the driver on a prime QP, also after it has detached once", harness.ByDriver, func() {
			p := withSlots(1)
			link := p.loop()
			for range 2 {
				lab.Require("calls in a later post", laterCalls(link)).To(BeZero())
				p.released(link)
			}
		})

		It("calls the driver at each post when no prime QPs were asked for", harness.ByDriver, func() {
			lab.Vendor("calls in a later post", laterCalls(open(lab, &wire.DcaPool{}).loop())).To(BeNumerically(">", 0))
		})

		DescribeTable("has slots for many QPs when it was asked for", harness.ByDriver, func(qps uint32) {
			for _, link := range withSlots(qps).loops(20) {
				lab.Vendor("calls in a later post", laterCalls(link)).To(BeZero())
			}
		},
			Entry("0, which is the device's limit", uint32(0)),
			Entry("1, which is rounded up", uint32(1)),
		)

		It("calls the driver at each post on a QP that attached in INIT", harness.ByDriver, func() {
			p := withSlots(1)
			qp := p.NewQP(withRQ(p.request()))
			steps := lab.Path(rc).Connect(qp.Handle, qp.Handle)
			p.MustAll(steps[0])
			qp.Post(1)
			p.MustAll(steps[1:]...)
			lab.Vendor("calls in a later post", laterCalls(&traffic.Link{Host: p.Host, Sender: qp, Receiver: qp,
				Transport: rc})).To(BeNumerically(">", 0))
		})

		It("gets its slots back from QPs that are reset or destroyed", harness.ByDriver, func() {
			slots := lab.Device().GetMaxQp()
			if slots > 1<<13 {
				lab.Skip("the device has too many QPs to go through them all")
			}
			p := withSlots(0)
			create, qp := p.request(), p.NewHandle()
			toRTR := lab.Path(rc).Connect(qp, qp)[:2]
			for range slots {
				p.Must(qp, create)
				p.MustAll(toRTR...)
				p.Must(qp, &wire.ModifyQp{State: wire.QpState_RESET})
				p.MustAll(toRTR...)
				p.Must(qp, &wire.Destroy{})
			}
			lab.Require("calls in a later post", laterCalls(p.loop())).To(BeZero())
		})
	},
}
