package emudevice

import (
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

var (
	cqLogEntries, cqEQ, cqEntrySize = field{12, 8}, field{23, 15}, field{60, 59}
	cqHasRecord, cqRecord           = field{320, 320}, recordAddress(10)
	cqLayout                        = layout{root: tableAddress(8), first: pageAddress(2), second: pageAddress(4),
		hops: field{127, 126}, logTable: field{187, 184}, logPage: field{191, 188}}
)

// The fields of a CQE.
var (
	cqeOpcode, cqeIsReceive, cqeStatus = field{4, 0}, field{6, 6}, field{15, 8}
	cqeIndex, cqeImmediate, cqeSRQ     = field{31, 16}, word(1), field{87, 64}
	cqeQP, cqeLength                   = field{119, 96}, word(4)
	cqeSourceQP, cqeHasRouteHeader     = field{247, 224}, field{254, 254}
)

type cq struct {
	stored
	emulated.CQ
	eq *emulated.EQ
	// consumed is from the latest doorbell.
	consumed uint32
}

func (d *device) createCQ(c call) (err error) {
	logEntries, size := cqLogEntries.get(c.in), cqEntrySize.get(c.in)
	if logEntries > logMaxCQEs || size != 1 {
		return emulated.Malformedf("it has 2^%d entries of the size %d", logEntries, size)
	}
	refs := d.References()
	q := &cq{stored: stored{device: d, context: c.in}, eq: eqs.Refer(refs, cqEQ.get(c.in))}
	q.Owner, q.OnNIC.Owner = emulated.OwnerBit{Shift: 7, FirstLap: 1}, q
	if q.Ring, err = d.newRing(cqLayout, c.in, 0, logEntries, logEntryBytes); err != nil {
		return err
	}
	if _, err := q.unpolled(); err != nil {
		return err
	}
	return d.add(c, q, refs)
}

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
	tag := emulated.TagOf(completion.GetId())
	opcode := uint32(tag.Opcode)
	if !completion.IsSend {
		opcode = emulated.Arrival(completion)
	}
	q.Append(values{
		cqeOpcode: opcode, cqeIsReceive: emulated.Bit(!completion.IsSend), cqeIndex: uint32(tag.Index), cqeSRQ: tag.SRQ,
		cqeStatus: emulated.Syndromes[completion.GetStatus()], cqeQP: completion.GetQpNumber(),
		cqeLength: completion.GetLength(), cqeImmediate: completion.GetImmediate(),
		cqeSourceQP: completion.GetSourceQpNumber(), cqeHasRouteHeader: emulated.Bit(completion.GetHasGrh()),
	}.writeTo(make([]byte, entryBytes)), completion.Urgent())
	return true
}

func (q *cq) Notify() { q.eq.Post(values{eventCQ: q.Number()}.writeTo(make([]byte, entryBytes))) }
