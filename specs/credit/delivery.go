package credit

import (
	"cmp"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var delivery = harness.Rule{
	ID: "CREDIT-9",
	Statement: "Between two QPs in one mode, a send, a write, a write with immediate and a read arrive whole, once and in order: " +
		"at 0 bytes, 1, each side of the MTU and many MiB, and across a PSN wrap.",
	Source: transport,
	Specs: func(lab *harness.Lab) {
		for _, opcode := range dataOpcodes {
			inEachMode("carries "+opcode.String()+" at each size around the MTU", func(m mode) {
				link, mtu := open(lab).link(m), lab.Device().GetMtu()
				var messages []traffic.Message
				for _, length := range []uint32{0, 1, mtu - 1, mtu, mtu + 1, 2 * mtu, 0, 17*mtu - 1} {
					messages = append(messages, link.Request(opcode, length))
				}
				link.Exchanges(messages...)
			})
		}

		inEachMode("carries messages of many MiB", func(m mode) {
			link := open(lab).link(m)
			link.Exchanges(oneOfEach(link, 3<<20+1)...)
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
			messages := make([]traffic.Message, 48)
			for i := range messages {
				messages[i] = link.Request(dataOpcodes[lab.Rand().IntN(len(dataOpcodes))], lab.Rand().Uint32N(6*path.MTU))
			}
			link.Exchanges(messages...)
		})

		inEachMode("carries large messages both ways at once", func(m mode) {
			forth := open(lab).link(m)
			back := forth.Reversed()
			there, here := forth.Request(wire.Opcode_RDMA_WRITE, packets(lab, 64)), back.Request(wire.Opcode_RDMA_WRITE, packets(lab, 64))
			forth.Send(there)
			back.Transferred(back.Send(here)...)
			forth.Transferred(there)
		})
	},
}

var independence = harness.Rule{
	ID:        "CREDIT-10",
	Statement: "Connections in both modes share a device and a CQ. One that is starved does not hold up another.",
	Source:    transport,
	Specs: func(lab *harness.Lab) {
		// onOneCQ makes a link in each of the modes, whose senders share a CQ.
		onOneCQ := func(modes ...mode) (links []*traffic.Link) {
			h := open(lab)
			cq := h.NewCQ(0)
			for _, m := range modes {
				create := h.request(m)
				create.SendCq, create.RecvCq = cq, cq
				links = append(links, h.Join(h.NewQP(create), h.NewQP(h.request(m)), lab.Path(rc)))
			}
			return links
		}

		inEachMode("serves connections of both modes beside a starved one", func(m mode) {
			links := onOneCQ(m, byMessage, byPacket)
			starved := links[0]
			waiting := stall(starved, starved.Message(packets(lab, 40)), starved.Message(1), starved.Message(1))
			for _, link := range links[1:] {
				link.Exchanges(oneOfEach(link, packets(lab, 40))...)
			}
			starved.Exchanged(waiting, starved.PostFor(waiting))
		})

		It("completes each connection's requests in order when all send at once", harness.ByDevice, func() {
			const each = 8
			links := onOneCQ(byPacket, byMessage, byPacket, byMessage)
			writes := make([][]traffic.Message, len(links))
			for i, link := range links {
				for range each {
					writes[i] = append(writes[i], link.Request(wire.Opcode_RDMA_WRITE, packets(lab, 6)))
				}
			}
			for i, link := range links {
				link.Send(writes[i]...)
			}
			all := links[0].Sender.Completions(each * len(links))
			for i, link := range links {
				own := slices.DeleteFunc(slices.Clone(all), func(c *wire.Completion) bool { return c.GetQpNumber() != link.Sender.Number() })
				link.Ended(writes[i], own, wire.Status_SUCCESS)
				link.Moved(writes[i]...)
			}
		})
	},
}

var resumption = harness.Rule{
	ID:        "CREDIT-11",
	Statement: "A requester that is stalled for want of receives goes on once they are posted, with nothing lost or repeated.",
	Source:    transport,
	Specs: func(lab *harness.Lab) {
		inEachMode("goes on when all the receives come at once", func(m mode) {
			link := open(lab).link(m)
			waiting := stall(link, append(oneOfEach(link, packets(lab, 20)), link.Messages(20)...)...)
			link.Exchanged(waiting, link.PostFor(waiting))
		})

		inEachMode("moves on by one message for each receive", func(m mode) {
			link := open(lab).link(m)
			waiting := stall(link, link.Messages(6)...)
			for i := range waiting {
				link.Exchanged(waiting[i:i+1], link.PostFor(waiting[i:i+1]))
			}
		})

		inEachMode("goes on from the last packet of a write with immediate", func(m mode) {
			link := open(lab).link(m)
			waiting := stall(link, link.Request(wire.Opcode_RDMA_WRITE_WITH_IMM, packets(lab, 20)+1), link.Write())
			link.Exchanged(waiting, link.PostFor(waiting))
		})

		inEachMode("goes on each time that it has used up its receives", func(m mode) {
			link := open(lab).link(m)
			for _, posted := range []uint32{1, 5, 8} {
				receives, messages := link.Receiver.Post(posted), link.Messages(int(posted)+3)
				link.Arrives(link.Send(messages...)[:posted], receives)
				lab.Require("completions of a stalled QP", traffic.Statuses(link.Sender.Drain())).To(BeEmpty())
				link.Feeds(messages[posted:])
			}
		})

		inEachMode("goes on after a stall that outlasts all its timeouts", func(m mode) {
			link := open(lab).linkOver(impatient(lab), m)
			waiting := stall(link, link.Messages(3)...)
			link.Sleep(100 * time.Millisecond)
			link.Feeds(waiting)
		})
	},
}

var stalledTeardown = harness.Rule{
	ID:        "CREDIT-12",
	Statement: "A stalled QP can be moved to ERR, which completes each request once, or be reset or destroyed.",
	Source:    transport,
	Specs: func(lab *harness.Lab) {
		// stalled has some requests on the wire, and some that wait for credits.
		stalled := func(h host, m mode) (*traffic.Link, []traffic.Message) {
			GinkgoHelper()
			link := h.link(m)
			link.Delivers(link.Receiver.Post(2)...)
			return link, stall(link, append(oneOfEach(link, packets(lab, 20)), link.Messages(6)...)...)
		}

		inEachMode("flushes each request once in ERR, and those posted later", func(m mode) {
			link, waiting := stalled(open(lab), m)
			link.Sender.MoveTo(wire.QpState_ERR)
			link.Ended(waiting, link.Sender.Completions(len(waiting)), wire.Status_WR_FLUSH_ERR)
			link.Ended(link.Send(link.Messages(2)...), link.Sender.Completions(2), wire.Status_WR_FLUSH_ERR)
			link.Receiver.Post(4)
			lab.Require("completions after the flush", traffic.Statuses(append(link.Sender.Drain(), link.Receiver.Drain()...))).To(BeEmpty())
		})

		inEachMode("forgets its requests and its credits in RESET", func(m mode) {
			link, _ := stalled(open(lab), m)
			link.Reconnect(lab.Path(rc))
			link.Exchanges(append(oneOfEach(link, packets(lab, 20)), link.Messages(6)...)...)
		})

		inEachMode("falls silent when it is destroyed", func(m mode) {
			h := open(lab)
			link, waiting := stalled(h, m)
			h.Destroys(link.Sender.Handle)
			// What was on the wire must arrive, and be refused, before there are receives.
			h.Sleep(4 * lab.Quiet())
			link.PostFor(waiting)
			lab.Require("completions after the sender is gone", traffic.Statuses(link.Receiver.Drain())).To(BeEmpty())
		})

		inEachMode("leaves no debt to later QPs when many are destroyed in a stall", func(m mode) {
			h := open(lab)
			survivor, waiting := stalled(h, m)
			for range 12 {
				link := h.link(m)
				stall(link, link.Message(packets(lab, 20)), link.Message(1))
				link.Close()
			}
			h.Sleep(4 * lab.Quiet())
			heir := h.link(m)
			heir.Exchanges(oneOfEach(heir, packets(lab, 20))...)
			survivor.Exchanged(waiting, survivor.PostFor(waiting))
		})

		inEachMode("gives up when its peer is destroyed", func(m mode) {
			link := open(lab).linkOver(impatient(lab), m)
			waiting := stall(link, link.Messages(4)...)
			link.Destroys(link.Receiver.Handle)
			link.Ended(waiting[:1], link.Sender.Completions(1), wire.Status_RETRY_EXC_ERR)
			link.Ended(waiting[1:], link.Sender.Completions(3), wire.Status_WR_FLUSH_ERR)
		})
	},
}

var mismatch = harness.Rule{
	ID:        "CREDIT-13",
	Statement: "Peers in different modes are the application's mistake. Each request still ends, in success with the right data or in an error.",
	Source:    ourReading,
	Specs: func(lab *harness.Lab) {
		DescribeTable("ends each request of a sender that counts", harness.ByDevice, func(sender, receiver mode, shared bool) {
			h := open(lab)
			create := h.request(receiver)
			if shared {
				create.Srq = h.NewSRQ().Handle
			}
			link := h.Join(h.NewQP(h.request(sender)), h.NewQP(create), impatient(lab))
			// The first is answered while the peer has no receives to speak of.
			for _, messages := range [][]traffic.Message{{link.Request(wire.Opcode_RDMA_WRITE, packets(lab, 40))}, oneOfEach(link, packets(lab, 40))} {
				receives := link.ReceivesFor(messages)
				if len(receives) > 0 {
					h.Must(cmp.Or(create.GetSrq(), link.Receiver.Handle), &wire.PostRecv{Requests: receives})
				}
				completions := link.Sender.Completions(len(link.Send(messages...)))
				lab.Assumed("requests that ended", len(completions)).To(Equal(len(messages)))
				for i, completion := range completions {
					if completion.GetStatus() == wire.Status_SUCCESS && messages[i].GetOpcode() == wire.Opcode_SEND {
						link.Landed(messages[i:i+1], receives[:1], link.Receiver.Completions(1))
					} else if completion.GetStatus() == wire.Status_SUCCESS {
						link.Moved(messages[i])
					}
				}
			}
		},
			Entry("packets, to a peer that counts messages", byPacket, byMessage, false),
			Entry("packets, to an SRQ that sets no limit", harness.Needs(wire.FeatureSRQ), byPacket, byMessage, true),
			Entry("messages, to a peer that counts packets", byMessage, byPacket, false),
		)
	},
}
