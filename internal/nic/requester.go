package nic

import (
	"slices"
	"sort"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// requester is the sending half of a QP. Its positions count packets, and a read
// counts as many as its response has.
type requester struct {
	// requests have been fetched and have not ended, oldest first.
	requests []request
	retired  uint32
	// unacked <= next <= unsent <= unassigned. next falls back for a retransmission.
	unacked, next, unsent, unassigned int64
	// awaited has the end of each read or atomic request whose response is due.
	awaited []int64

	// These start afresh whenever unacked moves.
	retries, rnrRetries  uint32
	wentBack, waitsOnRNR bool

	sendStall stall
}

type request struct {
	Send
	kind       ops.Opcode
	length     uint64
	first, end int64
	// data is for its completion.
	data []byte
}

// window keeps what is unacknowledged within half of the PSN space.
const window = 1 << 22

const atomicBytes = 8

func (q *QP) fetch() bool {
	if q.Sends.Len() == 0 || q.draining {
		return false
	}
	r := request{Send: q.Sends.Pop(), first: q.unassigned, end: q.unassigned}
	r.kind, r.length = ops.OpcodeOf(r.Opcode), r.Length()
	switch {
	case r.Perform != nil:
	case !r.kind.CarriedBy(q.Type):
		r.Perform = func() wire.Status { return wire.Status_LOC_QP_OP_ERR }
	case r.Opcode == wire.Opcode_LOCAL_INV:
		r.Perform = func() wire.Status { return q.invalidateOwn(r.Remote.Key) }
	default:
		r.end += q.packetsFor(r.length)
	}
	q.requests, q.unassigned = append(q.requests, r), r.end
	return true
}

// fetchForWire reports whether it has fetched a request that has packets.
func (q *QP) fetchForWire() bool {
	newestIsLocal := func() bool { return len(q.requests) > 0 && q.requests[len(q.requests)-1].Perform != nil }
	if !newestIsLocal() && !q.fetch() {
		return false
	}
	if !newestIsLocal() {
		return true
	}
	if len(q.requests) == 1 {
		q.perform()
	}
	return false
}

// perform ends the oldest request, which sends nothing.
func (q *QP) perform() {
	if status := q.requests[0].Perform(); status != wire.Status_SUCCESS {
		q.failRequest(status)
		return
	}
	q.retire(wire.Status_SUCCESS)
	q.nic.config.Clock.After(0, q.Ring)
}

// read fills data with the request's own bytes from an offset. It fails also while it waits for a page.
func (q *QP) read(r *request, offset uint64, data []byte) bool {
	if len(r.Inline) > 0 {
		return copy(data, r.Inline[offset:]) == len(data)
	}
	err := q.nic.gather(q.user(), r.Local, wire.Access_LOCAL_READ, offset, data)
	q.awaits(err, r.first, Fault{Requester: true, ID: r.ID, Done: offset})
	return err == nil
}

func (q *QP) nextRequest() *wire.Packet {
	if q.waitsOnRNR || q.next-q.unacked >= window || (q.next == q.unassigned && !q.fetchForWire()) {
		return nil
	}
	index := sort.Search(len(q.requests), func(i int) bool { return q.requests[i].end > q.next })
	r, fresh := &q.requests[index], q.next == q.unsent
	next := Next{Packet: q.next, Starts: q.next == r.first, TakesReceive: r.kind.TakesReceive()}
	end := q.endOfRetransmission(r)
	if fresh {
		end = q.endOfFreshPacket(r, next)
	}
	if end <= q.next {
		return nil
	}

	packet, status := q.buildRequest(r, end)
	if status != wire.Status_SUCCESS {
		// Requests end in order, so a bad one waits for those before it.
		if index == 0 && !q.sendStall.waiting {
			q.failRequest(status)
		}
		return nil
	}
	q.next = end
	if fresh {
		q.unsent = end
		q.credits.Spend(next)
		if r.kind.Fetches() {
			q.awaited = append(q.awaited, end)
		}
	}
	if !q.timer.IsSet() {
		q.restartTimer()
	}
	return packet
}

// endOfFreshPacket returns the position after the next packet, or no later one if
// that must wait. A read is asked for in pieces that fit the credits.
func (q *QP) endOfFreshPacket(r *request, next Next) int64 {
	packets := int64(1)
	switch {
	case r.Fenced && next.Starts && len(q.awaited) > 0,
		r.kind.Fetches() && len(q.awaited) >= max(int(q.attr.GetMaxRdAtomic()), 1):
		packets = 0
	case r.kind.Fetches():
		packets = r.end - q.next
	}
	return q.next + min(packets, q.credits.Room(next))
}

// endOfRetransmission keeps a read to the piece that the responder has seen.
func (q *QP) endOfRetransmission(r *request) int64 {
	if piece, _ := slices.BinarySearch(q.awaited, q.next+1); r.kind.Fetches() && piece < len(q.awaited) {
		return q.awaited[piece]
	}
	return q.next + 1
}

func (q *QP) buildRequest(r *request, end int64) (*wire.Packet, wire.Status) {
	offset, size := q.packetSpan(r.length, q.next-r.first)
	packet := &wire.Packet{Psn: onWire(q.attr.GetSendPsn(), q.next), Address: r.Remote.Address,
		Key: r.Remote.Key, Srq: r.SRQ}
	switch {
	case r.length > MaxMessage, r.kind.Atomic && r.length != atomicBytes:
		return nil, wire.Status_LOC_LEN_ERR
	case r.kind.Sends, r.kind.Writes:
		last := end == r.end
		packet.Opcode = wire.PacketKind{Send: r.kind.Sends, Write: r.kind.Writes,
			First: q.next == r.first, Last: last, Immediate: r.kind.Immediate && last,
			Invalidate: r.kind.Invalidates && last}.Opcode()
		packet.Length, packet.Payload = uint32(r.length), make([]byte, size)
		packet.Immediate, packet.Solicited, packet.InvalidatedKey = r.Immediate, r.Solicited && last, r.Remote.Key
		if !q.read(r, offset, packet.Payload) {
			return nil, wire.Status_LOC_PROT_ERR
		}
	case r.kind.Reads:
		lastOffset, lastSize := q.packetSpan(r.length, end-1-r.first)
		packet.Opcode, packet.Length = wire.Packet_READ_REQUEST, uint32(lastOffset+lastSize-offset)
		packet.Address += offset
	case r.Opcode == wire.Opcode_ATOMIC_CMP_AND_SWP:
		packet.Opcode, packet.Compare, packet.SwapOrAdd = wire.Packet_COMPARE_SWAP, r.CompareOrAdd, r.Swap
	case r.Opcode == wire.Opcode_ATOMIC_FETCH_AND_ADD:
		packet.Opcode, packet.SwapOrAdd = wire.Packet_FETCH_ADD, r.CompareOrAdd
	default:
		return nil, wire.Status_LOC_QP_OP_ERR
	}
	return packet, wire.Status_SUCCESS
}

// retire ends the oldest request. A failure completes even if it is not signalled.
func (q *QP) retire(status wire.Status) {
	r := q.requests[0]
	q.requests = q.requests[1:]
	q.retired++
	defer q.noteDrained()
	completion := &wire.Completion{Id: r.ID, Status: status}
	if status == wire.Status_SUCCESS {
		if !r.Signaled {
			return
		}
		completion.Opcode, completion.Length = r.kind.Completion, uint32(r.length)
	}
	q.complete(q.SendCQ, Completion{Completion: completion, IsSend: true, Retired: q.retired, Data: r.data})
}

func (q *QP) failRequest(status wire.Status) {
	q.owesDrained = false
	q.retire(status)
	if q.nic.config.HasSQE && (q.Type == wire.QpType_UC || q.Type == wire.QpType_UD) {
		q.draining, q.stopped = false, true
		q.flushSends()
	} else {
		q.enterError()
	}
}
