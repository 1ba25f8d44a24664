package peer

import (
	"encoding/binary"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "PEER-12",
	Statement: "A read ends with success only when all its bytes have come, and it asks again for those that are " +
		"missing. A response of the wrong length or kind never ends a request with success, and writes nothing past " +
		"its buffer.",
	Source: "InfiniBand Architecture 9.7.6.1.1, 9.7.6.1.4",
}, func(lab *harness.Lab) {
	It("asks again for the rest of a read", harness.ByDriver, func() {
		s := open(lab).connect()
		read := s.post(traffic.Read, 3*mtu)
		s.post(traffic.Write, 8)
		s.gets("the requests", "READ_REQUEST 0", "WRITE_ONLY 3")
		first := s.answer(wire.Packet_READ_FIRST, 0, mtu)
		// The ACK of a later request shows that the rest was lost.
		s.peer.Send(first, s.ack(3))
		again := s.gets("what is sent again", "READ_REQUEST 1", "WRITE_ONLY 3")
		if again == nil {
			return
		}
		lab.Require("the memory that it asks for", fmt.Sprint(again[0].GetAddress()-foreignAddress,
			again[0].GetLength())).
			To(Equal(fmt.Sprint(mtu, 2*mtu)))
		second, third := s.answer(wire.Packet_READ_FIRST, 1, mtu), s.answer(wire.Packet_READ_LAST, 2, mtu)
		s.peer.Send(second, third, s.ack(3))
		s.ends("the requests", success, success)
		s.holds("the read's bytes", read.Gather[0], first.GetPayload(), second.GetPayload(), third.GetPayload())
	})

	It("returns what an atomic has found", harness.ByDriver, traffic.NeedsAtomics, func() {
		s := open(lab).connect()
		add, found := s.post(traffic.Add, 8), s.answer(wire.Packet_ATOMIC_ACKNOWLEDGE, 0, 0)
		s.gets("the request", "FETCH_ADD 0")
		found.Original = lab.Rand().Uint64()
		s.peer.Send(found)
		s.ends("the request", success)
		s.holds("what it has found", add.Gather[0], binary.NativeEndian.AppendUint64(nil, found.GetOriginal()))
	})

	for _, wrong := range []struct {
		text     string
		request  wire.Opcode
		response wire.Packet_Opcode
		length   int
	}{
		{"a response that is longer than its read", traffic.Read, wire.Packet_READ_ONLY, mtu},
		{"a response that is shorter than its read", traffic.Read, wire.Packet_READ_ONLY, 4},
		{"a bare ACK of a read", traffic.Read, wire.Packet_ACKNOWLEDGE, 0},
		{"a last response with no first", traffic.Read, wire.Packet_READ_LAST, 8},
		{"an atomic's response to a read", traffic.Read, wire.Packet_ATOMIC_ACKNOWLEDGE, 0},
		{"a bare ACK of an atomic", traffic.Add, wire.Packet_ACKNOWLEDGE, 0},
		{"a read's response to a send", traffic.Send, wire.Packet_READ_ONLY, 8},
	} {
		It("does not take "+wrong.text, harness.ByDriver, func() {
			s := open(lab).connect()
			s.post(wrong.request, 8)
			after := s.Buffer(mtu)
			lab.Require("the requests", len(s.peer.Receive(1, lab.Patience()))).To(Equal(1))
			s.peer.Send(s.answer(wrong.response, 0, wrong.length))
			lab.Require("success after "+wrong.text, slices.Contains(traffic.Statuses(s.qp.Drain()), success)).
				To(BeFalse())
			s.holds("memory past the buffer", after)
		})
	}
})

var _ = rules.Add(harness.Rule{
	ID: "PEER-13",
	Statement: "UC drops a message of which a packet is missing, and UD a datagram with another Q_Key. Neither " +
		"answers, and the next message takes the receive.",
	Source: "InfiniBand Architecture 9.8.2.2, 9.8.3.2",
}, func(lab *harness.Lab) {
	takesOnlyLast := func(s *script, headroom int, packets ...*wire.Packet) {
		receive, last := s.qp.PostOne(regionBytes), packets[len(packets)-1].GetPayload()
		s.peer.Send(packets...)
		const check = "the message after those that are dropped"
		completions := s.qp.Poll(1, lab.PatienceFor(check, "[]"))()
		if !lab.Require(check, traffic.Statuses(completions)).To(Equal([]wire.Status{success})) {
			return
		}
		lab.Require("its length", completions[0].GetLength()).To(BeEquivalentTo(headroom + len(last)))
		lab.Require("its bytes", slices.Equal(s.bytesOf(receive.GetScatter()[0])[headroom:][:len(last)], last)).
			To(BeTrue())
		s.getsNothing("answers")
	}

	It("drops a send that has a gap, and a write that has no start", harness.ByDriver, func() {
		s := open(lab)
		s.join(s.NewShaped(traffic.UC), traffic.UC)
		takesOnlyLast(s, 0, s.packet(wire.Packet_SEND_FIRST, 0, mtu), s.packet(wire.Packet_SEND_LAST, 2, 8),
			s.packet(wire.Packet_WRITE_MIDDLE, 4, mtu), s.packet(wire.Packet_WRITE_LAST, 5, 8),
			s.packet(wire.Packet_SEND_ONLY, 9, 5))
		s.holds("memory", s.region)
	})

	It("drops a datagram with another Q_Key", harness.ByDriver, func() {
		s := open(lab)
		s.join(s.NewShaped(traffic.UD), traffic.UD)
		wrong, right := s.packet(wire.Packet_DATAGRAM, 0, 8), s.packet(wire.Packet_DATAGRAM, 0, 5)
		wrong.Qkey, right.Qkey = harness.QKey^1, harness.QKey
		takesOnlyLast(s, traffic.GRH, wrong, right)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "PEER-14",
	Statement: "A requester that limits the packets which it leaves unacknowledged does so alike wherever its PSNs " +
		"wrap.",
	Source: "implementation",
}, func(lab *harness.Lab) {
	It("has one window on either side of the wrap", harness.ByDriver, func() {
		const packets = 400
		s := open(lab)
		window := func(first uint32) (sent int) {
			s.connect(func(_, _, rts *wire.ModifyQp) { rts.SendPsn = &first })
			s.post(traffic.Write, packets*mtu)
			for came := s.peer.Receive(1, lab.Patience()); len(came) > 0; {
				sent += len(came)
				came = s.peer.Receive(packets, 4*lab.Quiet())
			}
			s.qp.MoveTo(wire.QpState_RESET)
			return sent
		}
		usual := window(0)
		for _, before := range []uint32{1, packets / 8} {
			lab.Require("the packets that it sends unanswered", window(ops.PSNs-before)).To(Equal(usual))
		}
	})
})
