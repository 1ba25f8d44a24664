package emudevice

import (
	"bytes"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// A doorbell is the first bytes of the last request that was posted. With BlueFlame, the rest of that request follows.
const doorbellBytes = 8

// A flame is told of each part of such a copy, by its offset.
type flame func(offset int, part []byte)

// writeSendSlot takes a write at an offset of the BAR.
func (d *device) writeSendSlot(offset uint32, written []byte) {
	uar, slot, at := offset/pageBytes, offset&^(sendSlotBytes-1), int(offset%sendSlotBytes)
	if at == 0 {
		delete(d.flames, slot)
		if len(written) < doorbellBytes {
			return
		}
		if q := qps.Lookup(d.Device, controlQP.get(written)); q != nil && q.owns(uar, qpUAR.get(q.context)) {
			d.flames[slot] = q.ring(uint16(controlCounter.get(written)))
		} else if s := d.sendQueues[controlQP.get(written)]; s != nil && s.owns(uar, s.uar) {
			d.flames[slot] = s.ring(uint16(controlCounter.get(written)))
		}
	}
	if follow := d.flames[slot]; follow != nil {
		follow(at, written)
	}
}

func (d *device) owns(rung, own uint32) bool { return d.isRungOn("a send doorbell", rung, own) }

func (d *device) isRungOn(what string, rung, own uint32) bool {
	if rung != own {
		d.Violatef(what+" is rung on the wrong UAR", "on %d, and its queue has %d", rung, own)
	}
	return rung == own
}

// ring compares the copy with the request in the queue. Writes are posted, so an earlier doorbell may have had
// that request taken. Its place may then have been used again, and there is nothing to compare with.
func (q *qp) ring(counter uint16) flame {
	defer q.onNIC.Ring()
	posted := peekBlocks(&q.sends, counter)
	if posted == nil {
		return nil
	}
	return func(offset int, part []byte) {
		if own := posted[min(offset, len(posted)):]; !bytes.HasPrefix(own, part) {
			q.Violatef("a send doorbell or its BlueFlame copy is not the request in the queue",
				"at byte %d of block %d of QP %d it has %x", offset, counter, q.Number(), part)
		}
	}
}

// peekBlocks returns those of a request that waits, as far as they are posted and fit a slot, or nil.
func peekBlocks(queue *emulated.WorkQueue, counter uint16) (blocks []byte) {
	waiting := queue.Len() - int(counter-queue.Taken)
	for size := blockBytes; len(blocks) < min(size, waiting*blockBytes, sendSlotBytes); counter++ {
		block, err := queue.Entry(uint32(counter))
		queue.StopOn(err)
		blocks = append(blocks, block...)
		size = int(controlSegments.get(blocks)) * segmentBytes
	}
	return blocks
}
