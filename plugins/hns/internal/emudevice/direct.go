package emudevice

import (
	"bytes"
	"errors"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A direct WQE is a request that is written to its QP's window, in place of a doorbell. It is in its queue too.
var (
	wqeIsDirect, wqePosted    = field{31, 31}, field{30, 15}
	wqeLevelLow, wqeLevelHigh = field{6, 5}, field{14, 13}
)

// errHalfWritten blames nobody, since the request has been reported as it came.
var errHalfWritten = errors.New("a direct WQE that is not the queue's cannot be decoded")

// writeWindow takes a doorbell, or the next 8 bytes of a direct WQE.
func (d *device) writeWindow(number, offset uint32, written []byte) {
	q := qps.Lookup(d.Device, number)
	switch {
	case offset == 0 && !wqeIsDirect.is(written):
		d.ring(written)
	case offset >= wqeBytes:
		d.Remarkf("a direct WQE runs on past its end", "QP %d is written at byte %d of its window", number, offset)
	case q == nil:
	case offset == 0:
		q.arriving = written
	case int(offset) != len(q.arriving):
		q.arriving = nil
		d.Lack("a direct WQE whose parts come out of order")
	default:
		if q.arriving = append(q.arriving, written...); len(q.arriving) == wqeBytes {
			wqe := q.arriving
			q.arriving = nil
			q.ringDirectly(wqe)
		}
	}
}

// ringDirectly keeps a request that is not the one in the queue, since silicon would carry out what it was handed.
func (q *qp) ringDirectly(wqe []byte) {
	if q.onNIC.State() != wire.QpState_RTS || q.onNIC.SendCQ == nil {
		return
	}
	q.View.DirectWqes++
	posted := uint16(wqePosted.get(wqe))
	if posted != q.sendsPosted+1 {
		q.Remarkf("a direct WQE is not the next of its queue", "QP %d goes from %d to %d", q.Number(), q.sendsPosted,
			posted)
	} else if queued, err := q.sends.Entry(uint32(q.sendsPosted)); err == nil && !bytes.Equal(queued, wqe) {
		q.Remarkf("a direct WQE differs from the request in its place",
			"QP %d has the opcode %#x at %d, and is handed %#x", q.Number(), wqeOpcode.get(queued), q.sendsPosted,
			wqeOpcode.get(wqe))
		q.substitutes[q.sendsPosted] = wqe
	} else {
		level := wqeLevelHigh.get(wqe)<<wqeLevelLow.width() | wqeLevelLow.get(wqe)
		q.agree("a direct WQE", "service level", level, q.serviceLevel(wqe))
	}
	q.ring(true, posted)
}

func (q *qp) serviceLevel(wqe []byte) uint32 {
	if q.onNIC.Type == wire.QpType_UD {
		return datagramLevel.get(wqe)
	}
	return qpLevel.get(q.context)
}
