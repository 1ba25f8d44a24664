package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var lazyAttach = harness.Rule{
	ID:        "DCA-7",
	Statement: "Creating and connecting a DCA QP allocates no buffer. The first send or receive that is posted does.",
	Source:    "hns_dca(7)",
	Specs: func(lab *harness.Lab) {
		var p pool
		BeforeEach(func() { p = open(lab, &wire.DcaPool{}) })

		It("pins less for many connected QPs than for one ordinary QP", harness.ByDriver, func() {
			cq := p.NewCQ(0)
			control := p.requestOn(cq)
			control.Dca = false
			grown := p.watch()
			p.NewQP(control).Loop()
			forOne := grown()

			grown = p.watch()
			var qps []traffic.QP
			for range 50 {
				qps = append(qps, p.NewQP(p.requestOn(cq)).Loop().Sender,
					p.NewQP(withRQ(p.requestOn(cq))).Loop().Sender)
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
			receiver, sender, path := p.NewQP(withRQ(p.request())), p.bystander, lab.Path(rc)
			steps := path.Connect(receiver.Handle, sender.Handle)
			p.MustAll(steps[0])
			posted := receiver.Post(2)
			lab.Require("the buffer after a receive", p.buffer(receiver)).To(Equal(attached))
			p.MustAll(append(steps[1:], path.Connect(sender.Handle, receiver.Handle)...)...)
			(&traffic.Link{Host: p.Host, Sender: sender, Receiver: receiver, Transport: rc}).Delivers(posted...)
		})

		It("takes one buffer however often it posts", harness.ByDriver, func() {
			link := p.loop()
			writes := hold(link, link, link, link, link, link)
			p.balances(link.Sender)
			link.Transferred(writes...)
		})

		It("needs no buffer to be written to, read or queried", harness.ByDriver, func() {
			link := p.LinkTo(p.NewQP(p.request()), lab.Path(rc))
			link.Transferred(link.Send(link.Write(), link.Request(wire.Opcode_RDMA_READ, traffic.Payload))...)
			link.Receiver.State()
			lab.Require("the responder's buffer", p.buffer(link.Receiver)).To(Equal(detached))
		})
	},
}

var checkOrder = harness.Rule{
	ID: "DCA-8",
	Statement: "The QP's state is checked first, so a post in a wrong state attaches nothing. " +
		"The requests are checked last, so a malformed one does attach, and no timer releases that buffer.",
	Source: "implementation: check_qp_send, check_qp_recv",
	Specs: func(lab *harness.Lab) {
		var p pool
		BeforeEach(func() { p = open(lab, &wire.DcaPool{}) })

		It("attaches nothing for a send in RESET, INIT or RTR", harness.ByDriver, func() {
			qp := p.NewQP(p.request())
			link, grown := &traffic.Link{Host: p.Host, Sender: qp, Receiver: qp, Transport: rc}, p.watch()
			for _, step := range lab.Path(rc).Connect(qp.Handle, qp.Handle) {
				p.RefusedWith(wire.Errno_EINVAL, "a send before RTS", tryPost(link, link.Write()))
				lab.Vendor("the QP's buffer", p.buffer(qp)).To(Equal(detached))
				p.MustAll(step)
			}
			lab.Vendor("bytes pinned", grown()).To(BeZero())
			link.Works()
		})

		It("attaches nothing for a receive in RESET", harness.ByDriver, func() {
			qp := p.NewQP(withRQ(p.request()))
			p.RefusedWith(wire.Errno_EINVAL, "a receive in RESET",
				p.Try(qp.Handle, &wire.PostRecv{Requests: p.Receives(1)}))
			lab.Vendor("the QP's buffer", p.buffer(qp)).To(Equal(detached))
		})

		It("attaches for a malformed send, and keeps the buffer until a good one is polled", harness.ByDriver, func() {
			link := p.loop()
			p.RefusedWith(wire.Errno_EINVAL, "a send with too many entries",
				tryPost(link, link.Write().Split(link.Sender.Granted().GetMaxSendSge()+1)))
			p.outlast(1)
			lab.Vendor("the buffer after a malformed send", p.buffer(link.Sender)).To(Equal(attached))
			link.Works()
			p.released(link)
		})
	},
}
