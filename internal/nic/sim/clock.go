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
