package connectx

import (
	"cmp"
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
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

const rmpReady = 1

// An srq is an RMP or an XRC SRQ. The driver keeps both in one table, so they share their numbers.
type srq struct {
	object
	workQueue
	onNIC nic.SRQ
	// next is the place of the oldest receive, since they form a linked list.
	next uint32
	// Only an XRC SRQ has these.
	domain    *object
	userIndex uint32
}

func (d *device) createRMP(c call) error {
	context, refs := c.in[rmpQueueOffset:], &references{device: d}
	refer[*object](refs, kindPD, rmpPD.get(context))
	s := &srq{onNIC: nic.SRQ{PD: rmpPD.get(context), Limit: rmpLimit.get(context)}}
	s.record = rmpRecord.get(context)
	if rmpSigned.is(context) {
		return errSigned
	}
	return s.create(c, refs, rmpPlacement, context, rmpLogEntries.get(context), rmpLogStride.get(context))
}

func (d *device) createXRCSRQ(c call) error {
	context, refs := c.in[contextOffset:], &references{device: d}
	refer[*object](refs, kindPD, xrcPD.get(context))
	s := &srq{onNIC: nic.SRQ{PD: xrcPD.get(context), Limit: xrcLimit.get(context)}, userIndex: xrcUserIndex.get(context)}
	s.record, s.domain = xrcRecord.get(context), refer[*object](refs, kindXRCD, xrcDomain.get(context))
	if q := refer[*cq](refs, kindCQ, xrcCQ.get(context)); q != nil {
		s.onNIC.CQ = &q.onNIC
	}
	if xrcSigned.is(context) {
		return errSigned
	}
	return s.create(c, refs, xrcPlacement, context, xrcLogEntries.get(context), logSegmentBytes+xrcLogSegments.get(context))
}

func (s *srq) create(c call, refs *references, p placement, context []byte, logEntries, logStride uint32) (err error) {
	// The first segment is the link, so the largest receive takes twice its size.
	if logEntries > logMaxDepth || logStride <= logSegmentBytes || 1<<logStride > 2*maxRecvBytes {
		return badParameter
	}
	s.ring, err = refs.newRing(p, context, c.in[full:], 0, logEntries, logStride)
	if err := cmp.Or(refs.err, err, refs.reach(s.record, 4)); err != nil {
		return err
	}
	s.name, s.onNIC.Owner, s.onNIC.Receives = "an SRQ", s, s
	return refs.add(c, kindSRQ, s, refs.held...)
}

func (s *srq) unplug() { s.stopped = true }

func (d *device) findSRQ(c call, xrc bool) (*srq, error) {
	s, err := find[*srq](d, kindSRQ, c.number())
	if err == nil && xrc != (s.domain != nil) {
		err = violation{badResource, "names an SRQ of the other kind", fmt.Sprint("number ", c.number())}
	}
	return s, err
}

func (d *device) modifyRMP(c call) error {
	s, err := d.findSRQ(c, false)
	switch {
	case err != nil:
		return err
	case rmpState.get(c.in[rmpOffset:]) != rmpReady:
		return unmodelled("to the error state")
	case rmpChangesLimit.is(c.in):
		s.onNIC.Limit = rmpLimit.get(c.in[rmpQueueOffset:])
	}
	return nil
}

func (d *device) armXRCSRQ(c call) error {
	s, err := d.findSRQ(c, true)
	if err == nil {
		s.onNIC.Limit = xrcNewLimit.get(c.in)
	}
	return err
}

func (d *device) queryRMP(c call) error {
	s, err := d.findSRQ(c, false)
	if err == nil {
		rmpState.set(c.out[rmpOffset:], rmpReady)
		context := values{rmpLimit: s.onNIC.Limit, rmpPD: s.onNIC.PD, rmpLogEntries: s.logEntries, rmpLogStride: s.logStride}.writeTo(c.out[rmpQueueOffset:])
		rmpRecord.set(context, s.record)
	}
	return err
}

func (d *device) queryXRCSRQ(c call) error {
	s, err := d.findSRQ(c, true)
	if err == nil {
		context := values{
			xrcLimit: s.onNIC.Limit, xrcPD: s.onNIC.PD, xrcDomain: s.domain.number(), xrcLogEntries: s.logEntries, xrcLogSegments: s.logStride - logSegmentBytes,
		}.writeTo(c.out[contextOffset:])
		xrcRecord.set(context, s.record)
	}
	return err
}

func (s *srq) Pop() nic.Recv {
	place := s.next
	entry := s.take(place)
	if s.next = receiveNext.get(entry); s.next >= s.entries() {
		s.stop(violation{badParameter, "has a broken chain of receives", fmt.Sprintf("%d leads to %d, of %d", place, s.next, s.entries())})
	}
	return nic.Recv{ID: ticket{userIndex: s.userIndex, counter: uint16(place)}.id(), Local: scatterList(entry[segmentBytes:])}
}

func (s *srq) Raise(event wire.EventType) {
	s.raise(eventTypes[event], values{eventObject: s.number()})
}
