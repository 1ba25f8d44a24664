package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "DCA-18",
	Statement: "A move to RESET or ERR, or a destroy, frees the pages at once, with or without an RQ. A post in ERR " +
		"attaches, is flushed and frees them again. After an asynchronous error they must be free by the time that " +
		"the QP is destroyed.",
	Source:        "implementation: hns_roce_modify_dca, hns_roce_disable_dca",
	LendsDCAPools: true,
}, func(lab *harness.Lab) {
	ends := []TableEntry{
		Entry("RESET", func(qp traffic.QP) { qp.MoveTo(wire.QpState_RESET) }),
		Entry("ERR", func(qp traffic.QP) { qp.MoveTo(wire.QpState_ERR) }),
		Entry("its destroy", func(qp traffic.QP) { qp.Destroys(qp.Handle) }),
	}
	// isFree requires that a pool for one buffer has room for one.
	isFree := func(p pool) {
		heir := p.loop()
		write := heir.Write()
		p.Accepted("a post that needs the pages", tryPost(heir, write))
		p.balances(heir.Sender)
		heir.Transferred(write)
	}

	DescribeTable("frees a QP with stalled sends at", harness.ByDriver, func(end func(traffic.QP)) {
		p := holding(lab, 1)
		link := p.link()
		link.SendN(4)
		end(link.Sender)
		isFree(p)
	}, ends)

	DescribeTable("frees a QP with posted receives at", harness.ByDriver, func(end func(traffic.QP)) {
		p := holding(lab, 1)
		qp := p.loop(short, withRQ).Sender
		qp.Post(4)
		end(qp)
		isFree(p)
	}, ends)

	DescribeTable("does not take the pages from their next owner when a release was pending at",
		harness.ByDriver, func(end func(traffic.QP)) {
			p := holding(lab, 1)
			gone, heir, rival := p.loop(), p.link(), p.loop()
			gone.Works()
			end(gone.Sender)
			stalled := heir.SendN(6)
			p.outlast(1)
			p.balances(heir.Sender)
			findsPoolFull(rival, rival.Write())
			heir.Feeds(stalled)
		}, ends)

	It("flushes every request before the pages go", harness.ByDriver, func() {
		p := open(lab)
		link := p.link()
		stalled := link.SendN(8)
		link.Sender.MoveTo(wire.QpState_ERR)
		link.EndsWith(wire.Status_WR_FLUSH_ERR, stalled...)
		lab.Vendor("the buffer in ERR", p.buffer(link.Sender)).To(Equal(detached))
	})

	It("flushes what is posted in ERR, and frees the pages again", harness.ByDriver, func() {
		p := holding(lab, 1)
		link := p.loop(short, withRQ)
		link.Sender.MoveTo(wire.QpState_ERR)
		for range 2 {
			writes := link.Send(link.Writes(2)...)
			lab.Vendor("the buffer after a send in ERR", p.buffer(link.Sender)).To(Equal(detached))
			link.EndsWith(wire.Status_WR_FLUSH_ERR, writes...)
		}
		posted := link.Sender.Post(2)
		lab.Vendor("the buffer after a receive in ERR", p.buffer(link.Sender)).To(Equal(detached))
		lab.Require("the receives flushed, by position", traffic.Positions(link.Sender.Completions(2), posted)).
			To(Equal([]int{0, 1}))
		isFree(p)
	})

	DescribeTable("starts afresh after RESET, on", harness.ByDriver, func(primeQPs *uint32) {
		p := openWith(lab, &wire.DcaPool{PrimeQps: primeQPs})
		link := p.link()
		for range 3 {
			link.Feeds(link.SendN(5))
			link.SendN(3)
			p.restart(link)
			lab.Vendor("the buffer after RESET", p.buffer(link.Sender)).To(Equal(detached))
		}
	},
		Entry("a prime QP", new(uint32(1))), Entry("any other QP", nil),
	)

	It("has the pages back once a QP that failed by itself is destroyed", harness.ByDriver, func() {
		p := holding(lab, 1)
		link := p.link()
		link.SendN(2)
		offender := link.Reversed()
		write := offender.Write()
		write.Remote.KeyFlip = 0x5a5a5a
		offender.Send(write)
		link.Sender.Raises("the access error is raised", wire.EventType_QP_ACCESS_ERR)
		// The driver moves the QP to ERR from a worker, which this lets go first.
		p.Sleep(lab.Quiet())
		p.Destroys(link.Sender.Handle)
		heir := p.loop()
		write = heir.Write()
		cause := tryPost(heir, write).Cause()
		if lab.Require("the error of a post that needs a failed QP's pages", cause).To(Equal(wire.Errno_OK)) {
			p.balances(heir.Sender)
			heir.Transferred(write)
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "DCA-24",
	Statement: "Closing the context, or the end of its process, unpins every chunk, with live QPs too.",
	Source:    "implementation: cleanup_dca_context",
}, func(lab *harness.Lab) {
	// busyPool has chunks of one unit and of several, which are in use, ageing and free.
	busyPool := func(process *harness.Process) pool {
		p := openIn(lab, process, settings(pages(lab, 1), unset, unset))
		links := append(p.loops(5), p.loop(short))
		writes := hold(links...)
		finish(links[:2], writes)
		reset(links[2:4]...)
		p.Pinned()
		return p
	}

	It("unpins the free chunks at a close", harness.ByDriver, func() {
		before := lab.Process().Pinned()
		p := openSized(lab, pages(lab, 4), unset, unset)
		links := p.loops(3)
		work(links...)
		for _, link := range links {
			p.Destroys(link.Sender.Handle, link.Sender.CQ)
		}
		p.Destroys(p.bystander.Handle, p.bystander.CQ, p.Buffer(1).GetMr(), p.PD, p.Context)
		lab.Require("bytes still pinned", p.Pinned()-before).To(BeZero())
	})

	It("unpins everything at a close with live QPs, and leaves another context's pool alone", harness.ByDriver, func() {
		neighbour := open(lab).loop()
		// The close strands objects in the library, so it gets a process that is then killed.
		process := lab.Helper("closer")
		other := openIn(lab, process, &wire.DcaPool{})
		link := other.link()
		stalled, before := link.SendN(4), process.Pinned()
		p := busyPool(process)
		p.Destroys(p.Context)
		lab.Require("bytes still pinned", process.Pinned()-before).To(BeZero())
		p.outlast(1)
		link.Feeds(stalled)
		process.Kill()()
		neighbour.Works()
	})

	It("unpins everything when the process is killed", harness.ByDriver, func() {
		survivor := open(lab)
		lab.Quietly(func() {
			before, process := lab.PinnedPages(), lab.Helper("closer")
			busyPool(process)
			lab.Require("pages pinned by the process", lab.PinnedPages()-before).To(BeNumerically(">", 0))
			process.Kill()()
			survivor.outlast(1)
			lab.Require("pages still pinned", lab.PinnedPages()-before).To(BeNumerically("<=", 0))
		})
	})
})
