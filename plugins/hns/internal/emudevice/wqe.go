package emudevice

import (
	"cmp"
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
	logMaxRequestBytes = 9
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
)

var opcodes = map[uint32]wire.Opcode{
	0: wire.Opcode_SEND, 2: wire.Opcode_SEND_WITH_IMM, 3: wire.Opcode_RDMA_WRITE, 4: wire.Opcode_RDMA_WRITE_WITH_IMM,
	5: wire.Opcode_RDMA_READ, 6: wire.Opcode_ATOMIC_CMP_AND_SWP, 7: wire.Opcode_ATOMIC_FETCH_AND_ADD,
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
	if len(wqe) < wqeBytes {
		q.FailOn(errWrongState, &send)
		return send
	}
	send.ID = emulated.Tag{Opcode: uint8(wqeOpcode.get(wqe)), Index: index}.ID()
	send.Signaled = wqeSignaled.is(wqe) || !qpSignalsSome.is(q.context)
	send.Solicited, send.Immediate = wqeSolicited.is(wqe), wqeImmediate.get(wqe)
	q.FailOn(cmp.Or(q.checkOwner(wqe), q.decode(&send, wqe)), &send)
	return send
}

func (q *qp) decode(send *nic.Send, wqe []byte) error {
	opcode, modelled := opcodes[wqeOpcode.get(wqe)]
	if !modelled {
		return emulated.Unmodelledf("with the opcode %#x", wqeOpcode.get(wqe))
	}
	send.Opcode = opcode
	if q.onNIC.Type == wire.QpType_UD {
		return q.decodeDatagram(send, wqe)
	}
	send.Fenced, send.SRQ = wqeFences.is(wqe), wqeSRQ.get(wqe)
	send.Remote = nic.Entry{Address: wqeRemoteAddress.get(wqe), Key: wqeRemoteKey.get(wqe)}
	if !ops.OpcodeOf(opcode).Atomic {
		return q.decodeData(send, wqe, wqe[wqeBody:], wqeLength.get(wqe), segmentsInWQE)
	}
	emulated.SetOperands(send, wqeOperand.get(wqe), wqeCompare.get(wqe))
	send.Local = scatterList(wqe[wqeBody:][:segmentBytes])
	return nil
}

// decodeData finds the data or its gather entries, which start in the request's own room or are all among the extras.
func (q *qp) decodeData(send *nic.Send, wqe, room []byte, length, segmentsInRoom uint32) (err error) {
	switch count := wqeSegments.get(wqe); {
	case !wqeIsInline.is(wqe):
		own := min(count, segmentsInRoom)
		extras, err := q.readExtras(wqe, (count-own)*segmentBytes)
		send.Local = scatterList(slices.Concat(room[:own*segmentBytes], extras))
		return err
	case wqeIsInlineInExtras.is(wqe):
		send.Inline, err = q.readExtras(wqe, length)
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
