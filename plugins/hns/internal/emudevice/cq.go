package emudevice

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

var (
	cqLogEntries, cqEQ, cqEntrySize = field{12, 8}, field{23, 15}, field{60, 59}
	cqHasRecord, cqRecord           = field{320, 320}, recordAddress(10)
	cqLayout                        = layout{root: tableAddress(8), first: pageAddress(2), second: pageAddress(4),
		hops: field{127, 126}, logTable: field{187, 184}, logPage: field{191, 188}}
	cqNumber, cqCount, cqPeriod = field{55, 32}, field{431, 416}, field{447, 432}

	cqChecked = covering(contextBytes, contextState, cqNumber, cqLogEntries, cqEQ, cqEntrySize, cqHasRecord, cqRecord,
		cqLayout, cqCount, cqPeriod)
)

// The fields of a CQE.
var (
	cqeOpcode, cqeIsReceive, cqeStatus = field{4, 0}, field{6, 6}, field{15, 8}
	cqeIndex, cqeImmediate, cqeSRQ     = field{31, 16}, word(1), field{87, 64}
	cqeQP, cqeLength                   = field{119, 96}, word(4)
	cqeSourceQP, cqeHasRouteHeader     = field{247, 224}, field{254, 254}
	cqeLevel, cqeVersion               = field{250, 248}, field{209, 208}
)

type cq struct {
	stored
	emulated.CQ
	eq *emulated.EQ
	// consumed is from the latest doorbell.
	consumed uint32
	// held rings when an event that moderation holds back is due. heldFrom is the entry that has caused it.
	held     sim.Alarm
	heldFrom uint32
}

func (d *device) createCQ(c call) (err error) {
	logEntries, size := cqLogEntries.get(c.in), cqEntrySize.get(c.in)
	if logEntries > logMaxCQEs || size > 1 {
		return emulated.Malformedf("it has 2^%d entries of the size %d", logEntries, size)
	}
	d.checkNew("CREATE_CQC", c, cqNumber, cqChecked)
	refs := d.References()
	q := &cq{stored: stored{device: d, context: c.in}, eq: eqs.Refer(refs, cqEQ.get(c.in))}
	q.Owner, q.OnNIC.Owner = emulated.OwnerBit{Shift: 7, FirstLap: 1}, q
	q.held, q.View.Vector = sim.Alarm{Clock: d.Clock, Ring: q.notifyNow}, cqEQ.get(c.in)
	q.noteModeration()
	if q.Ring, err = d.newRing(cqLayout, c.in, 0, logEntries, logEntryBytes-1+size); err != nil {
		return err
	}
	if _, err := q.unpolled(); err != nil {
		return err
	}
	return d.add(c, q, refs)
}

func (q *cq) change(masked []byte) {
	merge(q.context, masked)
	q.Account("the context of MODIFY_CQC", q.context, cqChecked)
	q.noteModeration()
}

func (q *cq) noteModeration() {
	q.View.Moderation = &wire.Moderation{Count: cqCount.get(q.context),
		Microseconds: cqPeriod.get(q.context) / q.by(hip08Ticks, 1)}
}

func (q *cq) Unplug() { q.held.Stop() }

// after counts the entries from an index on. The library gives one with only a bit for the lap.
func (q *cq) after(consumed uint32) uint32 { return (q.Produced - consumed) % (2 * q.Entries()) }

func (q *cq) unpolled() (uint32, error) {
	if !cqHasRecord.is(q.context) {
		return q.after(q.consumed), nil
	}
	consumed, err := q.CounterAt(cqRecord.get(q.context))
	return q.after(consumed), err
}

func (q *cq) Push(completion nic.Completion) bool {
	if q.Abandoned {
		return true
	}
	if unpolled, err := q.unpolled(); q.Note("a CQ", err) || unpolled >= q.Entries() {
		return false
	}
	q.Append(q.encode(completion), completion.Urgent())
	if q.held.IsSet() && q.Produced-q.heldFrom >= q.View.GetModeration().GetCount() {
		q.notifyNow()
	}
	return true
}

func (q *cq) encode(completion nic.Completion) []byte {
	const arrivesWithInvalidate = 3
	tag := emulated.TagOf(completion.GetId())
	opcode, immediate := uint32(tag.Opcode), completion.GetImmediate()
	if completion.InvalidatedKey != nil {
		opcode, immediate = arrivesWithInvalidate, completion.GetInvalidatedKey()
	} else if !completion.IsSend {
		opcode = emulated.Arrival(completion)
	}
	entry := values{
		cqeOpcode: opcode, cqeIsReceive: emulated.Bit(!completion.IsSend), cqeIndex: uint32(tag.Index), cqeSRQ: tag.SRQ,
		cqeStatus: emulated.Syndromes[completion.GetStatus()], cqeQP: completion.GetQpNumber(),
		cqeLength: completion.GetLength(), cqeImmediate: immediate, cqeLevel: completion.GetServiceLevel(),
		cqeSourceQP: completion.GetSourceQpNumber(), cqeHasRouteHeader: emulated.Bit(completion.GetHasGrh()),
	}.writeTo(make([]byte, 1<<q.LogStride))
	if len(completion.Data) > 0 {
		qps.Lookup(q.Device, completion.GetQpNumber()).placeInline(entry, tag.Index, completion.Data)
	}
	if completion.GetHasGrh() {
		cqeVersion.set(entry, versionOf(q.Arriving.GetRouteHeader()))
	}
	return entry
}

// Notify waits for the moderation's count of entries, or for its period.
func (q *cq) Notify() {
	switch moderation := q.View.GetModeration(); {
	case moderation.GetCount() <= 1 || moderation.GetMicroseconds() == 0:
		q.notifyNow()
	case q.held.IsSet():
		// The CQ has been armed again, and each arming has an event of its own.
		post(q.eq, values{eventCQ: q.Number()})
	default:
		q.heldFrom = q.Produced - 1
		q.held.Set(time.Duration(moderation.GetMicroseconds()) * time.Microsecond)
	}
}

func (q *cq) notifyNow() {
	q.held.Stop()
	post(q.eq, values{eventCQ: q.Number()})
}
