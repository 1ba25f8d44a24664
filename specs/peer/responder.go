package peer

import (
	"encoding/binary"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

const success = wire.Status_SUCCESS

var _ = rules.Add(harness.Rule{
	ID: "PEER-1",
	Statement: "A responder carries out requests that come in sequence, and acknowledges each that asks for it with " +
		"its PSN and the count of messages. A read's response has the memory's bytes, in packets of the MTU.",
	Source: "InfiniBand Architecture 9.7.5, 9.7.7.1",
}, func(lab *harness.Lab) {
	serves := func(s *script) {
		receive := s.qp.PostOne(4 * mtu)
		send := []*wire.Packet{s.packet(wire.Packet_SEND_FIRST, 0, mtu), s.packet(wire.Packet_SEND_MIDDLE, 1, mtu),
			s.packet(wire.Packet_SEND_LAST, 2, 3)}
		write := []*wire.Packet{s.remote(s.packet(wire.Packet_WRITE_FIRST, 3, mtu), 0, mtu+5),
			s.packet(wire.Packet_WRITE_LAST, 4, 5)}
		s.peer.Send(slices.Concat(send, write, []*wire.Packet{s.read(5, 0, 2*mtu+1)})...)
		came := s.gets("the answers", "ACK 2", "ACK 4", "READ_FIRST 5", "READ_MIDDLE 6", "READ_LAST 7")
		lab.Require("the counts of messages", fmt.Sprint(came[0].GetMsn(), came[1].GetMsn(), came[4].GetMsn())).
			To(Equal("1 2 3"))
		s.ends("the receive", success)
		s.holds("the send's bytes", receive.GetScatter()[0], send[0].GetPayload(), send[1].GetPayload(),
			send[2].GetPayload())
		s.holds("the write's bytes", s.region, write[0].GetPayload(), write[1].GetPayload())
		lab.Require("the read's bytes", slices.Equal(payloads(came), s.bytesOf(s.region)[:2*mtu+1])).To(BeTrue())
	}

	It("serves a send, a write and a read", harness.ByDriver, func() { serves(open(lab).connect()) })

	It("does so over IPv6", harness.ByDriver, func() {
		s := open(lab)
		s.peer = s.peer.OverIPv6()
		serves(s.connect(func(_, rtr, _ *wire.ModifyQp) {
			rtr.Address.Route = &wire.Route{HopLimit: 64, SourceGidIndex: new(s.peer.DriverGID())}
		}))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "PEER-2",
	Statement: "A request that is ahead of its turn is dropped. The first gets a NAK with the PSN that is due, and " +
		"no other gets any until that has come.",
	Source: "InfiniBand Architecture 9.7.4.1.2, 9.7.5.2.1",
}, func(lab *harness.Lab) {
	It("asks once for what is missing", harness.ByDriver, func() {
		s := open(lab).connect()
		first, second := s.write(0, 0), s.write(1, 8)
		s.peer.Send(second, s.write(2, 16))
		s.gets("the answer to a gap", "NAK 0 of 0")
		s.getsNothing("more answers to it")
		s.holds("memory after requests out of turn", s.region)
		s.peer.Send(first, second, s.write(3, 24))
		s.gets("the answers once it is filled, and to the next gap", "ACK 0", "ACK 1", "NAK 0 of 2")
		s.holds("memory then", s.region, first.GetPayload(), second.GetPayload())
	})
})

var _ = rules.Add(harness.Rule{
	ID: "PEER-3",
	Statement: "A duplicate of a send, a write or an atomic is answered again and not carried out again. A duplicate " +
		"of a read, or of its rest, is served again. One that fits no earlier request moves nothing.",
	Source: "InfiniBand Architecture 9.7.4.1.1, 9.7.5.1.4",
}, func(lab *harness.Lab) {
	s := traffic.Fresh(lab, func(lab *harness.Lab) script { return *open(lab).connect() })

	It("acknowledges a send and a write again", harness.ByDriver, func() {
		s.qp.Post(2)
		write := s.write(1, 0)
		s.peer.Send(s.packet(wire.Packet_SEND_ONLY, 0, 8), write)
		s.gets("the answers", "ACK 0", "ACK 1")
		s.peer.Send(s.packet(wire.Packet_SEND_ONLY, 0, 8), s.write(1, 0))
		s.gets("the answers to duplicates", "ACK 1", "ACK 1")
		s.ends("the receive", success)
		s.qp.CompletesNothing("receives that a duplicate has taken")
		s.holds("memory after a duplicate with other bytes", s.region, write.GetPayload())
	})

	It("answers an atomic as it did before", harness.ByDriver, traffic.NeedsAtomics, func() {
		s.peer.Send(s.add(0, 0), s.add(1, 0), s.add(0, 0), s.add(1, 0))
		came := s.gets("the answers", "ATOMIC_ACKNOWLEDGE 0", "ATOMIC_ACKNOWLEDGE 1", "ATOMIC_ACKNOWLEDGE 0",
			"ATOMIC_ACKNOWLEDGE 1")
		lab.Require("what they have found", lists.Map(came, harness.Arrival.GetOriginal)).
			To(Equal([]uint64{0, 1, 0, 1}))
		s.holds("the word", s.region, binary.NativeEndian.AppendUint64(nil, 2))
	})

	It("serves a read again, whole and from its middle", harness.ByDriver, func() {
		s.Must(0, &wire.Fill{Span: s.region, Seed: lab.Rand().Uint64() | 1})
		const packets = 3
		// Responders differ in whether they mark the rest as a response of its own, so only its PSNs are compared.
		for _, from := range []int{0, 0, 1, 2} {
			s.peer.Send(s.read(from, from*mtu, (packets-from)*mtu))
			came := s.peer.Receive(packets-from, lab.Patience())
			lab.Require("the PSNs of the response", lists.Map(came, s.count)).To(Equal([]int{0, 1, 2}[from:]))
			lab.Require("its bytes", slices.Equal(payloads(came), s.bytesOf(s.region)[from*mtu:packets*mtu])).
				To(BeTrue())
		}
		s.peer.Send(s.write(3, 0))
		s.gets("the answer to the next request", "ACK 3")
	})

	It("gives nothing for a duplicate that asks for other memory, or is of another kind", harness.ByDriver,
		traffic.NeedsAtomics, func() {
			s.peer.Send(s.read(0, 0, mtu), s.add(1, mtu), s.write(2, 2*mtu))
			s.gets("the answers", "READ_ONLY 0", "ATOMIC_ACKNOWLEDGE 1", "ACK 2")
			before, foreign := s.bytesOf(s.region), s.read(0, 0, mtu)
			foreign.Key ^= 1
			s.peer.Send(foreign, s.read(0, regionBytes, mtu), s.read(0, 0, 2*regionBytes), s.add(0, 0), s.add(2, 0))
			lab.Require("bytes that are given", len(payloads(s.rest()))).To(BeZero())
			// These two name memory that the peer may read, so any answer will do.
			s.peer.Send(s.read(1, mtu, 8), s.read(2, 0, 8))
			s.rest()
			s.holds("memory afterwards", s.region, before)
		})

	It("refuses a read again whose region has gone", harness.ByDriver, func() {
		s.peer.Send(s.read(0, 0, mtu))
		s.gets("the response", "READ_ONLY 0")
		s.Destroys(s.region.GetMr())
		s.peer.Send(s.read(0, 0, mtu))
		lab.Require("bytes that are given", len(payloads(s.rest()))).To(BeZero())
	})
})

var _ = rules.Add(harness.Rule{
	ID: "PEER-4",
	Statement: "A send that finds no receive gets an RNR NAK with the QP's timer, and is taken when it comes again. " +
		"An ACK never grants more credits than there are receives, and that of a QP with an SRQ gives no count.",
	Source: "InfiniBand Architecture 9.7.5.2.8, 9.7.7.2",
}, func(lab *harness.Lab) {
	It("asks the sender to wait", harness.ByDriver, func() {
		timer := lab.Rand().Uint32N(32)
		s := open(lab).connect(func(_, rtr, _ *wire.ModifyQp) { rtr.MinRnrTimer = &timer })
		send := s.packet(wire.Packet_SEND_ONLY, 0, 8)
		s.peer.Send(send)
		lab.Require("it has the QP's timer", s.gets("the answer", "RNR NAK of 0")[0].GetCode() == timer).To(BeTrue())
		s.qp.Post(1)
		s.peer.Send(send)
		s.gets("the answer once there is a receive", "ACK 0")
		s.ends("the receive", success)
	})

	It("grants no credit that it has not", harness.ByDriver, func() {
		const posted = 3
		s := open(lab).connect()
		s.qp.Post(posted)
		for i := range posted {
			s.peer.Send(s.packet(wire.Packet_SEND_ONLY, i, 8))
			code := s.gets("the answer", fmt.Sprint("ACK ", i))[0].GetCode()
			lab.Require("the credits are true", code == wire.NoCreditLimit || wire.CreditsOf(code) < int64(posted-i)).
				To(BeTrue())
		}
	})

	It("gives no count for an SRQ", harness.ByDriver, traffic.NeedsSRQ, func() {
		s := open(lab)
		srq := s.NewSRQ()
		srq.Post(3)
		s.join(srq.Attach(traffic.RC), traffic.RC).peer.Send(s.packet(wire.Packet_SEND_ONLY, 0, 8))
		lab.Require("the credit code", s.gets("the answer", "ACK 0")[0].GetCode()).
			To(BeEquivalentTo(wire.NoCreditLimit))
	})
})
