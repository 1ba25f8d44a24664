package credit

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
	ID: "CREDIT-14",
	Statement: "In message mode an ACK never advertises more receives than are posted. Its code is their count, " +
		"rounded down in the table.",
	Source: rdmavt,
}, func(lab *harness.Lab) {
	It("gives each count's code, on both sides of each step in the table", harness.ByDevice, func() {
		const most = 520
		h := open(lab)
		deep := h.request(byMessage)
		deep.Cap.MaxRecvWr = most
		link, receive := h.Join(h.qp(byMessage), h.NewQP(deep), lab.Path(rc)), h.Receive(1)
		posted := 0
		for code, count := range creditTable[:slices.Index(creditTable, 512)+1] {
			for _, step := range [][2]int{{count - 1, code - 1}, {count, code}} {
				if step[0] >= posted {
					link.Receiver.PostThese(slices.Repeat([]*wire.RecvRequest{receive}, step[0]-posted)...)
					posted = step[0]
					lab.Require("the credit code", int(freshACK(link).GetCode())).To(Equal(step[1]))
				}
			}
		}
	})

	It("counts no receive that a message has taken, even one that is still arriving", harness.ByDevice, func() {
		link := open(lab).link(byMessage)
		messages := link.Requests(packets(lab, 3), slices.Repeat([]wire.Opcode{send, writeWithImm}, 4)...)
		acks := record(link, func() { link.Exchanges(messages...) }).acks()
		for _, ack := range acks {
			lab.Require("messages ended plus credits", int(ack.GetMsn())+creditsOf(ack)).
				To(BeNumerically("<=", len(messages)))
		}
		lab.Require("the last ACK's MSN", int(acks[len(acks)-1].GetMsn())).To(Equal(len(messages)))
	})

	It("counts none that was posted before a reset", harness.ByDevice, func() {
		link := open(lab).link(byMessage)
		link.Delivers(link.Receiver.Post(9)[0])
		link.Reconnect(lab.Path(rc))
		ack := freshACK(link)
		lab.Require("the credit code", ack.GetCode()).To(BeZero())
		lab.Require("the MSN", ack.GetMsn()).To(BeEquivalentTo(1))
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "CREDIT-15",
	Statement: "Code 31 means no limit, and not none. In message mode, a QP on an SRQ always sends it.",
	Source:    rdmavt,
	Needs:     []string{wire.FeatureSRQ},
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	var srq *traffic.SRQ
	var link *traffic.Link
	BeforeEach(func() {
		h := open(lab)
		srq = h.NewSRQ()
		link = h.linkTo(srq, byMessage)
	})

	It("is in each ACK of a QP on an SRQ, empty or not", harness.ByDevice, func() {
		acks := record(link, func() {
			link.Works()
			posted := srq.Post(3)
			link.Transfers(link.Request(read, traffic.Payload))
			link.Delivers(posted...)
		}).acks()
		codes := lists.Map(acks, (*wire.Packet).GetCode)
		lab.Require("the credit codes", slices.Compact(codes)).To(Equal([]uint32{noLimitCode}))
	})

	It("lets the requester send all that it has", harness.ByDevice, func() {
		link.Works()
		for range 2 {
			posted := srq.Post(traffic.Depth)
			lab.Require(beforeAnswer, unanswered(link, func() { link.Delivers(posted...) })).To(Equal(traffic.Depth))
		}
	})
})

// granted returns a link in message mode whose sender knows of so many posted receives, and those.
func granted(lab *harness.Lab, receives uint32) (*traffic.Link, []*wire.RecvRequest) {
	link := open(lab).link(byMessage)
	posted := link.Receiver.Post(receives)
	link.Works()
	return link, posted
}

// withinLimit matches how many messages may go on so many credits: those, and perhaps one more.
func withinLimit(credits int) OmegaMatcher { return BeElementOf(credits, credits+1) }

const beforeAnswer = "messages sent before any answer"

// firstBurst starts a check of a burst of messages of one packet.
func firstBurst(link *traffic.Link, posted []*wire.RecvRequest, messages ...traffic.Message) harness.Check {
	return link.Lab.Require(beforeAnswer, burst(link, posted, messages...))
}

var _ = rules.Add(harness.Rule{
	ID: "CREDIT-16",
	Statement: "The limit only grows, modulo 2^24. A send or a write with immediate takes a credit; a write, a read " +
		"and an atomic do not.",
	Source: rdmavt + ". No spec sends the 2^24 messages that reach the wrap",
}, func(lab *harness.Lab) {
	DescribeTable("takes one credit for each", harness.ByDevice, func(opcode wire.Opcode) {
		link, posted := granted(lab, 4)
		messages := link.Requests(traffic.Payload, slices.Repeat([]wire.Opcode{opcode}, 10)...)
		firstBurst(link, posted, messages...).To(withinLimit(4))
	},
		Entry("plain send", send), Entry("send with immediate", wire.Opcode_SEND_WITH_IMM),
		Entry("write with immediate", writeWithImm),
	)

	It("takes one for a message, however many packets it has", harness.ByDevice, func() {
		const credits, length = 3, 4
		link := open(lab).link(byMessage)
		messages := traffic.Times(8, func() traffic.Message { return link.Message(packets(lab, length)) })
		posted := link.PostFor(messages[:credits])
		link.Works()
		lab.Require(beforeAnswer, burst(link, posted, messages...)/length).To(withinLimit(credits))
	})

	DescribeTable("takes none, and gives none, for", harness.ByDevice, func(opcode wire.Opcode, count int) {
		link, posted := granted(lab, 4)
		others := link.Requests(8, slices.Repeat([]wire.Opcode{opcode}, count)...)
		sent := burst(link, posted, append(others, link.Messages(12)...)...) - count
		lab.Require(beforeAnswer, sent).To(withinLimit(4))
		// The leeway of one would hide a single credit, so compare with a link that has only sends.
		control, posted := granted(lab, 4)
		lab.Require("sends beside the others, less those alone",
			sent-burst(control, posted, control.Messages(12)...)).To(BeZero())
	},
		Entry("writes", write, 6), Entry("a read", read, 1),
		Entry("an atomic", traffic.NeedsAtomics, wire.Opcode_ATOMIC_FETCH_AND_ADD, 1),
	)

	It("sends writes freely when it has no credit", harness.ByDevice, func() {
		link, _ := granted(lab, 0)
		firstBurst(link, nil, link.Writes(8)...).To(Equal(8))
	})

	It("keeps its limit when an older ACK with a lower one comes late", harness.ByDevice, func() {
		link := open(lab).link(byMessage)
		var posted []*wire.RecvRequest
		impaired(link, func() {
			early := link.Send(link.Write())
			link.Sleep(lateness / 4)
			posted = link.Receiver.Post(8)
			link.Transferred(append(early, link.Send(link.Write())...)...)
		}, impair(link.Receiver, 0, 1, lateness))
		firstBurst(link, posted, link.Messages(12)...).To(withinLimit(8))
	})

	It("keeps its limit when a later ACK is rounded down to less", harness.ByDevice, func() {
		link, posted := granted(lab, 16)
		link.Delivers(posted[0])
		firstBurst(link, posted[1:], link.Messages(24)...).To(withinLimit(15))
	})

	It("raises its limit with each ACK, over many messages", harness.ByDevice, func() {
		link := open(lab).link(byMessage)
		for range 5 {
			link.DeliversN(60)
		}
		posted := link.Receiver.Post(8)
		link.Works()
		firstBurst(link, posted, link.Messages(12)...).To(withinLimit(8))
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "CREDIT-17",
	Statement: "Past the limit a requester sends no more than one message, and then waits.",
	Source:    rdmavt,
}, func(lab *harness.Lab) {
	It("sends one message on a new connection", harness.ByDevice, func() {
		link := open(lab).link(byMessage)
		firstBurst(link, nil, link.Messages(6)...).To(Equal(1))
	})

	It("sends at most one more than it has credits for", harness.ByDevice, func() {
		for _, credits := range []uint32{0, 1, 6} {
			link, posted := granted(lab, credits)
			lab.Require("messages sent past the limit",
				burst(link, posted, link.Messages(12)...)-int(credits)).To(BeNumerically("<=", 1))
		}
	})

	It("repeats only that message while the peer is not ready", harness.ByDevice, func() {
		link, _ := granted(lab, 0)
		waiting, psns := link.Messages(6), map[uint32]bool{}
		for _, flight := range record(link, func() { stall(link, waiting...) }).requests {
			psns[flight.GetPacket().GetPsn()] = true
		}
		lab.Require("distinct packets sent in a stall", len(psns)).To(Equal(1))
		link.Feeds(waiting)
	})

	It("gains nothing from an ACK that comes again, or from several that tell of the same receives",
		harness.ByDevice, func() {
			link := open(lab).link(byMessage)
			posted := link.Receiver.Post(4)
			impaired(link, func() {
				link.Works()
				link.Works()
			}, impair(link.Receiver, 0, everyPacket, 0, 0, lateness))
			firstBurst(link, posted, link.Messages(16)...).To(withinLimit(4))
		})

	DescribeTable("starts from no credits again after a reset, though it had", harness.ByDevice, func(shared bool) {
		h := open(lab)
		earlier := h.link(byMessage)
		earlier.Receiver.Post(12)
		if shared {
			earlier = h.linkTo(h.NewSRQ(), byMessage)
		}
		earlier.Works()
		earlier.Sender.MoveTo(wire.QpState_RESET)
		link := h.Join(earlier.Sender, h.qp(byMessage), lab.Path(rc))
		firstBurst(link, nil, link.Messages(6)...).To(Equal(1))
		firstBurst(link, nil, link.Messages(6)...).To(Equal(1))
	},
		Entry("some left", false), Entry("no limit", traffic.NeedsSRQ, true),
	)
})
