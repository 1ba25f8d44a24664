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
	Statement: "The first dca_prime_qps QPs share their state through memory, and later ones are much slower. Unset means none, 0 means the device's limit, " +
		"and other values are rounded up to 16384 for each page. Slots are handed out at RTR. A QP without one, or that attached in INIT, calls the driver at each post.",
	Source: "hnsdv_open_device(3); the details are implementation: get_udca_max_qps, init_udca_status",
	Specs: func(lab *harness.Lab) {
		withSlots := func(qps uint32) pool { return open(lab, &wire.DcaPool{PrimeQps: &qps}) }
		// laterCalls counts the system calls of a post to a QP that is attached.
		laterCalls := func(link *traffic.Link) uint32 {
			GinkgoHelper()
			first, second := link.Write(), link.Write()
			lab.Require("calls in the first post", link.Must(link.Sender.Handle, traffic.Chain(first)).Result().GetIoctls()).To(BeNumerically(">", 0))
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
			lab.Vendor("calls in a later post", laterCalls(&traffic.Link{Host: p.Host, Sender: qp, Receiver: qp, Transport: rc})).To(BeNumerically(">", 0))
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
				qps = append(qps, p.NewQP(p.requestOn(cq)).Loop().Sender, p.NewQP(withRQ(p.requestOn(cq))).Loop().Sender)
			}
			lab.Require("bytes pinned by 100 DCA QPs", grown()).To(BeNumerically("<", forOne))
			lab.Require("their buffers", distinct(p.buffers(qps...))).To(only(detached))
		})

		It("attaches at the first send, and that QP alone", harness.ByDriver, func() {
			busy, idle := p.loop(), p.loop()
			grown := p.watch()
			write := hold(busy)
			lab.Require("the buffers", p.buffers(busy.Sender, idle.Sender)).To(Equal([]wire.DcaQp_Buffer{attached, detached}))
			lab.Require("bytes pinned by the post", grown()).To(BeNumerically(">=", p.query(busy.Sender).GetQps()[0].GetBytes()))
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
			p.RefusedWith(wire.Errno_EINVAL, "a receive in RESET", p.Try(qp.Handle, &wire.PostRecv{Requests: p.Receives(1)}))
			lab.Vendor("the QP's buffer", p.buffer(qp)).To(Equal(detached))
		})

		It("attaches for a malformed send, and keeps the buffer until a good one is polled", harness.ByDriver, func() {
			link := p.loop()
			p.RefusedWith(wire.Errno_EINVAL, "a send with too many entries", tryPost(link, link.Write().Split(link.Sender.Granted().GetMaxSendSge()+1)))
			p.outlast(1)
			lab.Vendor("the buffer after a malformed send", p.buffer(link.Sender)).To(Equal(attached))
			link.Works()
			p.released(link)
		})
	},
}

var wholeBuffers = harness.Rule{
	ID:            "DCA-9",
	Statement:     "An attach takes all of B or nothing, in pages that may span chunks. No page has two owners.",
	Source:        "implementation: alloc_buf_from_dca_mem",
	LendsDCAPools: true,
	Specs: func(lab *harness.Lab) {
		// coexist fills every send queue while none can drain, so that a page with two
		// owners holds the wrong requests for one of them.
		coexist := func(links ...*traffic.Link) {
			GinkgoHelper()
			stalled := make([][]traffic.Message, len(links))
			for i, link := range links {
				stalled[i] = link.Send(link.Messages(int(link.Sender.Granted().GetMaxSendWr()))...)
			}
			for i, link := range links {
				link.Feeds(stalled[i])
			}
		}

		It("keeps the full send queues of several QPs apart", harness.ByDriver, func() {
			p := open(lab, &wire.DcaPool{})
			coexist(p.link(short(p.request())), p.link(p.request()), p.link(short(withRQ(p.request()))), p.link(short(p.request())))
		})

		It("keeps the receive queues of several QPs apart", harness.ByDriver, func() {
			p := open(lab, &wire.DcaPool{})
			links, posted := make([]*traffic.Link, 6), make([][]*wire.RecvRequest, 6)
			for i := range links {
				links[i] = p.LinkTo(p.NewQP(short(withRQ(p.request()))), lab.Path(rc))
				posted[i] = links[i].Receiver.Post(8)
			}
			for i, link := range links {
				link.Delivers(posted[i]...)
			}
		})

		It("builds a buffer from the end of one chunk and the start of the next", harness.ByDriver, func() {
			b := bufferBytes(lab)
			p := open(lab, settings(3*b/2, 6*b, unset))
			links := []*traffic.Link{p.link(p.request()), p.link(p.request()), p.link(p.request())}
			grown := p.watch()
			writes := hold(links...)
			lab.Vendor("the pool's size", grown()).To(Equal(3 * b))
			p.balances(senders(links...)...)
			finish(links, writes)
			coexist(links...)
		})

		It("builds a buffer from the holes that smaller ones left", harness.ByDriver, func() {
			p := holding(lab, 2)
			var kept, freed []*traffic.Link
			for range 4 {
				pair := []*traffic.Link{p.NewQP(short(p.request())).Loop(), p.link(short(p.request()))}
				hold(pair[0])
				pair[1].Works()
				freed, kept = append(freed, pair[0]), append(kept, pair[1])
			}
			writes := hold(kept...)
			reset(freed...)
			large := p.link(p.request())
			links := append(kept, large)
			writes = append(writes, hold(large)...)
			p.balances(senders(links...)...)
			finish(links, writes)
			coexist(links...)
		})

		It("takes nothing when only part of a buffer is free", harness.ByDriver, func() {
			p := holding(lab, 1)
			holder, large, small := p.loop(), p.loop(), p.NewQP(short(p.request())).Loop()
			hold(holder)
			p.Refused("a post with too few pages free", tryPost(large, large.Write()))
			lab.Require("the refused QP's buffer", p.buffer(large.Sender)).To(Equal(detached))
			p.balances(holder.Sender, large.Sender)
			small.Works()
		})

		It("loses and doubles no page while QPs come and go on another thread", harness.ByDriver, func() {
			p := open(lab, settings(pages(lab, 3), unset, unset))
			links := []*traffic.Link{p.link(short(p.request())), p.link(short(p.request())), p.link(short(p.request()))}
			stop := p.churn()
			for range 3 {
				coexist(links...)
				for _, link := range links {
					link.Reconnect(lab.Path(rc))
				}
			}
			stop()
			hold(links...)
			p.balances(senders(links...)...)
		})
	},
}

// churn takes QPs through attach and each way of release on another thread, until stop is called.
func (p pool) churn() (stop func()) {
	var round []*wire.Op
	qp, cq := p.NewHandle(), p.NewCQ(0)
	unsignalled := &wire.PostSend{Requests: []*wire.SendRequest{{Opcode: wire.Opcode_SEND}}}
	for i, create := range []*wire.CreateQp{p.requestOn(cq), withRQ(p.requestOn(cq)), short(p.requestOn(cq))} {
		// The bystander stays in RESET, and so answers nothing.
		round = append(append(round, wire.On(qp, create)), p.Lab.Path(rc).Connect(qp, p.bystander.Handle)...)
		round = append(round, wire.On(qp, unsignalled))
		if i > 0 {
			round = append(round, wire.On(qp, &wire.ModifyQp{State: []wire.QpState{1: wire.QpState_RESET, 2: wire.QpState_ERR}[i]}))
		}
		round = append(round, wire.On(qp, &wire.Destroy{}))
	}
	task := p.Create(&wire.Start{Ops: wire.StopOnFailure(round...), Repeat: true})
	return func() {
		GinkgoHelper()
		outcome := p.Must(task, &wire.Await{Stop: true, TimeoutNs: int64(4 * p.Lab.Patience())}).Result().GetTask()
		p.Lab.Require("the calls on another thread return", outcome.GetDone()).To(BeTrue())
		p.Accepted("the last call on another thread", outcome.GetResults()[len(outcome.GetResults())-1])
	}
}
