package connectx

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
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

// The kinds of CQE.
const (
	sendDone, writeArrived, sendArrived, sendWithImmediateArrived = 0, 1, 2, 3
	resized, sendFailed, receiveFailed                            = 5, 13, 14
)

var syndromes = map[wire.Status]uint32{
	wire.Status_LOC_LEN_ERR: 0x01, wire.Status_LOC_QP_OP_ERR: 0x02, wire.Status_LOC_PROT_ERR: 0x04, wire.Status_WR_FLUSH_ERR: 0x05,
	wire.Status_MW_BIND_ERR: 0x06, wire.Status_BAD_RESP_ERR: 0x10, wire.Status_REM_INV_REQ_ERR: 0x12, wire.Status_REM_ACCESS_ERR: 0x13,
	wire.Status_REM_OP_ERR: 0x14, wire.Status_RETRY_EXC_ERR: 0x15, wire.Status_RNR_RETRY_EXC_ERR: 0x16,
}

// A ticket is what a CQE repeats of its request. It travels through the NIC as the request's ID.
type ticket struct {
	// userIndex is set for a receive of an XRC SRQ. Any other request has its QP's.
	userIndex uint32
	opcode    uint8
	counter   uint16
}

func (t ticket) id() uint64 {
	return uint64(t.userIndex)<<32 | uint64(t.opcode)<<16 | uint64(t.counter)
}

func ticketOf(id uint64) ticket { return ticket{uint32(id >> 32), uint8(id >> 16), uint16(id)} }

type cq struct {
	object
	ring
	onNIC  nic.CQ
	eq     *eq
	record uint64
	// lastUrgent is what produced was after the latest solicited or failed completion.
	produced, lastUrgent uint32
	overwrites           bool
}

func (d *device) newCQRing(c call) (ring, error) {
	context := c.in[contextOffset:]
	if cqEntrySize.get(context) > 1 || eventLogEntries.get(context) > logMaxCQEs {
		return ring{}, badParameter
	}
	return d.newRing(eventPlacement, context, c.in[full:], 0, eventLogEntries.get(context), 6+cqEntrySize.get(context))
}

func (d *device) createCQ(c call) (err error) {
	context, refs := c.in[contextOffset:], &references{device: d}
	q := &cq{eq: refer[*eq](refs, kindEQ, cqEQ.get(context)), record: cqRecord.get(context), overwrites: cqNoOverrun.is(context)}
	if q.onNIC.Owner = q; refs.err != nil {
		return refs.err
	}
	if cqCollapsed.is(context) || cqCompression.is(context) {
		return unmodelled("with collapsed or compressed entries")
	}
	if q.ring, err = d.newCQRing(c); err != nil {
		return err
	}
	if err := d.reach(q.record, 8); err != nil {
		return err
	}
	return d.add(c, kindCQ, q, refs.held...)
}

// resizeCQ ends the old ring with a mark. The driver copies what is before that.
func (d *device) resizeCQ(c call) error {
	const resize = 1
	q, err := find[*cq](d, kindCQ, c.number())
	if err != nil {
		return err
	}
	if c.modifier() != resize {
		return unmodelled("for moderation")
	}
	next, err := d.newCQRing(c)
	if err != nil {
		return err
	}
	if q.unpolled() >= min(q.entries(), next.entries()) {
		return tooManyCQEs
	}
	q.append(values{cqeKind: resized})
	q.ring = next
	return nil
}

func (q *cq) unpolled() uint32 {
	consumed, err := q.counterAt(q.record)
	q.note("a CQ", err)
	return (q.produced - consumed) & counterMask
}

func (q *cq) append(fields values) {
	q.note("a CQ", q.publish(q.produced, fields.writeTo(make([]byte, eventBytes))))
	q.produced++
}

func (q *cq) Push(completion nic.Completion) bool {
	if q.abandoned {
		return true
	}
	if !q.overwrites && q.unpolled() >= q.entries() {
		return false
	}
	t := ticketOf(completion.GetId())
	if owner, ok := lookup[*qp](q.device, kindQP, completion.GetQpNumber()); ok && owner.onNIC.Type != wire.QpType_XRC_RECV {
		t.userIndex = qpUserIndex.get(owner.context)
	}
	fields := values{
		cqeKind: kindOf(completion), cqeUserIndex: t.userIndex, cqeRequestOpcode: uint32(t.opcode), cqeRequestCounter: uint32(t.counter),
		cqeQP: completion.GetQpNumber(), cqeLength: completion.GetLength(), cqeImmediate: completion.GetImmediate(),
	}
	if syndrome, failed := syndromes[completion.GetStatus()]; failed {
		fields[cqeSyndrome] = syndrome
	} else {
		fields[cqeTimeHigh], fields[cqeTimeLow] = uint32(q.Clock.Now()>>32), uint32(q.Clock.Now())
	}
	if source := completion.GetSourceQpNumber(); source != 0 {
		fields[cqeSourceLID], fields[cqeSourceQP] = lid, q.numberOnWire(source)
	}
	if q.append(fields); completion.Urgent() {
		q.lastUrgent = q.produced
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
	case completion.GetOpcode() == wire.WcOpcode_WC_RECV_RDMA_WITH_IMM:
		return writeArrived
	case completion.Immediate != nil:
		return sendWithImmediateArrived
	}
	return sendArrived
}

// arm notifies at once if such a completion has come since the one that the caller has seen.
func (q *cq) arm(consumed uint32, onlyUrgent bool) {
	unseen, sinceUrgent := (q.produced-consumed)&counterMask, q.produced-q.lastUrgent
	if missed := unseen > 0 && (!onlyUrgent || sinceUrgent < unseen); missed {
		q.onNIC.Armed = false
		q.Notify()
	} else {
		// Arming for urgent ones does not narrow an arming for all.
		q.onNIC.Armed, q.onNIC.OnlyUrgent = true, onlyUrgent && (!q.onNIC.Armed || q.onNIC.OnlyUrgent)
	}
}

func (q *cq) Notify() { q.eq.post(completionEvent, values{eventObject: q.number()}) }

func (q *cq) Raise(event wire.EventType) {
	const overrun = 1
	q.raise(eventTypes[event], values{eventFailedCQ: q.number(), eventCQSyndrome: overrun})
}
