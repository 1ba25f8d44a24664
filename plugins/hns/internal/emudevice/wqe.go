package emudevice

import (
	"errors"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

const (
	logWQEBytes, wqeBytes         = 6, 1 << 6
	logSegmentBytes, segmentBytes = 4, 1 << 4
	// logMaxRequestBytes is room for the most entries that a request may have.
	logMaxRequestBytes = 10
	// An RC request ends with two gather entries, or with inline data in their place.
	wqeBody, segmentsInWQE = 32, 2
)

var (
	segmentLength, segmentKey, segmentAddress = word(0), word(1), words(2)

	wqeOpcode, wqeSignaled, wqeFences = field{4, 0}, field{8, 8}, field{10, 9}
	wqeSolicited, wqeIsInline         = field{11, 11}, field{12, 12}
	wqeLength, wqeImmediate, wqeSRQ   = word(1), word(2), field{119, 96}
	wqeSegments, wqeFirstExtra        = field{127, 120}, field{151, 128}
	wqeIsInlineInExtras               = field{159, 159}
	wqeRemoteKey, wqeRemoteAddress    = word(5), words(6)
	wqeOperand, wqeCompare            = words(12), words(14)
	wqeOwner                          = field{7, 7}

	// wqeHead has the opcode, the flags and the fields of a direct WQE. A request
	// may keep, in a field that its opcode has no use for, what an earlier one has left.
	wqeHead    = word(0)
	wqeChecked = covering(wqeBody, wqeHead, wqeLength, wqeImmediate, wqeSRQ, wqeSegments, wqeFirstExtra,
		wqeIsInlineInExtras, wqeRemoteKey, wqeRemoteAddress)
)

const sendName = "a send request"

// The opcodes of the requests that send nothing.
const fastOpcode, invalidateOpcode, bindOpcode = 0xa, 0xb, 0xc

// errNoInvalidate is how silicon ends a local invalidation, which older libraries post.
var errNoInvalidate = errors.New("the device cannot invalidate a key locally")

var opcodes = map[uint32]wire.Opcode{
	0: wire.Opcode_SEND, 1: wire.Opcode_SEND_WITH_INV, 2: wire.Opcode_SEND_WITH_IMM, 3: wire.Opcode_RDMA_WRITE,
	4: wire.Opcode_RDMA_WRITE_WITH_IMM, 5: wire.Opcode_RDMA_READ, 6: wire.Opcode_ATOMIC_CMP_AND_SWP,
	7: wire.Opcode_ATOMIC_FETCH_AND_ADD,
}

// scatterList leaves out the empty entries that pad a list, and ends at the one that marks its end.
func scatterList(segments []byte) (entries []nic.Entry) {
	const endOfList = 1 << 31
	for segment := range slices.Chunk(segments, segmentBytes) {
		switch length, key := segmentLength.get(segment), segmentKey.get(segment); {
		case length == endOfList && key == 0:
			return entries
		case length > 0:
			entries = append(entries, nic.Entry{Address: segmentAddress.get(segment), Length: length, Key: key})
		}
	}
	return entries
}

// next returns a request and its index. One that is flushed is not read: its buffer may be unknown, or gone.
func (q *qp) next(w *emulated.WorkQueue) (request []byte, index uint16) {
	index = w.Taken
	if q.onNIC.State() == wire.QpState_ERR {
		w.Taken++
		return nil, index
	}
	return w.Take(uint32(index)), index
}

func (q *qp) popReceive() nic.Recv {
	request, index := q.next(&q.receives)
	whole := request[:len(request)/segmentBytes*segmentBytes]
	return nic.Recv{ID: emulated.Tag{Index: index}.ID(), Local: scatterList(whole)}
}

func (q *qp) popSend() nic.Send {
	wqe, index := q.next(&q.sends)
	send := nic.Send{ID: emulated.Tag{Index: index}.ID()}
	substitute := q.substitutes[index]
	delete(q.substitutes, index)
	if len(wqe) < wqeBytes {
		q.FailOn(errWrongState, &send)
		return send
	}
	err := q.checkOwner(wqe)
	if substitute != nil {
		wqe = substitute
	} else if err == nil {
		q.checkHead(wqe, index)
	}
	send.ID = emulated.Tag{Opcode: uint8(wqeOpcode.get(wqe)), Index: index}.ID()
	send.Signaled = wqeSignaled.is(wqe) || !qpSignalsSome.is(q.context)
	send.Solicited, send.Immediate = wqeSolicited.is(wqe), wqeImmediate.get(wqe)
	if err == nil {
		err = q.decode(&send, wqe)
	}
	if err != nil && substitute != nil {
		err = errHalfWritten
	}
	q.FailOn(err, &send)
	return send
}

// checkHead fails nothing. Silicon that goes by owner bits would wait at a wrong one, and we go by the doorbell.
func (q *qp) checkHead(wqe []byte, index uint16) {
	if lap := uint32(index) >> q.sends.LogEntries; wqeOwner.get(wqe) == lap&1 && !q.isUnsized {
		q.Remarkf(sendName+" has the owner bit of another lap", "QP %d, request %d in a queue of %d", q.Number(), index,
			q.sends.Entries())
	}
	switch {
	case q.View.GetDca(): // Its pages may have held anything.
	case q.onNIC.Type == wire.QpType_UD:
		q.Account("a datagram's request", wqe, datagramChecked)
	default:
		q.Account(sendName, wqe, wqeChecked)
	}
}

func (q *qp) decode(send *nic.Send, wqe []byte) error {
	code := wqeOpcode.get(wqe)
	opcode, modelled := opcodes[code]
	send.Opcode = opcode
	switch isDatagram := q.onNIC.Type == wire.QpType_UD; {
	case code == invalidateOpcode:
		return errNoInvalidate
	case code == bindOpcode && !isDatagram:
		send.Perform = func() wire.Status { return q.bind(wqe) }
		return nil
	case code == fastOpcode && !isDatagram:
		send.Perform = func() wire.Status { return q.registerFast(wqe) }
		return nil
	case !modelled:
		return emulated.Unmodelledf("with the opcode %#x", code)
	case isDatagram:
		return q.decodeDatagram(send, wqe)
	}
	send.Fenced, send.SRQ = wqeFences.is(wqe), wqeSRQ.get(wqe)
	send.Remote = nic.Entry{Address: wqeRemoteAddress.get(wqe), Key: wqeRemoteKey.get(wqe)}
	switch kind := ops.OpcodeOf(opcode); {
	case kind.Atomic:
		return q.decodeAtomic(send, wqe)
	case kind.Invalidates:
		send.Remote.Key = wqeImmediate.get(wqe)
	}
	return q.decodeData(send, wqe, wqe[wqeBody:], wqeLength.get(wqe), segmentsInWQE)
}

// decodeAtomic finds the operands in the place of a second gather entry.
func (q *qp) decodeAtomic(send *nic.Send, wqe []byte) error {
	switch count, length := wqeSegments.get(wqe), wqeLength.get(wqe); {
	case count > 1:
		return emulated.Violationf("for an atomic has several entries", "%d, on QP %d", count, q.Number())
	case length == 16, length == 32, length == 64:
		return emulated.Unmodelled("for an atomic of more than 8 bytes")
	default:
		emulated.SetOperands(send, wqeOperand.get(wqe), wqeCompare.get(wqe))
		q.setEntries(send, wqe[wqeBody:][:count*segmentBytes], length)
		return nil
	}
}

func (q *qp) setEntries(send *nic.Send, segments []byte, length uint32) {
	send.Local = scatterList(segments)
	q.agree(sendName, "total length", length, uint32(send.Length()))
	// Drivers leave empty entries out, since the adapter fails a request that counts one.
	q.agree(sendName, "count of entries", uint32(len(segments)/segmentBytes), uint32(len(send.Local)))
}

// decodeData finds the data or its gather entries, which start in the request's own room or are all among the extras.
func (q *qp) decodeData(send *nic.Send, wqe, room []byte, length, segmentsInRoom uint32) (err error) {
	switch count := wqeSegments.get(wqe); {
	case !wqeIsInline.is(wqe):
		own := min(count, segmentsInRoom)
		extras, err := q.readExtras(wqe, (count-own)*segmentBytes)
		if err == nil {
			q.setEntries(send, slices.Concat(room[:own*segmentBytes], extras), length)
		}
		return err
	case wqeIsInlineInExtras.is(wqe):
		if send.Inline, err = q.readExtras(wqe, length); err == nil {
			q.agree(sendName, "count of entries for its inline data", count, (length+segmentBytes-1)/segmentBytes)
		}
		return err
	case length > uint32(len(room)):
		return emulated.Violationf("claims more inline data than it holds", "%d bytes in %d, on QP %d", length,
			len(room), q.Number())
	}
	send.Inline = room[:length]
	return nil
}

func (q *qp) readExtras(wqe []byte, length uint32) (data []byte, _ error) {
	if length > 0 && (q.extras.On == nil || uint64(length) > min(q.extras.Bytes(), 255*segmentBytes)) {
		return nil, emulated.Malformedf("it has %d bytes among extra entries that have no room for them", length)
	}
	for at := wqeFirstExtra.get(wqe); uint32(len(data)) < length; at++ {
		entry, err := q.extras.Entry(at)
		if err != nil {
			return nil, err
		}
		data = append(data, entry...)
	}
	return data[:length], nil
}
