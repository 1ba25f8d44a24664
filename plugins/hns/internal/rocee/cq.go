package rocee

import (
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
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

// The opcodes of a receive's CQE.
const writeArrived, sendArrived, sendWithImmediateArrived = 0, 1, 2

type cq struct {
	stored
	emulated.CQ
	eq *emulated.EQ
	// consumed is from the latest doorbell.
	consumed uint32
}

func (d *device) createCQ(c call) (err error) {
	if cqLogEntries.get(c.in) > logMaxCQEs || cqEntrySize.get(c.in) != 1 {
		return emulated.Malformed(fmt.Sprintf("it has 2^%d entries of the size %d", cqLogEntries.get(c.in),
			cqEntrySize.get(c.in)))
	}
	refs := d.References()
	q := &cq{stored: stored{device: d, context: c.in}, eq: emulated.Refer[*emulated.EQ](refs, kindEQ, cqEQ.get(c.in))}
	q.Owner, q.OnNIC.Owner = emulated.OwnerBit{Shift: 7, FirstLap: 1}, q
	if q.Ring, err = d.newRing(cqLayout, c.in, 0, cqLogEntries.get(c.in), logEntryBytes); err != nil {
		return err
	}
	if _, err := q.unpolled(); err != nil {
		return err
	}
	return d.add(c, q, refs)
}

// modifyCQ sets a moderation. That only allows events to be late, and ours never are.
func (d *device) modifyCQ(c call) error {
	q, err := emulated.Find[*cq](d.Device, kindCQ, c.number)
	if err == nil {
		merge(q.context, c.in)
	}
	return err
}

// after counts the entries from an index on. The library gives one with only a bit for the lap.
func (q *cq) after(consumed uint32) uint32 { return (q.Produced - consumed) % (2 * q.Entries()) }

func (q *cq) unpolled() (uint32, error) {
	if !cqHasRecord.is(q.context) {
		return q.after(q.consumed), nil
	}
	consumed, err := q.counterAt(cqRecord.get(q.context))
	return q.after(consumed), err
}

func (q *cq) Push(completion nic.Completion) bool {
	if q.Abandoned {
		return true
	}
	if unpolled, err := q.unpolled(); q.Note("a CQ", err) || unpolled >= q.Entries() {
		return false
	}
	t := emulated.TicketOf(completion.GetId())
	q.Append(values{
		cqeOpcode: opcodeOf(completion), cqeIsReceive: emulated.Bit(!completion.IsSend),
		cqeStatus: emulated.Syndromes[completion.GetStatus()],
		cqeIndex:  uint32(t.Index), cqeSRQ: t.SRQ, cqeQP: completion.GetQpNumber(), cqeLength: completion.GetLength(),
		cqeImmediate: completion.GetImmediate(),
		cqeSourceQP:  completion.GetSourceQpNumber(), cqeHasRouteHeader: emulated.Bit(completion.HasRouteHeader),
	}.writeTo(make([]byte, entryBytes)), completion.Urgent())
	return true
}

func opcodeOf(completion nic.Completion) uint32 {
	switch {
	case completion.IsSend:
		return uint32(emulated.TicketOf(completion.GetId()).Opcode)
	case completion.GetOpcode() == wire.WcOpcode_WC_RECV_RDMA_WITH_IMM:
		return writeArrived
	case completion.Immediate != nil:
		return sendWithImmediateArrived
	}
	return sendArrived
}

func (q *cq) Notify() { q.eq.Post(values{eventCQ: q.Number()}.writeTo(make([]byte, entryBytes))) }
