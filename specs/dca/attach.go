package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID:        "DCA-7",
	Statement: "Creating and connecting a DCA QP allocates no buffer. The first send or receive that is posted does.",
	Source:    "hns_dca(7)",
}, func(lab *harness.Lab) {
	p := traffic.Fresh(lab, open)

	It("pins less for many connected QPs than for one ordinary QP", harness.ByDriver, func() {
		cq := p.NewCQ(0)
		grown := p.watch()
		p.NewQP(p.requestOn(cq, optOut)).Loop()
		forOne := grown()

		grown = p.watch()
		var qps []traffic.QP
		for range 50 {
			qps = append(qps, p.NewQP(p.requestOn(cq)).Loop().Sender, p.NewQP(p.requestOn(cq, withRQ)).Loop().Sender)
		}
		lab.Require("bytes pinned by 100 DCA QPs", grown()).To(BeNumerically("<", forOne))
		lab.Require("their buffers", distinct(p.buffers(qps...))).To(only(detached))
	})

	It("attaches at the first send, and that QP alone", harness.ByDriver, func() {
		busy, idle := p.loop(), p.loop()
		grown := p.watch()
		write := hold(busy)
		lab.Require("the buffers", p.buffers(busy.Sender, idle.Sender)).
			To(Equal([]wire.DcaQp_Buffer{attached, detached}))
		lab.Require("bytes pinned by the post", grown()).
			To(BeNumerically(">=", p.query(busy.Sender).GetQps()[0].GetBytes()))
		busy.Transferred(write...)
	})

	It("attaches at the first receive, which may come in INIT", harness.ByDriver, func() {
		receiver, sender, path := p.qp(withRQ), p.bystander, lab.Path(rc)
		steps := path.Connect(receiver.Handle, sender.Handle)
		p.MustAll(steps[0])
		posted := receiver.Post(2)
		lab.Require("the buffer after a receive", p.buffer(receiver)).To(Equal(attached))
		p.MustAll(append(steps[1:], path.Connect(sender.Handle, receiver.Handle)...)...)
		sender.To(receiver).Delivers(posted...)
	})

	It("takes one buffer however often it posts", harness.ByDriver, func() {
		link := p.loop()
		writes := hold(link, link, link, link, link, link)
		p.balances(link.Sender)
		link.Transferred(writes...)
	})

	It("needs no buffer to be written to, read or queried", harness.ByDriver, func() {
		link := p.receiving()
		link.Transfers(link.Write(), link.Request(wire.Opcode_RDMA_READ, traffic.Payload))
		link.Receiver.State()
		lab.Require("the responder's buffer", p.buffer(link.Receiver)).To(Equal(detached))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-8",
	Statement: "The QP's state is checked first, so a post in a wrong state attaches nothing. The requests are " +
		"checked last, so a malformed one does attach, and no timer releases that buffer.",
	Source: "implementation: check_qp_send, check_qp_recv",
}, func(lab *harness.Lab) {
	p := traffic.Fresh(lab, open)

	It("attaches nothing for a send in RESET, INIT or RTR", harness.ByDriver, func() {
		qp := p.qp()
		link, grown := qp.To(qp), p.watch()
		for _, step := range lab.Path(rc).Connect(qp.Handle, qp.Handle) {
			p.RefusedWith(wire.Errno_EINVAL.Enum(), "a send before RTS", tryPost(link, link.Write()))
			lab.Vendor("the QP's buffer", p.buffer(qp)).To(Equal(detached))
			p.MustAll(step)
		}
		lab.Vendor("bytes pinned", grown()).To(BeZero())
		link.Works()
	})

	It("attaches nothing for a receive in RESET", harness.ByDriver, func() {
		qp := p.qp(withRQ)
		p.RefusedWith(wire.Errno_EINVAL.Enum(), "a receive in RESET", qp.TryPost(p.Receives(1)...))
		lab.Vendor("the QP's buffer", p.buffer(qp)).To(Equal(detached))
	})

	It("attaches for a malformed send, and keeps the buffer until a good one is polled", harness.ByDriver, func() {
		link := p.loop()
		p.RefusedWith(wire.Errno_EINVAL.Enum(), "a send with too many entries",
			tryPost(link, link.Write().Split(link.Sender.Granted().GetMaxSendSge()+1)))
		p.outlast(1)
		lab.Vendor("the buffer after a malformed send", p.buffer(link.Sender)).To(Equal(attached))
		link.Works()
		p.released(link)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-6",
	Statement: "The first dca_prime_qps QPs share their state through memory, and later ones are much slower. Unset " +
		"means none, 0 means the device's limit, and other values are rounded up to 16384 for each page. Slots are " +
		"handed out at RTR. A QP without one, or that attached in INIT, calls the driver at each post.",
	Source: "hnsdv_open_device(3); the details are implementation: get_udca_max_qps, init_udca_status",
}, func(lab *harness.Lab) {
	withSlots := func(qps uint32) pool { return openWith(lab, &wire.DcaPool{PrimeQps: &qps}) }
	// laterCalls counts the system calls of a post to a QP that is attached.
	laterCalls := func(link *traffic.Link) uint32 {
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
		lab.Vendor("calls in a later post", laterCalls(open(lab).loop())).To(BeNumerically(">", 0))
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
		qp := p.qp(withRQ)
		steps := lab.Path(rc).Connect(qp.Handle, qp.Handle)
		p.MustAll(steps[0])
		qp.Post(1)
		p.MustAll(steps[1:]...)
		lab.Vendor("calls in a later post", laterCalls(qp.To(qp))).To(BeNumerically(">", 0))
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
})
