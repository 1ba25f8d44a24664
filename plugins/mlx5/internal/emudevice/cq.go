package emudevice

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

var (
	cqEntrySize, cqCollapsed   = field{0x08, 3}, field{0x0b, 1}
	cqNoOverrun, cqCompression = field{0x0e, 1}, field{0x11, 1}
	cqEQ, cqRecord             = field{0xa0, 32}, wideField{0x1c0}
	cqPeriod, cqCount          = field{0x84, 12}, field{0x90, 16}

	cqShape   = append(eventPlacement.fields(), cqEntrySize, eventLogEntries)
	cqChecked = maskOf(eventBytes, cqShape, cqRecord.halves(),
		[]field{cqCollapsed, cqNoOverrun, cqCompression, cqEQ, eventUAR, cqPeriod, cqCount})

	// cqModifiable has the field that each bit of a command's mask chooses.
	cqModifyMask, cqModifiable = field{0x60, 32}, map[int][]field{0: {cqPeriod}, 1: {cqCount}}
)

// The fields of a CQE.
var (
	cqeSourceLID, cqeSourceQP  = field{0xb0, 16}, field{0xc8, 24}
	cqeUserIndex, cqeImmediate = field{0x108, 24}, field{0x120, 32}
	cqeLength, cqeSyndrome     = field{0x160, 32}, field{0x1b8, 8}
	cqeRequestOpcode, cqeQP    = field{0x1c0, 8}, field{0x1c8, 24}
	cqeTimeHigh, cqeTimeLow    = field{0x180, 32}, field{0x1a0, 32}
	cqeRequestCounter, cqeKind = field{0x1e0, 16}, field{0x1f8, 4}
	cqeHasHeader, cqeLevel     = field{0xc2, 2}, field{0xc4, 4}
	// Only a receive of QP1 has this.
	cqePKey = cqeImmediate
	// These say that the data is in the CQE's first 32 bytes, or in the 64 before it.
	cqeHas32, cqeHas64 = field{0x1fd, 1}, field{0x1fc, 1}
)

// The kinds of CQE. The others that end a receive follow writeArrived.
const sendDone, writeArrived, keyEnded, resized, signatureFailed, sendFailed, receiveFailed = 0, 1, 4, 5, 12, 13, 14

type cq struct {
	emulated.Object
	emulated.CQ
	*device
	eq         *eq
	record     uint64
	overwrites bool
	context    []byte
	// holdsBack delays an event for more completions, of which gathered counts those so far.
	holdsBack sim.Alarm
	gathered  uint32
}

func (d *device) newCQRing(c call) (emulated.Ring, error) {
	context := c.in[contextOffset:]
	if cqEntrySize.get(context) > 1 || eventLogEntries.get(context) > logMaxCQEs {
		return emulated.Ring{}, badParameter
	}
	return d.newRing(eventPlacement, context, c.in[full:], 0, eventLogEntries.get(context), 6+cqEntrySize.get(context))
}

func (d *device) createCQ(c call) (err error) {
	context, refs := c.in[contextOffset:], d.References()
	q := &cq{device: d, eq: eqs.Refer(refs, cqEQ.get(context)), record: cqRecord.get(context),
		overwrites: cqNoOverrun.is(context), context: slices.Clone(c.in[contextOffset:full])}
	q.OnNIC.Owner, q.holdsBack = q, sim.Alarm{Clock: d.Clock, Ring: q.notifyNow}
	d.Account("the context of a CQ", context, cqChecked)
	if err := cmp.Or(badResource.because(refs.Err), d.checkNamed(kindUAR, eventUAR.get(context))); err != nil {
		return err
	}
	if cqCollapsed.is(context) || cqCompression.is(context) {
		return emulated.Unmodelled("with collapsed or compressed entries")
	}
	if q.Ring, err = d.newCQRing(c); err != nil {
		return err
	}
	if err := d.Reach(q.record, 8); err != nil {
		return err
	}
	// The driver takes the first interrupt for itself, and one more for each vector that it comes to use.
	q.View.Vector = uint32(max(q.eq.Vector, 1) - 1)
	q.showModeration()
	return d.add(c, kindCQ, q, refs.Held...)
}

func (q *cq) Unplug() { q.holdsBack.Stop() }

func (q *cq) showModeration() {
	q.View.Moderation = &wire.Moderation{Count: cqCount.get(q.context), Microseconds: cqPeriod.get(q.context)}
}

func (q *cq) modify(c call) error {
	const resize = 1
	given, mask := c.in[contextOffset:], uint64(cqModifyMask.get(c.in))
	q.Account("the context of a CQ", given, cqChecked)
	if c.modifier() == resize {
		return q.resize(c)
	}
	accountMask(q.device, "the mask of a CQ's change", mask, cqModifiable)
	copyMasked(q.context, given, mask, cqModifiable)
	q.showModeration()
	return nil
}

func (q *cq) query(c call) error {
	copy(c.out[contextOffset:], q.context)
	return nil
}

// resize ends the old ring with a mark. The driver copies what is before that.
func (q *cq) resize(c call) error {
	next, err := q.newCQRing(c)
	if err != nil {
		return err
	}
	if q.unpolled() >= min(q.Entries(), next.Entries()) {
		return tooManyCQEs
	}
	q.write(values{cqeKind: resized}, nil, false)
	q.Ring = next
	copyFields(q.context, c.in[contextOffset:], cqShape)
	return nil
}

// write puts the fields at the end of an entry. Data covers those that only a datagram has.
func (q *cq) write(fields values, data []byte, urgent bool) {
	entry := make([]byte, 1<<q.LogStride)
	cqe := fields.writeTo(entry[len(entry)-eventBytes:])
	switch {
	case len(data) > eventBytes/2 && len(entry) > eventBytes:
		copy(entry, data)
		cqeHas64.set(cqe, 1)
	case len(data) > 0:
		copy(cqe[:eventBytes/2], data)
		cqeHas32.set(cqe, 1)
	}
	q.Owner.Byte = len(entry) - 1
	q.Append(entry, urgent)
}

func (q *cq) unpolled() uint32 {
	consumed, err := q.CounterAt(q.record)
	q.Note("a CQ", err)
	return (q.Produced - consumed) & emulated.CounterMask
}

// The kernel's own QPs have this user index.
const asksForOldCQEs = 0xffffff

func (q *cq) Push(completion nic.Completion) bool {
	if q.Abandoned {
		return true
	}
	if !q.overwrites && q.unpolled() >= q.Entries() {
		return false
	}
	t := emulated.TagOf(completion.GetId())
	// A receive of an XRC SRQ has that SRQ's user index, and any other request its QP's.
	// In the old format, only a receive of an SRQ has a number here.
	userIndex, owner := t.SRQ, qps.Lookup(q.Device, completion.GetQpNumber())
	if owner != nil && completion.GetStatus() != wire.Status_SUCCESS {
		owner.countFailure(completion)
	}
	if owner != nil && owner.onNIC.Type != wire.QpType_XRC_RECV {
		if index := qpUserIndex.get(owner.context); !q.oldCQEs && index != asksForOldCQEs {
			userIndex = index
		}
	}
	fields := values{
		cqeKind: kindOf(completion), cqeUserIndex: userIndex, cqeRequestOpcode: uint32(t.Opcode),
		cqeRequestCounter: uint32(t.Index), cqeQP: completion.GetQpNumber(),
		cqeLength: completion.GetLength(), cqeImmediate: completion.GetImmediate() | completion.GetInvalidatedKey(),
	}
	if syndrome, failed := emulated.Syndromes[completion.GetStatus()]; failed {
		fields[cqeSyndrome] = syndrome
	} else {
		fields[cqeTimeHigh], fields[cqeTimeLow] = uint32(q.Clock.Now()>>32), uint32(q.Clock.Now())
	}
	if owner != nil && owner == q.gsi && !completion.IsSend {
		fields[cqePKey] = defaultPartition
	}
	if source := completion.GetSourceQpNumber(); source != 0 {
		fields[cqeSourceQP], fields[cqeLevel] = q.numberOnWire(source), completion.GetServiceLevel()
		fields[cqeSourceLID], fields[cqeHasHeader] = lid*emulated.Bit(!q.roce), emulated.Bit(completion.GetHasGrh())
	}
	q.write(fields, completion.Data, completion.Urgent())
	if q.gathered++; q.holdsBack.IsSet() && q.gathered >= cqCount.get(q.context) {
		q.notifyNow()
	}
	return true
}

func kindOf(completion nic.Completion) uint32 {
	switch failed := completion.GetStatus() != wire.Status_SUCCESS; {
	case failed && completion.IsSend:
		return sendFailed
	case failed:
		return receiveFailed
	case completion.IsSend:
		return sendDone
	case completion.InvalidatedKey != nil:
		return keyEnded
	}
	return writeArrived + emulated.Arrival(completion)
}

func (q *cq) Notify() {
	switch period := cqPeriod.get(q.context); {
	case period == 0 || cqCount.get(q.context) <= 1:
		q.notifyNow()
	case !q.holdsBack.IsSet():
		q.gathered = 1
		q.holdsBack.Set(time.Duration(period) * time.Microsecond)
	}
}

func (q *cq) notifyNow() {
	q.holdsBack.Stop()
	q.eq.post(completionEvent, values{eventObject: q.Number()})
}

func (q *cq) Raise(event wire.EventType) {
	const overrun = 1
	q.raiseFor(q.Head(), event, values{eventFailedCQ: q.Number(), eventCQSyndrome: overrun})
}
