package nic

import "github.com/rdmacheck/rdmacheck/harness/wire"

// nextUnreliable completes a request of UC as its last packet leaves, since nothing will acknowledge it.
func (q *QP) nextUnreliable() *wire.Packet {
	if q.next == q.unassigned && !q.fetchForWire() {
		return nil
	}
	r := &q.requests[0]
	packet, status := q.buildRequest(r, q.next+1)
	if status != wire.Status_SUCCESS {
		if !q.sendStall.waiting {
			q.failRequest(status)
		}
		return nil
	}
	packet.Unreliable = true
	if q.next++; q.next == r.end {
		q.retire(wire.Status_SUCCESS)
	}
	return packet
}

// onUnreliable drops a message of which a packet is missing, and starts afresh with the next.
func (q *QP) onUnreliable(packet *wire.Packet) {
	switch at := fromWire(packet.GetPsn(), q.attr.GetRecvPsn(), q.expected); {
	case packet.Kind().First:
		q.expected, q.inside = at, false
		q.execute(packet)
	case at == q.expected && q.inside:
		q.execute(packet)
	default:
		q.inside = false
	}
}
