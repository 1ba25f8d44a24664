package srq

import (
	"bytes"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "SRQ-17",
	Statement: "An RC message for an empty SRQ is answered with an RNR NAK, and ends in RNR_RETRY_EXC_ERR unless a " +
		"receive comes before its retries run out (7 never does). A UD message is dropped.",
	Source:    "the transport, as rxe's responder and completer have it",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)

	givesUp := func(retries uint32) *traffic.Link {
		path := lab.Path(rc)
		path.RNRRetry = retries
		link := srq.LinkTo(srq.Attach(rc), path)
		link.SendN(2)
		lab.Require("the sender's completions with no receive", traffic.Statuses(link.Sender.Completions(2))).
			To(HaveExactElements(wire.Status_RNR_RETRY_EXC_ERR, wire.Status_WR_FLUSH_ERR))
		return link
	}

	It("fails the send when the retries run out, and flushes the next", harness.ByDevice, func() {
		for _, retries := range []uint32{0, 2} {
			lab.Require("the sender's state", givesUp(retries).Sender.State()).To(Equal(wire.QpState_ERR))
		}
	})

	It("leaves the receiver and the SRQ unharmed when the sender gives up", harness.ByDevice, func() {
		link := givesUp(1)
		lab.Require("the receiver's state", link.Receiver.State()).To(Equal(wire.QpState_RTS))
		link.Receiver.CompletesNothing("the receiver's completions with no receive")
		link.Close()
		srq.Works()
	})

	It("retries for ever at 7, and delivers after a refill", harness.ByDevice, func() {
		link := srq.Connect(rc)
		messages := link.SendN(3)
		// A quiet moment is time for more than 7 retries.
		for range 2 {
			link.Sender.CompletesNothing("the sender's completions while it retries")
		}
		link.Arrives(messages, srq.Post(3))
	})

	It("delivers a burst once and in order when receives come one by one", harness.ByDevice, func() {
		link := srq.Connect(rc)
		for _, message := range link.SendN(4) {
			link.Arrives([]traffic.Message{message}, srq.Post(1))
		}
	})

	It("drops a datagram, and takes the next after a refill", harness.ByDevice, func() {
		link := srq.Connect(ud)
		// Nothing shows when a datagram has been dropped, and one that is merely
		// slow may rightly take the refill. So wait longer each time that happens.
		var receive []*wire.RecvRequest
		kept := true
		for wait := lab.Quiet(); kept && wait < lab.Patience(); wait *= 4 {
			link.Completes(link.Message(traffic.Payload))
			early := link.Receiver.Poll(2*traffic.QueueDepth, wait)()
			lab.Require("the receiver's completions with no receive", traffic.Statuses(early)).To(BeEmpty())
			receive = srq.Post(1)
			kept = len(link.Receiver.Drain()) > 0
		}
		if lab.Require("a datagram is kept for a later receive", kept).To(BeFalse()) {
			link.Delivers(receive...)
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SRQ-18",
	Statement: "A send, and a write with immediate, each take one receive. A plain write, a read and an atomic take " +
		"none.",
	Source:    "the transport, as check_resource in rxe has it",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)

	severalPackets := func() uint32 { return 3*lab.Device().GetMtu() + 1 }
	// oneSided runs a request on remote memory, and requires that the SRQ's first
	// receive is still there for the send that follows.
	oneSided := func(opcode wire.Opcode, length uint32, prepare func(traffic.Message)) traffic.Message {
		link, posted := srq.Connect(rc), srq.Post(1)
		request := link.Message(length)
		request.Opcode, request.Remote = opcode, srq.Buffer(length)
		prepare(request)
		link.Completes(request)
		link.Delivers(posted...)
		return request
	}

	It("takes one for a send of several packets", harness.ByDevice, func() {
		link := srq.Connect(rc)
		large := srq.PostOne(severalPackets() + 8)
		next := srq.Post(1)
		link.Carries(link.Message(severalPackets()), large)
		link.Delivers(next...)
	})

	traffic.OverEach("takes one for a send with immediate", harness.ByDevice, func(transport wire.QpType) {
		link, posted := srq.Connect(transport), srq.Post(2)
		message := link.Message(traffic.Payload)
		message.Opcode, message.Immediate = wire.Opcode_SEND_WITH_IMM, lab.Rand().Uint32()|1
		lab.Require("the immediate", link.Carries(message, posted[0]).GetImmediate()).To(Equal(message.Immediate))
		lab.Require("a plain send has an immediate",
			link.Carries(link.Message(traffic.Payload), posted[1]).Immediate != nil).To(BeFalse())
	})

	It("takes one for a write with immediate, and leaves its buffer alone", harness.ByDevice, func() {
		link, posted := srq.Connect(rc), srq.Post(2)
		write := link.Message(severalPackets())
		write.Opcode, write.Remote = wire.Opcode_RDMA_WRITE_WITH_IMM, srq.Buffer(write.Length)
		write.Immediate = lab.Rand().Uint32() | 1
		link.Completes(write)

		received := link.Receiver.Completions(1)
		link.Took(received, posted...)
		lab.Require("the completion's opcode", received[0].GetOpcode()).To(Equal(wire.WcOpcode_WC_RECV_RDMA_WITH_IMM))
		lab.Require("the immediate", received[0].GetImmediate()).To(Equal(write.Immediate))
		srq.Contains("wrong bytes in the written memory", write.Seed, write.Remote)
		srq.Contains("bytes written to the receive", 0, posted[0].GetScatter()...)
		link.Delivers(posted[1])
	})

	It("takes one for each message that has an immediate and no payload", harness.ByDevice, func() {
		link := srq.Connect(rc)
		const write, send = wire.Opcode_RDMA_WRITE_WITH_IMM, wire.Opcode_SEND_WITH_IMM
		link.Exchanges(link.Requests(0, write, send, write)...)
		link.DeliversN(1)
	})

	It("takes none for a write", harness.ByDevice, func() {
		write := oneSided(wire.Opcode_RDMA_WRITE, severalPackets(), func(traffic.Message) {})
		srq.Contains("wrong bytes in the written memory", write.Seed, write.Remote)
	})

	It("takes none for a read", harness.ByDevice, func() {
		seed := lab.Rand().Uint64() | 1
		read := oneSided(wire.Opcode_RDMA_READ, severalPackets(), func(read traffic.Message) {
			srq.Must(0, &wire.Fill{Span: read.Remote, Seed: seed})
		})
		srq.Contains("wrong bytes in what was read", seed, read.Gather...)
	})

	DescribeTable("takes none for an atomic", harness.ByDevice, traffic.NeedsAtomics, func(opcode wire.Opcode) {
		lab.Requester().Need(wire.FeatureAtomics)
		// Every byte is the same, because devices differ in the byte order of atomics.
		const value = 0x2a2a2a2a2a2a2a2a
		atomic := oneSided(opcode, 8, func(atomic traffic.Message) {
			if opcode == wire.Opcode_ATOMIC_CMP_AND_SWP {
				atomic.Swap = value
			} else {
				atomic.CompareOrAdd = value
			}
		})
		at := func(span *wire.Span) []byte { return srq.Must(0, &wire.Read{Span: span}).Result().GetData() }
		lab.Require("the old value", at(atomic.Gather[0])).To(Equal(make([]byte, 8)))
		lab.Require("the new value", at(atomic.Remote)).To(Equal(bytes.Repeat([]byte{0x2a}, 8)))
	},
		Entry("fetch and add", wire.Opcode_ATOMIC_FETCH_AND_ADD),
		Entry("compare and swap", wire.Opcode_ATOMIC_CMP_AND_SWP),
	)

	It("needs none for a write or a read", harness.ByDevice, func() {
		link := srq.Connect(rc)
		write, read := link.Message(traffic.Payload), link.Message(traffic.Payload)
		write.Opcode, write.Remote = wire.Opcode_RDMA_WRITE, srq.Buffer(traffic.Payload)
		read.Opcode, read.Remote = wire.Opcode_RDMA_READ, write.Remote
		link.Completes(write)
		link.Completes(read)
		srq.Contains("wrong bytes in what was read", write.Seed, read.Gather...)
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-21",
	Statement: "On UD, the payload starts 40 bytes into the receive's buffer.",
	Source:    "ibv_post_srq_recv(3)",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	connect := func() *traffic.Link { return traffic.Open(lab).NewSRQ().Connect(ud) }

	It("puts a full packet after the 40 bytes", harness.ByDevice, func() {
		link, mtu := connect(), lab.Device().GetMtu()
		link.Carries(link.Message(mtu), link.Receiver.Inbox.PostOne(traffic.GRH+mtu))
	})

	It("names the sender in the completion", harness.ByDriver, func() {
		link := connect()
		completion := link.Carries(link.Message(traffic.Payload), link.Receiver.Inbox.Post(1)[0])
		lab.Require("the source QP number", completion.GetSourceQpNumber()).To(Equal(link.Sender.Number()))
	})

	It("counts the 40 bytes for an empty message too", harness.ByDevice, func() {
		link := connect()
		link.Carries(link.Message(0), link.Receiver.Inbox.Post(1)[0])
	})

	It("counts the 40 bytes across scatter entries", harness.ByDevice, func() {
		if lab.Device().GetMaxSrqSge() < 2 {
			lab.Skip("the device takes one scatter entry only")
		}
		srq := traffic.Open(lab).NewSRQOf(traffic.Depth, 2)
		const whole = traffic.GRH + traffic.Payload
		cutAt := func(first uint32) *wire.RecvRequest { return srq.Receive(first, whole-first) }
		receives := lists.Map([]uint32{traffic.GRH - 16, traffic.GRH, traffic.GRH + 16}, cutAt)
		srq.Connect(ud).Delivers(srq.PostThese(receives...)...)
	})

	It("goes by the QP that takes the receive when RC and UD share an SRQ", harness.ByDevice, func() {
		srq := traffic.Open(lab).NewSRQ()
		links := []*traffic.Link{srq.Connect(ud), srq.Connect(rc)}
		for i, receive := range srq.Post(4) {
			links[i%2].Delivers(receive)
		}
	})
})
