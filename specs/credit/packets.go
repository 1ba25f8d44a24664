package credit

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// keepsToGrants requires that a new connection never runs ahead of its grants during body.
func keepsToGrants(link *traffic.Link, body func()) {
	link.Lab.Assumed("packets sent beyond the grant", record(link, body).excess(link.Path)).To(BeZero())
}

// hasWholeGrant requires that an idle connection can send exactly what its peer grants.
func hasWholeGrant(link *traffic.Link, grant int) {
	sent := burst(link, nil, longWrite(link, uint32(4*grant)))
	link.Lab.Assumed("packets sent before any answer, less the grant", sent-grant).To(BeZero())
}

// grant returns what a responder in packet mode grants.
func (h host) grant() int {
	grant := creditsOf(freshACK(h.link(byPacket)))
	h.Lab.Assumed("the grant, in packets", grant).To(And(BeNumerically(">", 0), BeNumerically("<=", 256)))
	return grant
}

var _ = rules.Add(harness.Rule{
	ID: "CREDIT-18",
	Statement: "In packet mode the responder grants credits, one for each packet, and the packets in flight never " +
		"exceed the grant.",
	Source: ourReading +
		". We take an ACK's credit code for the number of packets that may follow the one that it acknowledges",
}, func(lab *harness.Lab) {
	h := traffic.Fresh(lab, open)

	for _, opcode := range dataOpcodes {
		It("keeps a long "+opcode.String()+" message within the grant", harness.ByDevice, func() {
			link := h.link(byPacket)
			keepsToGrants(link, func() { link.Exchanges(link.Request(opcode, packets(lab, 100)+1)) })
		})
	}

	It("counts a small or empty message as one packet", harness.ByDevice, func() {
		link := h.link(byPacket)
		var messages []traffic.Message
		for i := range uint32(60) {
			messages = append(messages, link.Request(dataOpcodes[i%3], i%2))
		}
		keepsToGrants(link, func() { burst(link, nil, messages...) })
	})

	It("uses the whole grant, again and again, whatever receives are posted", harness.ByDevice, func() {
		grant, link := h.grant(), h.link(byPacket)
		link.Works()
		hasWholeGrant(link, grant)
		link.Receiver.Post(traffic.QueueDepth)
		link.Works()
		hasWholeGrant(link, grant)
	})

	It("grants packets on an SRQ too", harness.ByDevice, traffic.NeedsSRQ, func() {
		grant, link := h.grant(), h.linkTo(h.NewSRQ(), byPacket)
		link.Works()
		hasWholeGrant(link, grant)
	})

	It("keeps within the grant across a PSN wrap", harness.ByDevice, func() {
		link := h.linkOver(nearWrap(lab, 40), byPacket)
		keepsToGrants(link, func() { burst(link, nil, oneOfEach(link, 30)...) })
	})

	It("keeps no grant from before a reset", harness.ByDevice, func() {
		link, path := h.link(byPacket), lab.Path(rc)
		link.Exchanges(oneOfEach(link, 30)...)
		link.Reconnect(path)
		keepsToGrants(link, func() { burst(link, nil, oneOfEach(link, 30)...) })
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CREDIT-19",
	Statement: "A retransmission takes no second credit. A lost, late or repeated ACK neither stalls the requester " +
		"for good nor inflates the grant.",
	Source: ourReading,
}, func(lab *harness.Lab) {
	var link *traffic.Link
	var grant, at uint32
	var chosen []*wire.Mishap
	affect := func(qp traffic.QP, after, count uint32, copies ...time.Duration) {
		chosen = append(chosen, impair(qp, after, count, copies...))
	}
	// survives requires that each kind of message gets through, within the
	// grant, and that the whole grant and no more is there afterwards.
	survives := func(choose func()) {
		h := open(lab)
		grant = uint32(h.grant())
		for _, opcode := range dataOpcodes {
			link = h.linkOver(impatient(lab), byPacket)
			keepsToGrants(link, func() {
				message := link.Request(opcode, packets(lab, 6*grant))
				at, chosen = 1+lab.Rand().Uint32N(3), nil
				choose()
				impaired(link, func() { link.Exchanges(message) }, chosen...)
			})
			hasWholeGrant(link, int(grant))
		}
	}

	DescribeTable("delivers, and has its grant back, after", harness.ByDevice, survives,
		Entry("a lost request, and its lost retransmission", func() {
			affect(link.Sender, at, 1)
			affect(link.Sender, at+grant, 1)
		}),
		Entry("the loss of the very first packet", func() { affect(link.Sender, 0, 2) }),
		Entry("the loss of the very first grant", func() { affect(link.Receiver, 0, 1) }),
		Entry("the loss of single answers", func() {
			affect(link.Receiver, at, 1)
			affect(link.Receiver, at+2*grant, 1)
		}),
		Entry("the loss of every answer to a whole grant", func() { affect(link.Receiver, at, grant+1) }),
		Entry("answers that are overtaken by later ones", func() {
			affect(link.Receiver, at, 2, lateness)
			affect(link.Receiver, at+grant, 1, 2*lateness)
		}),
		Entry("answers that each come three times", func() { affect(link.Receiver, 0, everyPacket, 0, 0, lateness) }),
		Entry("requests that each come twice", func() { affect(link.Sender, 0, everyPacket, 0, lateness/100) }),
	)

	It("spends nothing on the retries of a long stall", harness.ByDevice, func() {
		h, path := open(lab), lab.Path(rc)
		grant, link := h.grant(), h.linkOver(path, byPacket)
		keepsToGrants(link, func() {
			link.Works()
			waiting := stall(link, link.Message(packets(lab, uint32(2*grant))))
			link.Sleep(4 * lab.Quiet())
			link.Resumes(waiting...)
		})
		hasWholeGrant(link, grant)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CREDIT-20",
	Statement: "Through a switch whose buffer holds the grants of its flows, no packet is dropped at any message " +
		"size. In message mode, one large message can overflow it.",
	Source: "assumed, from the claim in " + coverLetter,
}, func(lab *harness.Lab) {
	// drops sends one message on each of the flows at once, through a slow switch that
	// holds their grants and no more, and counts the packets that it drops.
	drops := func(m mode, flows int, opcode wire.Opcode, lengths ...uint32) int {
		h := open(lab)
		bottleneck := &wire.Switch{BufferPackets: uint32(flows * h.grant()), Slowdown: 8}
		links := traffic.Times(flows, func() *traffic.Link {
			link := h.linkOver(impatient(lab), m)
			source := link.Sender
			if opcode == read {
				source = link.Receiver
			}
			bottleneck.SourceQps = append(bottleneck.SourceQps, source.Number())
			return link
		})
		lab.SoftDevice().Impair(&wire.Impairment{Switch: bottleneck})
		for _, length := range lengths {
			messages, receives := make([][]traffic.Message, flows), make([][]*wire.RecvRequest, flows)
			for i, link := range links {
				messages[i] = link.Requests(length, opcode)
				receives[i] = link.PostFor(messages[i])
			}
			for i, link := range links {
				link.Send(messages[i]...)
			}
			for i, link := range links {
				link.Exchanged(messages[i], receives[i])
			}
		}
		flights := lab.SoftDevice().Packets(bottleneck.GetSourceQps()...)
		return len(lists.Keep(flights, (*wire.Flight).GetDroppedBySwitch))
	}

	DescribeTable("drops nothing in packet mode, of", harness.ByDevice, func(flows int, opcode wire.Opcode) {
		lab.Assumed("packets dropped by the switch",
			drops(byPacket, flows, opcode, 1, packets(lab, 17), 1<<20/uint32(flows))).To(BeZero())
	},
		Entry("one flow of sends", 1, send), Entry("one flow of reads", 1, read),
		Entry("four flows of writes at once", 4, write),
	)

	It("overflows in message mode, and the message still arrives", harness.ByDevice, func() {
		lab.Assumed("packets dropped by the switch", drops(byMessage, 1, send, packets(lab, 128))).
			To(BeNumerically(">", 0))
	})
})
