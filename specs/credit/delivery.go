package credit

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "CREDIT-9",
	Statement: "Between two QPs in one mode, a send, a write, a write with immediate and a read arrive whole, once " +
		"and in order: at 0 bytes, 1, each side of the MTU and many MiB, and across a PSN wrap.",
	Source: transport,
}, func(lab *harness.Lab) {
	for _, opcode := range dataOpcodes {
		inEachMode("carries "+opcode.String()+" at each size around the MTU", func(m mode) {
			link, mtu := open(lab).link(m), lab.Device().GetMtu()
			lengths := []uint32{0, 1, mtu - 1, mtu, mtu + 1, 2 * mtu, 0, 17*mtu - 1}
			link.Exchanges(lists.Map(lengths, func(n uint32) traffic.Message { return link.Request(opcode, n) })...)
		})
	}

	inEachMode("carries messages of many MiB", func(m mode) {
		link := open(lab).link(m)
		link.Exchanges(link.Requests(3<<20+1, dataOpcodes...)...)
	})

	inEachMode("carries each kind of message across a PSN wrap", func(m mode) {
		h := open(lab)
		for _, opcode := range dataOpcodes {
			link := h.linkOver(nearWrap(lab, 1+lab.Rand().Uint32N(30)), m)
			link.Exchanges(link.Request(opcode, packets(lab, 32)), link.Request(opcode, 1))
		}
	})

	inEachMode("keeps the order of a long mixed chain at the smallest MTU", func(m mode) {
		path := lab.Path(rc)
		path.MTU = 256
		link := open(lab).linkOver(path, m)
		link.Exchanges(traffic.Times(48, func() traffic.Message {
			return link.Request(dataOpcodes[lab.Rand().IntN(len(dataOpcodes))], lab.Rand().Uint32N(6*path.MTU))
		})...)
	})

	inEachMode("carries large messages both ways at once", func(m mode) {
		forth := open(lab).link(m)
		back := forth.Reversed()
		there, here := longWrite(forth, 64), longWrite(back, 64)
		forth.Send(there)
		back.Transfers(here)
		forth.Transferred(there)
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "CREDIT-10",
	Statement: "Connections in both modes share a device and a CQ. One that is starved does not hold up another.",
	Source:    transport,
}, func(lab *harness.Lab) {
	// onOneCQ makes a link in each of the modes, whose senders share a CQ.
	onOneCQ := func(modes ...mode) (links []*traffic.Link) {
		h := open(lab)
		cq := h.NewCQ(0)
		for _, m := range modes {
			create := h.request(m)
			create.SendCq, create.RecvCq = cq, cq
			links = append(links, h.Join(h.NewQP(create), h.qp(m), lab.Path(rc)))
		}
		return links
	}

	inEachMode("serves connections of both modes beside a starved one", func(m mode) {
		links := onOneCQ(m, byMessage, byPacket)
		first := links[0]
		waiting := stall(first, first.Message(packets(lab, 40)), first.Message(1), first.Message(1))
		for _, link := range links[1:] {
			link.Exchanges(oneOfEach(link, 40)...)
		}
		first.Resumes(waiting...)
	})

	It("completes each connection's requests in order when all send at once", harness.ByDevice, func() {
		const each = 8
		links := onOneCQ(byPacket, byMessage, byPacket, byMessage)
		writes := lists.Map(links, func(link *traffic.Link) []traffic.Message {
			return traffic.Times(each, func() traffic.Message { return longWrite(link, 6) })
		})
		for i, link := range links {
			link.Send(writes[i]...)
		}
		all := links[0].Sender.Completions(each * len(links))
		for i, link := range links {
			own := lists.Keep(all, func(c *wire.Completion) bool { return c.GetQpNumber() == link.Sender.Number() })
			link.Ended(writes[i], own, wire.Status_SUCCESS)
			link.Moved(writes[i]...)
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CREDIT-13",
	Statement: "Peers in different modes are the application's mistake. Each request still ends, in success with the " +
		"right data or in an error.",
	Source: ourReading,
}, func(lab *harness.Lab) {
	endsEach := func(sender, receiver mode, shared bool) {
		h := open(lab)
		create := h.request(receiver)
		if shared {
			create.Srq = h.NewSRQ().Handle
		}
		link := h.Join(h.qp(sender), h.NewQP(create), impatient(lab))
		// The first is answered while the peer has no receives to speak of.
		for _, messages := range [][]traffic.Message{{longWrite(link, 40)}, oneOfEach(link, 40)} {
			receives := link.PostFor(messages)
			completions := link.Sender.Completions(len(link.Send(messages...)))
			lab.Assumed("requests that ended", len(completions)).To(Equal(len(messages)))
			for i, completion := range completions {
				switch {
				case completion.GetStatus() != wire.Status_SUCCESS:
				case messages[i].GetOpcode() == send:
					link.Landed(messages[i:i+1], receives[:1], link.Receiver.Completions(1))
				default:
					link.Moved(messages[i])
				}
			}
		}
	}

	DescribeTable("ends each request of a sender that counts", harness.ByDevice, endsEach,
		Entry("packets, to a peer that counts messages", byPacket, byMessage, false),
		Entry("packets, to an SRQ that sets no limit", traffic.NeedsSRQ, byPacket, byMessage, true),
		Entry("messages, to a peer that counts packets", byMessage, byPacket, false),
	)
})
