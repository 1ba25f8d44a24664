package emulated

import (
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
)

// CounterMask covers the counters of CQs and EQs.
const CounterMask = 1<<24 - 1

// A WorkQueue is a ring that software fills.
type WorkQueue struct {
	Ring
	// Name starts the title of a violation.
	Name string
	// Posted counts what software has posted. It is nil for the queue of a QP that has none.
	Posted func() (uint16, error)
	Taken  uint16
	// Stopped is set for one that is gone, or that cannot be trusted any more.
	Stopped bool
}

// StopOn stops the queue if there is an error.
func (w *WorkQueue) StopOn(err error) {
	if w.On.Note(w.Name, err) {
		w.Stopped = true
	}
}

// Len counts the entries that wait.
func (w *WorkQueue) Len() int {
	if w.Stopped || w.Posted == nil {
		return 0
	}
	posted, err := w.Posted()
	waiting := uint32(posted - w.Taken)
	if err == nil && waiting > w.Entries() {
		err = Violationf("claims more requests than it holds", "%d in %d entries", waiting, w.Entries())
	}
	if w.StopOn(err); w.Stopped {
		return 0
	}
	return int(waiting)
}

// Take returns the entry at a place, and counts it as taken.
func (w *WorkQueue) Take(place uint32) []byte {
	entry, err := w.Entry(place)
	w.StopOn(err)
	w.Taken++
	return entry
}

// A Ticket is what a CQE repeats of its request. It travels through the NIC as the request's ID.
type Ticket struct {
	// SRQ is how the vendor's CQE names the SRQ of a receive, if it does.
	SRQ    uint32
	Opcode uint8
	// Index is the request's in its queue.
	Index uint16
}

// ID packs the ticket.
func (t Ticket) ID() uint64 { return uint64(t.SRQ)<<32 | uint64(t.Opcode)<<16 | uint64(t.Index) }

// TicketOf unpacks one.
func TicketOf(id uint64) Ticket { return Ticket{uint32(id >> 32), uint8(id >> 16), uint16(id)} }

// Syndromes has the code of each failure in a CQE, on which both vendors agree.
var Syndromes = map[wire.Status]uint32{
	wire.Status_LOC_LEN_ERR: 0x01, wire.Status_LOC_QP_OP_ERR: 0x02, wire.Status_LOC_PROT_ERR: 0x04,
	wire.Status_WR_FLUSH_ERR: 0x05,
	wire.Status_MW_BIND_ERR:  0x06, wire.Status_BAD_RESP_ERR: 0x10, wire.Status_REM_INV_REQ_ERR: 0x12,
	wire.Status_REM_ACCESS_ERR: 0x13,
	wire.Status_REM_OP_ERR:     0x14, wire.Status_RETRY_EXC_ERR: 0x15, wire.Status_RNR_RETRY_EXC_ERR: 0x16,
}

// A CQ is the ring of a completion queue.
type CQ struct {
	Ring
	Owner    OwnerBit
	OnNIC    nic.CQ
	Produced uint32
	// lastUrgent is what Produced was after the latest solicited or failed completion.
	lastUrgent uint32
}

// Append writes the next entry.
func (q *CQ) Append(entry []byte, urgent bool) {
	q.On.Note("a CQ", q.publish(q.Produced, entry, q.Owner))
	if q.Produced++; urgent {
		q.lastUrgent = q.Produced
	}
}

// Arm notifies at once if such a completion is among those that software has not seen.
func (q *CQ) Arm(unseen uint32, onlyUrgent bool) {
	if missed := unseen > 0 && (!onlyUrgent || q.Produced-q.lastUrgent < unseen); missed {
		q.OnNIC.Armed = false
		q.OnNIC.Owner.Notify()
	} else {
		// Arming for urgent ones does not narrow an arming for all.
		q.OnNIC.Armed, q.OnNIC.OnlyUrgent = true, onlyUrgent && (!q.OnNIC.Armed || q.OnNIC.OnlyUrgent)
	}
}

// An EQ is an event queue. It interrupts once for each time that it is armed.
type EQ struct {
	Object
	Ring
	Owner              OwnerBit
	Vector             int
	produced, consumed uint32
	armed              bool
}

// Post writes the next entry.
func (q *EQ) Post(entry []byte) {
	switch {
	case q.Abandoned:
	case (q.produced-q.consumed)&CounterMask >= q.Entries():
		q.On.Books.Violate("an EQ is not drained, and overflows",
			fmt.Sprintf("EQ %d, with %d entries", q.Number(), q.Entries()))
	default:
		q.On.Note("an EQ", q.publish(q.produced, entry, q.Owner))
		q.produced++
		q.interrupt()
	}
}

// Update is the doorbell.
func (q *EQ) Update(consumed uint32, arm bool) {
	q.consumed, q.armed = consumed, q.armed || arm
	q.interrupt()
}

func (q *EQ) interrupt() {
	if q.armed && q.produced&CounterMask != q.consumed {
		q.armed = false
		q.On.Bus.Interrupt(q.Vector)
	}
}
