package connectx

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

const (
	logSegmentBytes = 4
	segmentBytes    = 1 << logSegmentBytes
	// endOfList is the key that ends a scatter list before its room does.
	endOfList = 0x100
)

var segmentLength, segmentKey, segmentAddress = field{0x00, 32}, field{0x20, 32}, wideField{0x40}

const errSigned = emulated.Unmodelled("with signed requests")

func entryOf(segment []byte) nic.Entry {
	return nic.Entry{Address: segmentAddress.get(segment), Length: segmentLength.get(segment),
		Key: segmentKey.get(segment)}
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
type receiveQueue struct{ emulated.WorkQueue }

func (r *receiveQueue) Pop() nic.Recv {
	counter := r.Taken
	return nic.Recv{ID: emulated.Ticket{Index: counter}.ID(), Local: scatterList(r.Take(uint32(counter)))}
}
