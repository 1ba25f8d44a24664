package emudevice

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

var (
	cqEntrySize, cqCollapsed   = field{0x08, 3}, field{0x0b, 1}
	cqNoOverrun, cqCompression = field{0x0e, 1}, field{0x11, 1}
	cqEQ, cqRecord             = field{0xa0, 32}, wideField{0x1c0}
)

// The fields of a CQE.
var (
	cqeSourceLID, cqeSourceQP  = field{0xb0, 16}, field{0xc8, 24}
	cqeUserIndex, cqeImmediate = field{0x108, 24}, field{0x120, 32}
	cqeLength, cqeSyndrome     = field{0x160, 32}, field{0x1b8, 8}
	cqeRequestOpcode, cqeQP    = field{0x1c0, 8}, field{0x1c8, 24}
	cqeTimeHigh, cqeTimeLow    = field{0x180, 32}, field{0x1a0, 32}
	cqeRequestCounter, cqeKind = field{0x1e0, 16}, field{0x1f8, 4}
)

// The kinds of CQE. The others that end a receive follow writeArrived.
const sendDone, writeArrived, resized, sendFailed, receiveFailed = 0, 1, 5, 13, 14

type cq struct {
	emulated.Object
	emulated.CQ
	*device
	eq         *eq
	record     uint64
	overwrites bool
	// context is as the CQ was created.
	context []byte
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
	q.Owner, q.OnNIC.Owner = eventOwner, q
	if refs.Err != nil {
		return badResource.because(refs.Err)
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
	return d.add(c, kindCQ, q, refs.Held...)
}

func (q *cq) query(c call) error {
	copy(c.out[contextOffset:], q.context)
	return nil
}

// resize ends the old ring with a mark. The driver copies what is before that.
func (q *cq) resize(c call) error {
	const resize = 1
	if c.modifier() != resize {
		return emulated.Unmodelled("for moderation")
	}
	next, err := q.newCQRing(c)
	if err != nil {
		return err
	}
	if q.unpolled() >= min(q.Entries(), next.Entries()) {
		return tooManyCQEs
	}
	q.Append(values{cqeKind: resized}.writeTo(make([]byte, eventBytes)), false)
	q.Ring = next
	return nil
}

func (q *cq) unpolled() uint32 {
	consumed, err := q.CounterAt(q.record)
	q.Note("a CQ", err)
	return (q.Produced - consumed) & emulated.CounterMask
}

func (q *cq) Push(completion nic.Completion) bool {
	if q.Abandoned {
		return true
	}
	if !q.overwrites && q.unpolled() >= q.Entries() {
		return false
	}
	t := emulated.TagOf(completion.GetId())
	// A receive of an XRC SRQ has that SRQ's user index, and any other request its QP's.
	userIndex := t.SRQ
	if owner := qps.Lookup(q.Device, completion.GetQpNumber()); owner != nil &&
		owner.onNIC.Type != wire.QpType_XRC_RECV {
		userIndex = qpUserIndex.get(owner.context)
	}
	fields := values{
		cqeKind: kindOf(completion), cqeUserIndex: userIndex, cqeRequestOpcode: uint32(t.Opcode),
		cqeRequestCounter: uint32(t.Index), cqeQP: completion.GetQpNumber(),
		cqeLength: completion.GetLength(), cqeImmediate: completion.GetImmediate(),
	}
	if syndrome, failed := emulated.Syndromes[completion.GetStatus()]; failed {
		fields[cqeSyndrome] = syndrome
	} else {
		fields[cqeTimeHigh], fields[cqeTimeLow] = uint32(q.Clock.Now()>>32), uint32(q.Clock.Now())
	}
	if source := completion.GetSourceQpNumber(); source != 0 {
		fields[cqeSourceLID], fields[cqeSourceQP] = lid, q.numberOnWire(source)
	}
	q.Append(fields.writeTo(make([]byte, eventBytes)), completion.Urgent())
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
	}
	return writeArrived + emulated.Arrival(completion)
}

func (q *cq) Notify() { q.eq.post(completionEvent, values{eventObject: q.Number()}) }

func (q *cq) Raise(event wire.EventType) {
	const overrun = 1
	q.raise(eventTypes[event], values{eventFailedCQ: q.Number(), eventCQSyndrome: overrun})
}
