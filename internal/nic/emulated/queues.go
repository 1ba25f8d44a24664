package emulated

import (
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
	w.StopOn(err)
	if w.Stopped {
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

// Decoding gives the NIC the requests of a work queue, as pop takes and decodes them.
func Decoding[T nic.Send | nic.Recv](w *WorkQueue, pop func() T) nic.Queue[T] {
	return decoding[T]{w, pop}
}

type decoding[T any] struct {
	*WorkQueue
	pop func() T
}

func (d decoding[T]) Pop() T { return d.pop() }

// FailOn turns a request that cannot be decoded into one that fails in its turn.
func (d *Device) FailOn(err error, send *nic.Send) {
	if d.Note("a send request", err) {
		send.Perform = func() wire.Status { return wire.Status_LOC_QP_OP_ERR }
	}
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
	q.Produced++
	if urgent {
		q.lastUrgent = q.Produced
	}
}

// Fail implements [Failer].
func (q *CQ) Fail(wire.EventType) { q.OnNIC.Fail() }

// Arm notifies at once if such a completion is among those that software has not seen.
func (q *CQ) Arm(unseen uint32, onlyUrgent bool) {
	if missed := unseen > 0 && (!onlyUrgent || q.Produced-q.lastUrgent < unseen); missed {
		q.OnNIC.Armed = false
		q.OnNIC.Owner.Notify()
	} else {
		q.OnNIC.Arm(onlyUrgent)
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
		q.On.Violatef("an EQ is not drained, and overflows", "EQ %d, with %d entries", q.Number(), q.Entries())
	default:
		q.On.Note("an EQ", q.publish(q.produced, entry, q.Owner))
		q.produced++
		q.interrupt()
	}
}

// Drained reports whether the driver has taken all entries.
func (q *EQ) Drained() bool { return q.produced&CounterMask == q.consumed }

// Update is the doorbell.
func (q *EQ) Update(consumed uint32, arm bool) {
	q.consumed, q.armed = consumed, q.armed || arm
	q.interrupt()
}

func (q *EQ) interrupt() {
	if q.armed && !q.Drained() {
		q.armed = false
		q.On.Interrupt(q.Vector)
	}
}
