package emudevice

// A short message may come in its CQE, or in place of its receive's entries, and the library then copies it.
// The entries are checked as for any other. Whether silicon does that is not known.
var cqeIsInRQ, cqeIsInCQE = field{5, 5}, field{89, 88}

const (
	cqeBody = entryBytes / 2
	// smallestMTU bounds what is sure to come in one packet.
	smallestMTU = 256
)

func (q *qp) roomInCQE() uint32 {
	return qpInlinesInCQE.get(q.context) * (entryBytes - cqeBody)
}

func (q *qp) roomInReceive() uint32 {
	if !qpInlinesInRQ.is(q.context) || qpHasSRQ.is(q.context) || q.receives.LogStride < logSegmentBytes {
		return 0
	}
	return min(uint32(1)<<q.receives.LogStride, smallestMTU)
}

// placeInline has no room in a short CQE, which no library makes that asks for this.
func (q *qp) placeInline(cqe []byte, index uint16, data []byte) {
	if len(data) <= int(q.roomInCQE()) && len(data) <= len(cqe)-cqeBody {
		cqeIsInCQE.set(cqe, 1)
		copy(cqe[cqeBody:], data)
	} else if len(data) <= int(q.roomInReceive()) {
		cqeIsInRQ.set(cqe, 1)
		_, _ = q.receives.WriteAt(data, int64(q.receives.OffsetOf(uint32(index)))) // It notes its own error.
	} else {
		q.Lack("a message in a CQE of 32 bytes")
	}
}
