package nic

import (
	"cmp"
	"encoding/binary"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// responder is the receiving half of a QP.
type responder struct {
	// expected is the position of the next new packet.
	expected int64
	msn      uint32
	// refused keeps it silent about later packets, until the expected one comes again.
	refused bool

	// inside is set between the first and the last packet of a send or a write.
	inside, writing bool
	received        uint64
	target          Entry
	// receive has been taken and not completed.
	receive *Recv

	responses []response
	// atomics has the latest answers, since an atomic must not be done twice.
	atomics []response

	receiveStall stall
}

func (q *QP) onRequest(packet *wire.Packet) {
	switch at := fromWire(packet.GetPsn(), q.attr.GetRecvPsn(), q.expected); {
	case at < q.expected:
		q.count(Duplicate)
		q.answerAgain(at, packet)
	case at > q.expected:
		if !q.refused {
			q.count(OutOfSequence)
			q.refuse(wire.Packet_NAK, nakSequence)
		}
	default:
		q.refused = false
		q.execute(packet)
	}
}

func (q *QP) execute(packet *wire.Packet) {
	kind, size, mtu := packet.Kind(), uint32(len(packet.GetPayload())), q.attr.GetMtu()
	inSequence := kind.First != q.inside && (kind.First || kind.Write == q.writing)
	if !inSequence || size > mtu || (!kind.Last && size != mtu) {
		q.reject(nakInvalidRequest)
		return
	}
	if kind.First {
		q.writing, q.received, q.target = kind.Write, 0, targetOf(packet)
	}
	switch {
	case kind.First && q.Type == wire.QpType_XRC_RECV && !q.turnTo(packet.GetSrq()):
		q.reject(nakInvalidRequest)
	case kind.Read:
		q.executeRead()
	case kind.Atomic:
		q.executeAtomic(packet)
	case q.receive == nil && (!kind.Write || kind.Immediate) && !q.takeReceive():
		q.count(NoReceive)
		q.putOff()
	case kind.Write:
		q.executeWrite(packet)
	default:
		q.executeSend(packet)
	}
}

func (q *QP) putOff() { q.refuse(wire.Packet_RNR_NAK, q.attr.GetMinRnrTimer()) }

// wrote reports whether a write to the target has succeeded, and otherwise answers the packet.
func (q *QP) wrote(err error) bool {
	switch {
	case err == nil:
	case q.awaits(err, q.expected, Fault{Writes: true, Remote: new(q.target), Done: q.received}):
		q.putOff()
	default:
		q.reject(nakAccess)
	}
	return err == nil
}

// turnTo has an XRC_RECV QP serve one message with the queues and the PD of an SRQ.
func (q *QP) turnTo(number uint32) bool {
	srq := q.FindSRQ(number)
	if srq != nil {
		q.SRQ, q.RecvCQ, q.PD = srq, srq.CQ, srq.PD
	}
	return srq != nil
}

func targetOf(packet *wire.Packet) Entry {
	return Entry{Address: packet.GetAddress(), Length: packet.GetLength(), Key: packet.GetKey()}
}

func (q *QP) accept(packet *wire.Packet) {
	q.received += uint64(len(packet.GetPayload()))
	q.inside = !packet.Kind().Last
	if !q.inside {
		q.msn++
		if q.writing {
			q.count(WriteReceived)
		}
		if !q.writing || packet.HasImmediate() {
			q.deliver(packet)
		}
	}
	q.expected++
	q.acknowledgeAll()
}

// permits checks the QP's own access flags, and the key unless no byte is asked for.
func (q *QP) permits(target Entry, access wire.Access) bool {
	memory, _ := q.nic.resolve(q.user(), target, access)
	return q.attr.GetAccess()&uint32(access) != 0 && (target.Length == 0 || memory != nil)
}

func (q *QP) executeWrite(packet *wire.Packet) {
	switch total := q.received + uint64(len(packet.GetPayload())); {
	case total > uint64(q.target.Length), packet.Kind().Last && total != uint64(q.target.Length):
		q.reject(nakInvalidRequest)
	case !q.permits(q.target, wire.Access_REMOTE_WRITE):
		q.reject(nakAccess)
	case q.wrote(q.nic.scatter(q.user(), []Entry{q.target}, wire.Access_REMOTE_WRITE, q.received, packet.GetPayload())):
		q.accept(packet)
	}
}

// arrivesInline reports whether the packet is all of a send that goes into its completion.
func (q *QP) arrivesInline(packet *wire.Packet) bool {
	kind := packet.Kind()
	return kind.Send && !kind.Datagram && kind.First && kind.Last && len(packet.GetPayload()) <= int(q.InlineReceives)
}

func (q *QP) executeSend(packet *wire.Packet) {
	switch status := q.fillReceive(packet.GetPayload(), q.arrivesInline(packet)); {
	case status == notYet:
		q.putOff()
	case status == wire.Status_LOC_LEN_ERR:
		q.refuse(wire.Packet_NAK, nakInvalidRequest)
	case status != wire.Status_SUCCESS:
		q.refuse(wire.Packet_NAK, nakOperation)
	case packet.Kind().Invalidate && !q.invalidate(packet.GetInvalidatedKey()):
		q.failReceive(wire.Status_LOC_ACCESS_ERR)
		q.enterError()
		q.refuse(wire.Packet_NAK, nakAccess)
	default:
		q.accept(packet)
	}
}

func (q *QP) executeRead() {
	if !q.permits(q.target, wire.Access_REMOTE_READ) {
		q.reject(nakAccess)
		return
	}
	q.msn++
	q.count(ReadReceived)
	read := q.readResponse(q.expected, q.target)
	q.expected = read.end
	q.respond(read)
}

// keptAtomics is no fewer than a requester may have outstanding.
const keptAtomics = 255

func (q *QP) executeAtomic(packet *wire.Packet) {
	q.target.Length = atomicBytes
	target, word := []Entry{q.target}, make([]byte, atomicBytes)
	if q.target.Address%atomicBytes != 0 {
		q.reject(nakInvalidRequest)
		return
	}
	if !q.permits(q.target, wire.Access_REMOTE_ATOMIC) {
		q.reject(nakAccess)
		return
	}
	if !q.wrote(q.nic.gather(q.user(), target, wire.Access_REMOTE_ATOMIC, 0, word)) {
		return
	}
	original := binary.NativeEndian.Uint64(word)
	if packet.GetOpcode() == wire.Packet_FETCH_ADD {
		binary.NativeEndian.PutUint64(word, original+packet.GetSwapOrAdd())
	} else if original == packet.GetCompare() {
		binary.NativeEndian.PutUint64(word, packet.GetSwapOrAdd())
	}
	if !q.wrote(q.nic.scatter(q.user(), target, wire.Access_REMOTE_ATOMIC, 0, word)) {
		return
	}
	q.msn++
	q.count(AtomicReceived)
	answer := response{opcode: wire.Packet_ATOMIC_ACKNOWLEDGE, at: q.expected, msn: q.msn, original: original}
	q.atomics = append(q.atomics[max(0, len(q.atomics)-keptAtomics+1):], answer)
	q.expected++
	q.respond(answer)
}

// reject ends a reliable connection over a request that no completion would tell of.
func (q *QP) reject(cause uint32) {
	q.refuse(wire.Packet_NAK, cause)
	switch {
	case q.Type == wire.QpType_UC:
	case cause == nakAccess:
		q.Fail(wire.EventType_QP_ACCESS_ERR)
	default:
		q.Fail(wire.EventType_QP_REQ_ERR)
	}
}

func (q *QP) receives() Queue[Recv] {
	if q.SRQ != nil {
		return q.SRQ.Receives
	}
	return q.Receives
}

func (q *QP) takeReceive() bool {
	switch {
	case q.receives().Len() == 0:
	case q.SRQ != nil:
		q.receive = new(q.SRQ.take())
	default:
		q.receive = new(q.Receives.Pop())
	}
	return q.receive != nil
}

// notYet is the status of a receive that waits for a page.
const notYet = wire.Status_RNR_RETRY_EXC_ERR

// fillReceive writes data after what has been received. If it never can, it ends the
// receive and the QP with the status that it returns.
func (q *QP) fillReceive(data []byte, inCompletion bool) (status wire.Status) {
	by, entries, end := q.user(), q.receive.Local, q.received+uint64(len(data))
	if q.SRQ != nil {
		by.pd = q.SRQ.PD
	}
	if !q.nic.config.ChecksWholeEntries {
		entries = clip(entries, end)
	}
	status = wire.Status_LOC_LEN_ERR
	if end <= totalLength(entries) {
		switch err := q.nic.place(by, entries, q.received, data, inCompletion); {
		case err == nil:
			return wire.Status_SUCCESS
		case q.Type != wire.QpType_UD &&
			q.awaits(err, q.expected, Fault{Writes: true, ID: q.receive.ID, Done: q.received}):
			return notYet
		}
		status = wire.Status_LOC_PROT_ERR
	}
	status = cmp.Or(q.nic.config.ReceiveFailure, status)
	q.failReceive(status)
	q.enterError()
	return status
}

// deliver completes the receive of the message that this packet ends.
func (q *QP) deliver(last *wire.Packet) {
	completion := &wire.Completion{Opcode: wire.WcOpcode_WC_RECV, Length: uint32(q.received),
		SourceQpNumber: last.GetSourceQp(), HasGrh: len(last.GetRouteHeader()) > 0,
		ServiceLevel: last.GetServiceLevel()}
	if q.writing {
		completion.Opcode = wire.WcOpcode_WC_RECV_RDMA_WITH_IMM
	}
	if last.HasImmediate() {
		completion.Immediate = new(last.GetImmediate())
	} else if last.Kind().Invalidate {
		completion.InvalidatedKey = new(last.GetInvalidatedKey())
	}
	done := Completion{Completion: completion, Solicited: last.GetSolicited()}
	if q.arrivesInline(last) {
		done.Data = last.GetPayload()
	}
	q.completeReceive(done)
}

func (q *QP) completeReceive(completion Completion) {
	completion.Id, q.receive = q.receive.ID, nil
	q.complete(q.RecvCQ, completion)
}

func (q *QP) failReceive(status wire.Status) {
	q.completeReceive(Completion{Completion: &wire.Completion{Status: status}})
}
