// Package sim is virtual time: a clock that jumps from event to event, and
// threads that take turns on it. The same calls always give the same history.
package sim

import (
	"container/heap"
	"time"
)

// A Clock runs each callback alone: never beside another, nor inside After.
type Clock interface {
	Now() time.Duration
	After(delay time.Duration, callback func())
}

// A World is a virtual [Clock], with the threads that wait on it. It is not safe
// for concurrent use.
type World struct {
	now       time.Duration
	events    eventQueue
	scheduled uint64
	// limit is how far the current Run may go.
	limit   time.Duration
	running *Thread
}

// Now returns the time since the world began.
func (w *World) Now() time.Duration { return w.now }

// After schedules a callback. Those that are due together run in the order of scheduling.
func (w *World) After(delay time.Duration, callback func()) {
	w.scheduled++
	heap.Push(&w.events, &event{w.now + max(delay, 0), w.scheduled, callback})
}

// Run lets time pass until done reports true, or else for limit, and returns what done last said.
func (w *World) Run(limit time.Duration, done func() bool) bool {
	for w.limit = w.now + limit; !done(); {
		if !w.dueBy(w.limit) {
			w.now = w.limit
			return false
		}
		w.step()
	}
	return true
}

func (w *World) step() {
	next := heap.Pop(&w.events).(*event)
	w.now = next.due
	next.callback()
}

func (w *World) dueBy(t time.Duration) bool { return len(w.events) > 0 && w.events[0].due <= t }

type event struct {
	due      time.Duration
	order    uint64
	callback func()
}

type eventQueue []*event

func (q eventQueue) Len() int      { return len(q) }
func (q eventQueue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q eventQueue) Less(i, j int) bool {
	return q[i].due < q[j].due || q[i].due == q[j].due && q[i].order < q[j].order
}
func (q *eventQueue) Push(e any) { *q = append(*q, e.(*event)) }
func (q *eventQueue) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	return e
}

const (
	// lead lets a message's whole round trip run at once, since a real timer is too coarse for it.
	lead = 200 * time.Microsecond
	// stride bounds one CatchUp, so that a long transfer does not hold up the caller.
	stride = 256
)

// Paced is a virtual [Clock] that keeps up with real time as well as it can, and
// never runs far ahead of it. Events keep their exact spacing on a busy machine too.
type Paced struct {
	World
	began time.Time
}

// NewPaced returns a clock that starts now.
func NewPaced() *Paced { return &Paced{began: time.Now()} }

// CatchUp runs what is due, and says how soon to call it again, if at all.
func (p *Paced) CatchUp() (wait time.Duration, again bool) {
	elapsed := time.Since(p.began)
	for range stride {
		if p.dueBy(elapsed + lead) {
			p.step()
			continue
		}
		p.now = max(p.now, elapsed)
		if len(p.events) == 0 {
			return 0, false
		}
		return p.events[0].due - elapsed - lead, true
	}
	return 0, true
}

// An Alarm is a timer that is cheap to push back, as each ACK does to a retry
// timer: it keeps one callback on the clock, and renews that if it comes early.
type Alarm struct {
	Clock Clock
	Ring  func()

	set bool
	due time.Duration
	// wake is when the callback that counts will come, or 0 if none will.
	wake time.Duration
}

// Set makes the alarm ring after a delay above 0, in place of any earlier setting.
func (a *Alarm) Set(delay time.Duration) {
	a.set, a.due = true, a.Clock.Now()+delay
	if a.wake == 0 || a.due < a.wake {
		a.schedule()
	}
}

// Stop keeps the alarm from ringing.
func (a *Alarm) Stop() { a.set = false }

// IsSet reports whether the alarm will ring.
func (a *Alarm) IsSet() bool { return a.set }

func (a *Alarm) schedule() {
	wake := a.due
	a.wake = wake
	a.Clock.After(wake-a.Clock.Now(), func() {
		if a.wake != wake {
			return
		}
		a.wake = 0
		switch {
		case !a.set:
		case a.Clock.Now() < a.due:
			a.schedule()
		default:
			a.set = false
			a.Ring()
		}
	})
}
