package peer

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// refuses declares a spec whose last packet must get a NAK, end the QP and change no memory.
func refuses(lab *harness.Lab, text string, code int, requests func(*script) []*wire.Packet) {
	GinkgoHelper()
	It("refuses "+text, harness.ByDriver, func() {
		s := open(lab).connect()
		s.qp.PostOne(regionBytes)
		packets := requests(s)
		s.peer.Send(packets...)
		check, last := "the answer to "+text, len(packets)-1
		if s.gets(check, fmt.Sprint("NAK ", code, " of ", last)) == nil {
			return
		}
		s.Failed("the receive that was posted", s.qp.Completions(1))
		lab.Require("the QP's state", s.qp.State()).To(Equal(wire.QpState_ERR))
		// The packets before the last may have been written.
		s.Contains("bytes that "+text+" has changed", 0, &wire.Span{Mr: s.region.GetMr(), Offset: uint64(last * mtu),
			Length: uint32(regionBytes - last*mtu)})
	})
}

func just(packets ...*wire.Packet) []*wire.Packet { return packets }

func with(p *wire.Packet, change func(*wire.Packet)) []*wire.Packet {
	change(p)
	return just(p)
}

var _ = rules.Add(harness.Rule{
	ID: "PEER-5",
	Statement: "A request whose key or range is not a region's gets the NAK for an access error, moves nothing, and " +
		"leaves the QP in ERR.",
	Source: "InfiniBand Architecture 9.7.4.1.5, 9.7.5.2.3",
}, func(lab *harness.Lab) {
	for text, requests := range map[string]func(*script) []*wire.Packet{
		"a write under a stale key": func(s *script) []*wire.Packet {
			return with(s.write(0, 0), func(p *wire.Packet) { p.Key ^= 1 })
		},
		"a read under a key that was never given": func(s *script) []*wire.Packet {
			return with(s.read(0, 0, 8), func(p *wire.Packet) { p.Key = ^uint32(0) })
		},
		"a write that ends past its region": func(s *script) []*wire.Packet {
			return just(s.write(0, regionBytes-4))
		},
		"a read that starts before its region": func(s *script) []*wire.Packet {
			return just(s.read(0, -4, 8))
		},
		"a read whose end wraps": func(s *script) []*wire.Packet {
			return with(s.read(0, 0, mtu), func(p *wire.Packet) { p.Address = ^uint64(7) })
		},
		"a first packet of a write of 2 GiB": func(s *script) []*wire.Packet {
			return just(s.remote(s.packet(wire.Packet_WRITE_FIRST, 0, mtu), 0, 1<<31))
		},
		"an atomic past its region": func(s *script) []*wire.Packet { return just(s.add(0, regionBytes)) },
	} {
		refuses(lab, text, accessError, requests)
	}
})

var _ = rules.Add(harness.Rule{
	ID: "PEER-6",
	Statement: "A request whose lengths disagree, whose opcode cannot follow the one before, or whose word is not " +
		"aligned gets the NAK for an invalid request. It writes nothing, and leaves the QP in ERR.",
	Source: "InfiniBand Architecture 9.7.4.1.4, 9.7.4.1.6, 9.7.5.2.4",
}, func(lab *harness.Lab) {
	first := func(s *script, length int) *wire.Packet {
		return s.remote(s.packet(wire.Packet_WRITE_FIRST, 0, mtu), 0, length)
	}
	for text, requests := range map[string]func(*script) []*wire.Packet{
		"a write with more bytes than it says": func(s *script) []*wire.Packet {
			return just(s.remote(s.packet(wire.Packet_WRITE_ONLY, 0, 64), 0, 8))
		},
		"a write with fewer bytes than it says": func(s *script) []*wire.Packet {
			return just(s.remote(s.packet(wire.Packet_WRITE_ONLY, 0, 8), 0, 64))
		},
		"a write that says that it is empty, and is not": func(s *script) []*wire.Packet {
			return just(s.remote(s.packet(wire.Packet_WRITE_ONLY, 0, 64), 0, 0))
		},
		"a last packet that runs past its write": func(s *script) []*wire.Packet {
			return just(first(s, mtu+8), s.packet(wire.Packet_WRITE_LAST, 1, mtu))
		},
		"a middle packet that runs past its write": func(s *script) []*wire.Packet {
			return just(first(s, mtu+8), s.packet(wire.Packet_WRITE_MIDDLE, 1, mtu))
		},
		"a packet above the MTU": func(s *script) []*wire.Packet {
			return just(s.packet(wire.Packet_SEND_ONLY, 0, mtu+4))
		},
		"a first packet below the MTU": func(s *script) []*wire.Packet {
			return just(s.packet(wire.Packet_SEND_FIRST, 0, mtu-4))
		},
		"a middle packet with no first": func(s *script) []*wire.Packet {
			return just(s.packet(wire.Packet_SEND_MIDDLE, 0, mtu))
		},
		"a send's last packet in a write": func(s *script) []*wire.Packet {
			return just(first(s, 2*mtu), s.packet(wire.Packet_SEND_LAST, 1, 8))
		},
		"a new message in a send": func(s *script) []*wire.Packet {
			return just(s.packet(wire.Packet_SEND_FIRST, 0, mtu), s.write(1, mtu))
		},
		"an atomic that is not aligned": func(s *script) []*wire.Packet { return just(s.add(0, 4)) },
	} {
		refuses(lab, text, invalidRequest, requests)
	}
})

var _ = rules.Add(harness.Rule{
	ID: "PEER-7",
	Statement: "A packet that is cut short, damaged or meant for someone else is dropped in silence. No packet, of " +
		"any opcode or length, harms the kernel or writes outside the memory that it is allowed.",
	Source: "InfiniBand Architecture 9.6.1",
}, func(lab *harness.Lab) {
	// The offsets in the base transport header.
	const flags, partition, destination, baseBytes = 1, 2, 7, 12
	drops := func(text string, datagrams func(s *script, write []byte) [][]byte) {
		GinkgoHelper()
		It("drops "+text, harness.ByDriver, func() {
			s := open(lab).connect()
			s.peer.SendDatagrams(datagrams(s, s.peer.Headers(s.write(0, 0)))...)
			s.getsNothing("answers to " + text)
			s.holds("memory after "+text, s.region)
			s.peer.Send(s.write(0, 0))
			s.gets("the answer to a sound request then", "ACK 0")
		})
	}
	flipping := func(offset int, bits byte) func(*script, []byte) [][]byte {
		return func(s *script, write []byte) [][]byte {
			write[offset] ^= bits
			return [][]byte{s.peer.Datagram(write)}
		}
	}

	drops("one of another version", flipping(flags, 1))
	drops("one of another partition", flipping(partition, 1))
	drops("one for a QP that does not exist", flipping(destination-1, 0x40))
	drops("one of another transport", flipping(0, 0x20))
	drops("one whose CRC is wrong", func(s *script, write []byte) [][]byte {
		datagram := s.peer.Datagram(write)
		datagram[len(datagram)-1] ^= 1
		return [][]byte{datagram}
	})
	drops("one from another address", func(s *script, write []byte) [][]byte {
		stranger := *s.peer
		stranger.Own = stranger.Own.Next()
		return [][]byte{stranger.Datagram(write)}
	})
	drops("one that is cut short in its headers", func(s *script, write []byte) (datagrams [][]byte) {
		for length := range len(write) - 8 {
			datagrams = append(datagrams, s.peer.Datagram(write[:length]))
		}
		return datagrams
	})

	for _, transport := range traffic.All {
		It("bears each opcode with made-up headers, over "+transport.String(), harness.ByDriver, func() {
			const opcodesOfTransport, longest, repeats = 32, 48, 3
			s, random := open(lab), lab.Rand()
			// The region is the middle of its memory.
			memory := s.Create(&wire.MapMemory{Length: 3 * regionBytes})
			whole := s.Create(&wire.RegMr{Pd: s.WithNewPD().PD, Memory: memory, Length: 3 * regionBytes})
			made := s.Must(s.NewHandle(), &wire.RegMr{Pd: s.PD, Memory: memory, Offset: regionBytes,
				Length: regionBytes, Access: s.Device().WidestAccess()}).Result()
			s.address, s.key = made.GetAddress(), made.GetKey()
			own := map[wire.QpType]int{traffic.UC: 1, traffic.UD: 3}[transport]
			shapes := []traffic.Shape{traffic.OnCQ(s.Create(&wire.CreateCq{Context: s.Context,
				Entries: traffic.Roomy})),
				traffic.Depths(1, 1)}
			var datagrams [][]byte
			// The first bad request ends a QP, so each of the transport's own opcodes gets several.
			for opcode := range 256 {
				ofTransport := opcode/opcodesOfTransport == own
				for range map[bool]int{false: 1, true: repeats}[ofTransport] {
					if ofTransport || opcode == 0 {
						s.join(s.NewShaped(transport, shapes...), transport).qp.PostOne(mtu)
					}
					lengths := []int{0, 1, 8, mtu, regionBytes, 1 << 31}
					sound := s.remote(s.packet(wire.Packet_WRITE_ONLY, 0,
						random.IntN(2)*8+random.IntN(2)*random.IntN(longest)),
						[]int{0, 8, regionBytes - 8, regionBytes - 1}[random.IntN(4)],
						lengths[random.IntN(len(lengths))])
					if transport == traffic.UD {
						sound.Opcode, sound.Qkey = wire.Packet_DATAGRAM, harness.QKey
					}
					headers := s.peer.Headers(sound)
					headers[0], headers[flags] = byte(opcode), byte(random.IntN(4)<<4*random.IntN(2))
					cut := random.IntN(2) * random.IntN(len(headers)-baseBytes+1)
					datagrams = append(datagrams, s.peer.Datagram(headers[:len(headers)-cut]))
				}
			}
			s.peer.SendDatagrams(datagrams...)
			s.peer.Discard(lab.Quiet())
			s.Contains("bytes changed outside the region", 0, &wire.Span{Mr: whole, Length: regionBytes},
				&wire.Span{Mr: whole, Offset: 2 * regionBytes, Length: regionBytes})
			scenario.WorksAnew(lab)
		})
	}
})
