package emudevice

import (
	"cmp"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// A plain SRQ is an RMP, whose context has its queue's at this offset.
const rmpOffset, rmpQueueOffset = 32, 80

var (
	rmpState, rmpChangesLimit   = field{0x08, 4}, field{0xbf, 1}
	rmpSigned, rmpLimit         = field{0x04, 1}, field{0x30, 16}
	rmpPD, rmpRecord            = field{0x48, 24}, wideField{0x80}
	rmpLogStride, rmpLogEntries = field{0x10c, 4}, field{0x11b, 5}
	rmpPlacement                = placement{logPages: field{0x113, 5}, offset: field{0x2b, 5}}

	xrcLogEntries, xrcLogSegments = field{0x04, 4}, field{0x25, 3}
	xrcSigned, xrcDomain          = field{0x20, 1}, field{0x28, 24}
	xrcCQ, xrcUserIndex           = field{0x48, 24}, field{0x88, 24}
	xrcPD, xrcLimit               = field{0xc8, 24}, field{0xe0, 16}
	xrcRecord, xrcNewLimit        = wideField{0x140}, field{0x70, 16}
	xrcPlacement                  = placement{logPages: field{0x82, 6}, offset: field{0x40, 6}}

	// Each receive starts with a segment that names the next.
	receiveNext = field{0x10, 16}
)

var (
	rmpChecked = maskOf(full-rmpOffset, []field{rmpState}, within(rmpQueueOffset-rmpOffset,
		slices.Concat(rmpRecord.halves(), rmpPlacement.fields(),
			[]field{rmpSigned, rmpLimit, rmpPD, rmpLogStride, rmpLogEntries})...))
	xrcChecked = maskOf(eventBytes, xrcRecord.halves(), xrcPlacement.fields(),
		[]field{xrcLogEntries, xrcLogSegments, xrcSigned, xrcDomain, xrcCQ, xrcUserIndex, xrcPD, xrcLimit})
)

const rmpReady = 1

// An srq is an RMP or an XRC SRQ. The driver keeps both in one table, so they share their numbers.
type srq struct {
	emulated.Object
	emulated.WorkQueue
	*device
	record uint64
	onNIC  nic.SRQ
	// next is the place of the oldest receive, since they form a linked list.
	next uint32
	// Only an XRC SRQ has these.
	domain    *emulated.Object
	userIndex uint32
}

func (d *device) createRMP(c call) error {
	context, refs := c.in[rmpQueueOffset:], d.References()
	d.Account("the context of an RMP", c.in[rmpOffset:], rmpChecked)
	if rmpState.get(c.in[rmpOffset:]) != rmpReady {
		return emulated.Malformedf("it is not ready")
	}
	if rmpSigned.is(context) {
		return errSigned
	}
	s := &srq{device: d, record: rmpRecord.get(context)}
	s.onNIC = nic.SRQ{PD: pds.Refer(refs, rmpPD.get(context)).Number(), Limit: rmpLimit.get(context)}
	return s.create(c, refs, rmpPlacement, context, rmpLogEntries.get(context), rmpLogStride.get(context))
}

func (d *device) createXRCSRQ(c call) error {
	context, refs := c.in[contextOffset:], d.References()
	d.Account("the context of an XRC SRQ", context, xrcChecked)
	if xrcSigned.is(context) {
		return errSigned
	}
	s := &srq{device: d, record: xrcRecord.get(context), userIndex: xrcUserIndex.get(context)}
	s.onNIC = nic.SRQ{PD: pds.Refer(refs, xrcPD.get(context)).Number(), Limit: xrcLimit.get(context)}
	s.domain, s.onNIC.CQ = xrcds.Refer(refs, xrcDomain.get(context)), &cqs.Refer(refs, xrcCQ.get(context)).OnNIC
	logStride := logSegmentBytes + xrcLogSegments.get(context)
	return s.create(c, refs, xrcPlacement, context, xrcLogEntries.get(context), logStride)
}

func (s *srq) create(c call, refs *emulated.References, p placement, context []byte,
	logEntries, logStride uint32) (err error) {
	// The first segment is the link, so the largest receive takes twice its size.
	if logEntries > logMaxDepth || logStride <= logSegmentBytes || 1<<logStride > 2*maxRecvBytes {
		return badParameter
	}
	s.Ring, err = s.newRing(p, context, c.in[full:], 0, logEntries, logStride)
	if err := cmp.Or(badResource.because(refs.Err), err, s.Reach(s.record, 4)); err != nil {
		return err
	}
	s.Name, s.Posted, s.onNIC.Owner, s.onNIC.Receives = "an SRQ", s.postedAt(s.record), s, s
	return s.add(c, kindSRQ, s, refs.Held...)
}

func (s *srq) Unplug() { s.Stopped = true }

func onSRQ(xrc bool, run func(*srq, call) error) func(*device, call) error {
	return on(srqs, func(s *srq, c call) error {
		if xrc != (s.domain != nil) {
			return badResource.because(emulated.Violationf("names an SRQ of the other kind", "number %d", c.number()))
		}
		return run(s, c)
	})
}

func (s *srq) modifyRMP(c call) error {
	if rmpState.get(c.in[rmpOffset:]) != rmpReady {
		return emulated.Unmodelled("to the error state")
	}
	if rmpChangesLimit.is(c.in) {
		s.onNIC.Limit = rmpLimit.get(c.in[rmpQueueOffset:])
	}
	return nil
}

func (s *srq) armXRC(c call) error {
	s.onNIC.Limit = xrcNewLimit.get(c.in)
	return nil
}

func (s *srq) queryRMP(c call) error {
	rmpState.set(c.out[rmpOffset:], rmpReady)
	context := values{rmpLimit: s.onNIC.Limit, rmpPD: s.onNIC.PD, rmpLogEntries: s.LogEntries,
		rmpLogStride: s.LogStride}
	rmpRecord.set(context.writeTo(c.out[rmpQueueOffset:]), s.record)
	return nil
}

func (s *srq) queryXRC(c call) error {
	context := values{xrcLimit: s.onNIC.Limit, xrcPD: s.onNIC.PD, xrcDomain: s.domain.Number(),
		xrcLogEntries: s.LogEntries, xrcLogSegments: s.LogStride - logSegmentBytes}
	xrcRecord.set(context.writeTo(c.out[contextOffset:]), s.record)
	return nil
}

func (s *srq) Pop() nic.Recv {
	place := s.next
	entry := s.Take(place)
	s.next = receiveNext.get(entry)
	if s.next >= s.Entries() {
		s.StopOn(emulated.Violationf("has a broken chain of receives", "%d leads to %d, of %d", place,
			s.next, s.Entries()))
	}
	tag := emulated.Tag{SRQ: s.userIndex, Index: uint16(place)}
	if s.oldCQEs || s.domain == nil || s.userIndex == asksForOldCQEs {
		tag.SRQ = s.Number()
	}
	return nic.Recv{ID: tag.ID(), Local: scatterList(entry[segmentBytes:])}
}

func (s *srq) Raise(event wire.EventType) {
	s.raiseFor(s.Head(), event, values{eventObject: s.Number()})
}
