package dca

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "DCA-13",
	Statement: "A buffer returns to the pool once the device needs none of its requests, after a poll or a modify. " +
		"No deadline is given.",
	Source: "hns_dca(7). DCA-14 to 18 narrow it, so these specs use QPs without an RQ",
}, func(lab *harness.Lab) {
	It("gives the buffer back each time that its work is done", harness.ByDriver, func() {
		p := open(lab)
		link := p.loop()
		for range 3 {
			link.Transfers(link.Writes(2)...)
			p.released(link)
		}
	})

	It("lets another QP have the pages", harness.ByDriver, func() {
		p := holding(lab, 1)
		first, second := p.loop(), p.loop()
		first.Works()
		p.released(first)
		p.carries(second, first.Sender)
	})

	It("gives it back after a request of any kind", harness.ByDriver, func() {
		p := open(lab)
		opcodes := []wire.Opcode{wire.Opcode_SEND, wire.Opcode_RDMA_WRITE_WITH_IMM, wire.Opcode_RDMA_READ}
		p.released(lists.Map(opcodes, func(opcode wire.Opcode) *traffic.Link {
			link := p.link()
			link.Exchanges(link.Request(opcode, 3*lab.Device().GetMtu()))
			return link
		})...)
	})

	It("gives it back when the work ends just where the ring wraps, or beyond", harness.ByDriver, func() {
		p := open(lab)
		exact, beyond := p.loop(short), p.loop(short)
		advance(exact, depth(exact))
		advance(beyond, depth(exact)+3)
		p.released(exact, beyond)
	})

	It("keeps it for as long as the device has a request to read", harness.ByDriver, func() {
		p := open(lab)
		link := p.link()
		messages := link.SendN(6)
		link.Feeds(messages[:1])
		p.outlast(2)
		lab.Require("the buffer of a QP with sends outstanding", p.buffer(link.Sender)).To(Equal(attached))
		link.Feeds(messages[1:])
		p.released(link)
	})
})

// advance moves the send queue on by so many writes.
func advance(link *traffic.Link, requests int) {
	for chunk := range slices.Chunk(link.Writes(requests), traffic.QueueDepth) {
		link.Transfers(chunk...)
	}
}

var _ = rules.Add(harness.Rule{
	ID: "DCA-14",
	Statement: "Only a QP without an RQ detaches when it is idle: one on an SRQ, or with a max_recv_wr of 0. A QP " +
		"with an RQ of its own keeps its buffer.",
	Source: "implementation: hns_roce_enable_dca",
}, func(lab *harness.Lab) {
	p := traffic.Fresh(lab, open)

	It("detaches a QP that has no receives at all", harness.ByDriver, func() {
		link := p.loop()
		link.Works()
		p.released(link)
	})

	It("detaches a QP on an SRQ, whatever RQ it asked for, and it goes on receiving",
		harness.ByDriver, traffic.NeedsSRQ, func() {
			link := p.link(withRQ, on(p.NewSRQ()))
			posted := link.Sender.Inbox.Post(2)
			link.Works()
			p.released(link)
			link.Reversed().Delivers(posted...)
		})

	It("leaves an idle QP with an empty RQ attached", harness.ByDriver, func() {
		link := p.link(withRQ)
		link.Reversed().DeliversN(1)
		link.Works()
		p.outlast(1)
		lab.Vendor("the QP's buffer", p.buffer(link.Sender)).To(Equal(attached))
	})

	It("keeps posted receives through a long idleness", harness.ByDriver, func() {
		link := p.link(withRQ)
		posted := link.Sender.Post(4)
		link.Works()
		p.outlast(1)
		// These would take the pages, had they been freed.
		hold(p.loops(2)...)
		link.Reversed().Delivers(posted...)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-15",
	Statement: "Release is asked for when polling a completion of the QP leaves its SQ empty. Unpolled completions, " +
		"and unsignalled requests at the end, keep it attached.",
	Source: "implementation: dca_detach_qp_buf",
}, func(lab *harness.Lab) {
	p := traffic.Fresh(lab, open)
	var link *traffic.Link
	BeforeEach(func() { link = p.loop() })
	staysAttached := func() {
		p.outlast(1)
		lab.Vendor("the QP's buffer", p.buffer(link.Sender)).To(Equal(attached))
	}

	It("waits for the completion to be polled, whatever else is", harness.ByDriver, func() {
		write := hold(link)
		p.loop().Works()
		staysAttached()
		link.Transferred(write...)
		p.released(link)
	})

	It("waits for the last of several completions", harness.ByDriver, func() {
		writes := link.Send(link.Writes(3)...)
		p.Sleep(lab.Quiet())
		link.Transferred(writes[:2]...)
		staysAttached()
		link.Transferred(writes[2])
		p.released(link)
	})

	It("is held by an unsignalled request at the end, until a signalled one follows", harness.ByDriver, func() {
		writes := link.Writes(2)
		writes[1].Signaled = false
		link.Transferred(link.Send(writes...)[0])
		staysAttached()
		link.Works()
		link.Moved(writes...)
		p.released(link)
	})

	It("asks for each QP whose last completion one poll returns", harness.ByDriver, func() {
		cq := p.NewCQ(0)
		links := traffic.Times(4, func() *traffic.Link { return p.NewQP(p.requestOn(cq)).Loop() })
		hold(links...)
		p.Sleep(lab.Quiet())
		p.Succeeded("the completions", len(links), links[0].Sender.Completions(len(links)))
		p.released(links...)
	})
})
