package checker

import (
	"cmp"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A link is one direction of a connection that was sound.
type link struct{ requester, responder *Life }

// PSNRange is what one connection uses at most. By it, packets are told from those of an earlier one.
const PSNRange = 1 << 14

// position counts packets from the start of the connection.
func (l link) position(packet *wire.Packet) int64 {
	return int64((packet.GetPsn() - l.requester.toRTS.GetSendPsn()) % ops.PSNs)
}

// WantsPackets reports whether the device's log of packets would show anything, and is not too long.
func (s *State) WantsPackets() bool {
	return len(s.links)+len(s.Mishaps) > 0 && len(s.links) <= FewObjects
}

// checkPackets checks that each requester has kept to its credits, and each responder to its receives.
func (s *State) checkPackets(log *wire.PacketLog) {
	if log.GetForgotten() > 0 {
		return
	}
	bySource := map[uint32][]*wire.Flight{}
	for _, flight := range log.GetFlights() {
		source := flight.GetPacket().GetSourceQp()
		bySource[source] = append(bySource[source], flight)
	}
	for _, l := range s.links {
		flights := func(from, to *Life, responses bool) []*wire.Flight {
			return lists.Keep(bySource[from.qp.Number], func(flight *wire.Flight) bool {
				packet := flight.GetPacket()
				return packet.IsResponse() == responses && !packet.Kind().Datagram &&
					packet.GetDestinationQp() == to.qp.Number && l.position(packet) < PSNRange
			})
		}
		acks := slices.DeleteFunc(flights(l.responder, l.requester, true), func(flight *wire.Flight) bool {
			return !flight.GetPacket().IsACK() || len(flight.GetArrivalsNs()) == 0
		})
		slices.SortStableFunc(acks, func(a, b *wire.Flight) int { return cmp.Compare(arrival(a), arrival(b)) })
		if requests := flights(l.requester, l.responder, false); l.requester.qp.Asked.GetPacketCredits() {
			s.checkPacketCredits(l, requests, acks)
		} else {
			s.checkMessageCredits(l, requests, acks)
		}
	}
}

func arrival(flight *wire.Flight) int64 { return slices.Min(flight.GetArrivalsNs()) }

// checkPacketCredits takes a read for the packets of its response.
func (s *State) checkPacketCredits(l link, requests, acks []*wire.Flight) {
	limit, mtu := int64(1), l.requester.toRTR.GetMtu()
	for _, request := range requests {
		for ; len(acks) > 0 && arrival(acks[0]) <= request.GetSentNs(); acks = acks[1:] {
			limit = max(limit, l.position(acks[0].GetPacket())+1+wire.CreditsOf(acks[0].GetPacket().GetCode()))
		}
		packet, span := request.GetPacket(), uint32(1)
		if packet.Kind().Read {
			span = max((packet.GetLength()+mtu-1)/mtu, 1)
		}
		end := l.position(packet) + int64(span)
		s.require(end <= limit, "a requester sends more packets than it was granted",
			"#%d reached packet %d, with a grant up to %d", l.requester.qp.Handle, end, limit)
	}
}

// checkMessageCredits counts sends alone, of which there can be no more than receives, and one.
func (s *State) checkMessageCredits(l link, requests, acks []*wire.Flight) {
	for _, ack := range acks {
		code, posted := ack.GetPacket().GetCode(), l.responder.Queue.total
		s.require(code == wire.NoCreditLimit || wire.CreditsOf(code) <= int64(posted),
			"a responder advertises more receives than were posted",
			"#%d advertised %d of %d", l.responder.qp.Handle, wire.CreditsOf(code), posted)
	}
	var limit, sends int64
	newest := int64(-1)
	for _, request := range requests {
		for ; len(acks) > 0 && arrival(acks[0]) <= request.GetSentNs(); acks = acks[1:] {
			if acks[0].GetPacket().GetCode() == wire.NoCreditLimit {
				return
			}
			limit = max(limit, int64(acks[0].GetPacket().GetMsn())+wire.CreditsOf(acks[0].GetPacket().GetCode()))
		}
		packet := request.GetPacket()
		if l.position(packet) > newest && packet.Kind().Send && packet.Kind().First {
			sends++
			s.require(sends <= limit+1, "a requester sends more than one message past its credits",
				"#%d started send %d, with a limit of %d", l.requester.qp.Handle, sends, limit)
		}
		newest = max(newest, l.position(packet))
	}
}
