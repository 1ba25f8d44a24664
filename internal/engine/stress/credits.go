package stress

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/nic"
)

// psnRange is what one connection uses at most. By it, packets are told from those of an earlier one.
const psnRange = 1 << 14

// position counts packets from the start of the connection.
func (l link) position(packet *wire.Packet) int64 {
	return int64((packet.GetPsn() - l.requester.toRTS.GetSendPsn()) % lab.PSNs)
}

// auditPackets checks that each requester has kept to its credits, and each responder to its receives.
func (p *player) auditPackets() {
	if len(p.links)+len(p.mishaps) == 0 || len(p.links) > fewObjects {
		return
	}
	var log *wire.PacketLog
	p.ask(func(ctx context.Context, device wire.SoftDeviceClient) (err error) {
		const wholeLog = 64 << 20
		log, err = device.Packets(ctx, &wire.PacketsRequest{}, grpc.MaxCallRecvMsgSize(wholeLog))
		return err
	})
	bySource := map[uint32][]*wire.Flight{}
	for _, flight := range log.GetFlights() {
		source := flight.GetPacket().GetSourceQp()
		bySource[source] = append(bySource[source], flight)
	}
	for _, mishap := range p.mishaps {
		if slices.ContainsFunc(bySource[mishap.GetSourceQp()], func(flight *wire.Flight) bool {
			arrivals := flight.GetArrivalsNs()
			return len(arrivals) == len(mishap.GetLateNs()) &&
				(len(arrivals) != 1 || arrivals[0]-flight.GetSentNs() >= mishap.GetLateNs()[0])
		}) {
			p.totals.Fired[packetMishap]++
		}
	}
	if log.GetForgotten() > 0 {
		return
	}
	for _, l := range p.links {
		flights := func(from, to *life, responses bool) []*wire.Flight {
			return slices.DeleteFunc(slices.Clone(bySource[from.qp.number]), func(flight *wire.Flight) bool {
				packet := flight.GetPacket()
				return packet.IsResponse() != responses || packet.GetOpcode() >= wire.Packet_DATAGRAM ||
					packet.GetDestinationQp() != to.qp.number || l.position(packet) >= psnRange
			})
		}
		acks := slices.DeleteFunc(flights(l.responder, l.requester, true), func(flight *wire.Flight) bool {
			return !flight.GetPacket().HasAnswer() || flight.GetPacket().GetAnswer() != wire.Packet_ACK ||
				len(flight.GetArrivalsNs()) == 0
		})
		slices.SortStableFunc(acks, func(a, b *wire.Flight) int { return cmp.Compare(arrival(a), arrival(b)) })
		if requests := flights(l.requester, l.responder, false); l.requester.qp.asked.GetPacketCredits() {
			p.auditPacketCredits(l, requests, acks)
		} else {
			p.auditMessageCredits(l, requests, acks)
		}
	}
}

func arrival(flight *wire.Flight) int64 { return slices.Min(flight.GetArrivalsNs()) }

// auditPacketCredits takes a read for the packets of its response.
func (p *player) auditPacketCredits(l link, requests, acks []*wire.Flight) {
	limit, mtu := int64(1), l.requester.toRTR.GetMtu()
	for _, request := range requests {
		for ; len(acks) > 0 && arrival(acks[0]) <= request.GetSentNs(); acks = acks[1:] {
			limit = max(limit, l.position(acks[0].GetPacket())+1+nic.CreditsOf(acks[0].GetPacket().GetCode()))
		}
		packet, span := request.GetPacket(), uint32(1)
		if packet.GetOpcode() == wire.Packet_READ_REQUEST {
			span = max((packet.GetLength()+mtu-1)/mtu, 1)
		}
		end := l.position(packet) + int64(span)
		p.require(end <= limit, "a requester sends more packets than it was granted",
			"#%d reached packet %d, with a grant up to %d", l.requester.qp.handle, end, limit)
	}
}

// auditMessageCredits counts sends alone, of which there can be no more than receives, and one.
func (p *player) auditMessageCredits(l link, requests, acks []*wire.Flight) {
	for _, ack := range acks {
		code, posted := ack.GetPacket().GetCode(), l.responder.queue.total
		p.require(code == nic.NoLimit || nic.CreditsOf(code) <= int64(posted),
			"a responder advertises more receives than were posted",
			"#%d advertised %d of %d", l.responder.qp.handle, nic.CreditsOf(code), posted)
	}
	var limit, sends int64
	newest := int64(-1)
	for _, request := range requests {
		for ; len(acks) > 0 && arrival(acks[0]) <= request.GetSentNs(); acks = acks[1:] {
			if acks[0].GetPacket().GetCode() == nic.NoLimit {
				return
			}
			limit = max(limit, int64(acks[0].GetPacket().GetMsn())+nic.CreditsOf(acks[0].GetPacket().GetCode()))
		}
		packet := request.GetPacket()
		if l.position(packet) <= newest {
			continue
		}
		if newest = l.position(packet); slices.Contains([]wire.Packet_Opcode{wire.Packet_SEND_FIRST,
			wire.Packet_SEND_ONLY, wire.Packet_SEND_ONLY_IMM}, packet.GetOpcode()) {
			sends++
			p.require(sends <= limit+1, "a requester sends more than one message past its credits",
				"#%d started send %d, with a limit of %d", l.requester.qp.handle, sends, limit)
		}
	}
}
