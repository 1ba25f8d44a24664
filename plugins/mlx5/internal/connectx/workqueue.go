package connectx

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/nic"
)

const (
	logSegmentBytes = 4
	segmentBytes    = 1 << logSegmentBytes
	// endOfList is the key that ends a scatter list before its room does.
	endOfList = 0x100
)

var segmentLength, segmentKey, segmentAddress = field{0x00, 32}, field{0x20, 32}, wideField{0x40}

const errSigned = unmodelled("with signed requests")

// A workQueue is a ring that software fills, and whose doorbell record counts what it has posted.
type workQueue struct {
	ring
	// name starts the title of a violation.
	name   string
	record uint64
	taken  uint16
	// stopped is set for one that is gone, or that cannot be trusted any more.
	stopped bool
}

func (w *workQueue) stop(err error) {
	if w.note(w.name, err) {
		w.stopped = true
	}
}

// Len is 0 for the queue of a QP that has none.
func (w *workQueue) Len() int {
	if w.stopped || w.device == nil {
		return 0
	}
	posted, err := w.counterAt(w.record)
	waiting := uint32(uint16(posted) - w.taken)
	if err == nil && waiting > w.entries() {
		err = violation{badParameter, "claims more requests than it holds", fmt.Sprintf("%d in %d entries", waiting, w.entries())}
	}
	if w.stop(err); w.stopped {
		return 0
	}
	return int(waiting)
}

// take returns the entry at a place, and counts it as taken.
func (w *workQueue) take(place uint32) []byte {
	entry, err := w.entry(place)
	w.stop(err)
	w.taken++
	return entry
}

func entryOf(segment []byte) nic.Entry {
	return nic.Entry{Address: segmentAddress.get(segment), Length: segmentLength.get(segment), Key: segmentKey.get(segment)}
}

func scatterList(segments []byte) (entries []nic.Entry) {
	for segment := range slices.Chunk(segments, segmentBytes) {
		if segmentKey.get(segment) == endOfList && !segmentLength.is(segment) {
			break
		}
		entries = append(entries, entryOf(segment))
	}
	return entries
}

// A receiveQueue is a QP's own.
type receiveQueue struct{ workQueue }

func (r *receiveQueue) Pop() nic.Recv {
	counter := r.taken
	return nic.Recv{ID: ticket{counter: counter}.id(), Local: scatterList(r.take(uint32(counter)))}
}
