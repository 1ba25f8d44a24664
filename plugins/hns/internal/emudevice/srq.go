package emudevice

import (
	"cmp"

	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

var (
	srqLogEntries, srqLimit, srqLogSegments = field{7, 4}, field{47, 32}, field{219, 216}
	srqPD, srqIsXRC, srqDomain, srqCQ       = field{215, 192}, field{191, 191}, field{87, 64}, field{439, 416}

	srqReceives = layout{root: tableAddress(4), first: tableAddress(4), hops: field{3, 2}, logTable: field{443, 440},
		logPage: field{447, 444}}
	srqIndices = layout{root: tableAddress(7), first: pageAddress(9), second: pageAddress(11), hops: field{343, 342},
		logTable: field{347, 344}, logPage: field{351, 348}}

	srqNumber, srqHasRecord, srqRecord = field{31, 8}, field{448, 448}, recordAddress(14)

	srqChecked = covering(contextBytes, contextState, srqNumber, srqLogEntries, srqLimit, srqLogSegments, srqPD,
		srqIsXRC, srqDomain, srqCQ, srqReceives, srqIndices, srqHasRecord, srqRecord)
)

const logIndexBytes = 2

// An srq is a queue of indices, each of which gives the place of a receive.
type srq struct {
	stored
	emulated.WorkQueue
	receives emulated.Ring
	onNIC    nic.SRQ
	// posted is from the latest doorbell.
	posted uint16
}

func (d *device) createSRQ(c call) error {
	logEntries, logSegments := srqLogEntries.get(c.in), srqLogSegments.get(c.in)
	if 1<<logSegments > d.by(2*maxSegments, maxSegments) {
		return emulated.Malformedf("each receive has 2^%d entries", logSegments)
	}
	d.checkNew("CREATE_SRQ", c, srqNumber, srqChecked)
	s, refs := &srq{stored: stored{device: d, context: c.in}}, d.References()
	s.Name, s.Posted = "an SRQ", s.postedReceives
	s.onNIC = nic.SRQ{Owner: s, PD: srqPD.get(c.in), Receives: s, Limit: srqLimit.get(c.in)}
	if srqIsXRC.is(c.in) {
		s.onNIC.CQ = &cqs.Refer(refs, srqCQ.get(c.in)).OnNIC
	}
	var indices, receives error
	s.Ring, indices = d.newRing(srqIndices, c.in, 0, logEntries, logIndexBytes)
	s.receives, receives = d.newRing(srqReceives, c.in, 0, logEntries, logSegmentBytes+logSegments)
	_, record := s.postedReceives()
	if err := cmp.Or(indices, receives, record); err != nil {
		return err
	}
	return d.add(c, s, refs)
}

func (s *srq) postedReceives() (uint16, error) {
	if !srqHasRecord.is(s.context) {
		return s.posted, nil
	}
	posted, err := s.CounterAt(srqRecord.get(s.context))
	return uint16(posted), err
}

func (s *srq) Unplug() { s.Stopped = true }

func (s *srq) current() []byte {
	srqLimit.set(s.context, s.onNIC.Limit)
	return s.context
}

func (s *srq) change(masked []byte) {
	merge(s.current(), masked)
	s.onNIC.Limit = srqLimit.get(s.context)
	s.Account("the context of MODIFY_SRQC", s.context, srqChecked)
}

func (s *srq) Pop() nic.Recv {
	index := little.Uint32(s.Take(uint32(s.Taken)))
	entry, err := s.receives.Entry(index)
	if index >= s.Entries() {
		err = emulated.Violationf("has an index outside its buffer", "%d, of %d", index, s.Entries())
	}
	s.StopOn(err)
	return nic.Recv{ID: emulated.Tag{SRQ: s.Number(), Index: uint16(index)}.ID(), Local: scatterList(entry)}
}
