package nic

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// grhBytes is the room before a datagram's payload. It stays unwritten if there is no route header.
const grhBytes = 40

// nextDatagram completes a send as it leaves, since nothing will acknowledge it.
func (q *QP) nextDatagram() *wire.Packet {
	if !q.fetchForWire() {
		return nil
	}
	r := &q.requests[0]
	packet := &wire.Packet{
		Opcode:        wire.PacketKind{Datagram: true, First: true, Last: true, Immediate: r.kind.Immediate}.Opcode(),
		DestinationQp: r.DestinationQP, Psn: onWire(q.attr.GetSendPsn(), int64(q.retired)),
		Qkey: r.QKey, RouteHeader: r.RouteHeader, Solicited: r.Solicited, Immediate: r.Immediate,
		Payload: make([]byte, min(r.length, uint64(q.nic.config.MTU))),
	}
	switch {
	case !r.kind.Sends:
		q.failRequest(wire.Status_LOC_QP_OP_ERR)
	case r.length > uint64(q.nic.config.MTU):
		q.failRequest(wire.Status_LOC_LEN_ERR)
	case !q.read(r, 0, packet.Payload):
		q.failRequest(wire.Status_LOC_PROT_ERR)
	default:
		q.retire(wire.Status_SUCCESS)
		return packet
	}
	return nil
}

func (q *QP) onDatagram(packet *wire.Packet) {
	if packet.GetQkey() != q.attr.GetQkey() || !q.takeReceive() {
		return
	}
	header := packet.GetRouteHeader()
	q.received = grhBytes - uint64(len(header))
	if q.fillReceive(slices.Concat(header, packet.GetPayload())) == wire.Status_SUCCESS {
		q.received = grhBytes + uint64(len(packet.GetPayload()))
		q.deliver(packet)
	}
}
