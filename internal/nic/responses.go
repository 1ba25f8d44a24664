package nic

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A response waits for the port. That of a read is a run of packets, each read
// from memory as it leaves.
type response struct {
	opcode    wire.Packet_Opcode
	at        int64
	answer    wire.Packet_Answer
	code, msn uint32
	original  uint64

	source     Entry
	first, end int64
}

func (r response) isRead() bool { return r.opcode == wire.Packet_READ_FIRST }

func (r response) isBareACK() bool {
	return r.opcode == wire.Packet_ACKNOWLEDGE && r.answer == wire.Packet_ACK
}

func (q *QP) readResponse(at int64, source Entry) response {
	return response{opcode: wire.Packet_READ_FIRST, at: at, msn: q.msn, source: source, first: at,
		end: at + q.packetsFor(uint64(source.Length))}
}

// respond lets a newer ACK stand in for one that has not left, and a repeated
// read for the rest of its earlier response.
func (q *QP) respond(r response) {
	if q.Type == wire.QpType_UC {
		return
	}
	replaced := -1
	if last := len(q.responses) - 1; last >= 0 && r.isBareACK() && q.responses[last].isBareACK() {
		replaced = last
	} else if r.isRead() {
		replaced = slices.IndexFunc(q.responses, func(other response) bool {
			return other.isRead() && other.end == r.end
		})
	}
	if replaced >= 0 {
		q.responses[replaced] = r
	} else {
		q.responses = append(q.responses, r)
	}
	q.nic.wake(q)
}

func (q *QP) acknowledgeAll() {
	q.respond(response{opcode: wire.Packet_ACKNOWLEDGE, at: q.expected - 1, msn: q.msn})
}

// refuse answers the expected packet with a NAK of either kind. UC only drops the rest of its message.
func (q *QP) refuse(answer wire.Packet_Answer, code uint32) {
	q.refused, q.inside = true, q.inside && q.Type != wire.QpType_UC
	q.respond(response{opcode: wire.Packet_ACKNOWLEDGE, at: q.expected, answer: answer, code: code, msn: q.msn})
}

// answerAgain is for a packet that was executed before. Only a read is executed again.
func (q *QP) answerAgain(at int64, packet *wire.Packet) {
	switch kind := packet.Kind(); {
	case kind.Read:
		read := q.readResponse(at, targetOf(packet))
		if read.end <= q.expected && q.permits(read.source, wire.Access_REMOTE_READ) {
			q.respond(read)
		}
	case kind.Atomic:
		if i := slices.IndexFunc(q.atomics, func(r response) bool { return r.at == at }); i >= 0 {
			q.respond(q.atomics[i])
		}
	default:
		q.acknowledgeAll()
	}
}

func (q *QP) nextResponse() *wire.Packet {
	r := &q.responses[0]
	packet := &wire.Packet{
		Opcode: r.opcode, Psn: onWire(q.attr.GetRecvPsn(), r.at), Answer: r.answer, Code: r.code,
		Msn: r.msn & sequenceMask, Original: r.original,
	}
	if r.answer == wire.Packet_ACK {
		packet.Code = q.credits.Code(q.receives().Len(), q.SRQ != nil)
	}
	if r.isRead() {
		offset, size := q.packetSpan(uint64(r.source.Length), r.at-r.first)
		packet.Opcode = wire.PacketKind{Read: true, Response: true, First: r.at == r.first,
			Last: r.at+1 == r.end}.Opcode()
		packet.Payload = make([]byte, size)
		err := q.nic.gather(q.user(), []Entry{r.source}, wire.Access_REMOTE_READ, offset, packet.Payload)
		if err != nil && q.awaits(err, r.at, Fault{Remote: new(r.source), Done: offset}) {
			// The requester will ask for the rest again.
			*r = response{opcode: wire.Packet_ACKNOWLEDGE, at: r.at, answer: wire.Packet_RNR_NAK,
				code: q.attr.GetMinRnrTimer(), msn: r.msn}
			return q.nextResponse()
		}
		if err != nil {
			// The region went while it was being read.
			q.responses = nil
			q.Fail(wire.EventType_QP_ACCESS_ERR)
			return &wire.Packet{Opcode: wire.Packet_ACKNOWLEDGE, Psn: packet.GetPsn(), Answer: wire.Packet_NAK,
				Code: nakAccess, Msn: packet.GetMsn()}
		}
	}
	r.at++
	if !r.isRead() || r.at == r.end {
		q.responses = q.responses[1:]
	}
	return packet
}
