package sim

import (
	"iter"
	"math"
	"slices"
	"time"
)

// Forever is a timeout that never runs out.
const Forever = time.Duration(math.MaxInt64)

// A Thread is a coroutine. It runs alone until it sleeps or waits.
type Thread struct {
	world *World
	next  func() (struct{}, bool)
	stop  func()
	yield func(struct{}) bool
	// wakeups counts the times that it was woken, so that a second reason to end one
	// sleep does not end the next.
	wakeups uint64
	ended   bool
}

// killed unwinds a thread.
type killed struct{}

// Go starts a thread, which first runs when its turn comes.
func (w *World) Go(body func()) *Thread {
	t := &Thread{world: w}
	t.next, t.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			t.ended = true
			if cause := recover(); cause != nil && cause != (killed{}) {
				panic(cause)
			}
		}()
		t.yield = yield
		body()
	})
	t.wakeAfter(0)
	return t
}

// Ended reports whether the thread has returned or was killed.
func (t *Thread) Ended() bool { return t.ended }

// Kill ends a thread where it waits. It must not be called from a thread.
func (t *Thread) Kill() {
	t.stop()
	t.ended = true
}

func (t *Thread) wakeAfter(delay time.Duration) {
	asleepAt := t.wakeups
	t.world.After(delay, func() {
		if t.wakeups == asleepAt {
			t.wakeups++
			t.world.running = t
			t.next()
			t.world.running = nil
		}
	})
}

func (t *Thread) park() {
	if !t.yield(struct{}{}) {
		panic(killed{})
	}
}

// Sleep suspends the running thread.
func (w *World) Sleep(d time.Duration) {
	if due := w.now + max(d, 0); due <= w.limit && !w.dueBy(due) {
		w.now = due // Nothing else would run meanwhile.
		return
	}
	w.running.wakeAfter(d)
	w.running.park()
}

// A Signal tells waiting threads to look again.
type Signal struct{ waiting []*Thread }

// Broadcast wakes the threads that wait now.
func (s *Signal) Broadcast() {
	for _, t := range s.waiting {
		t.wakeAfter(0)
	}
}

// Await suspends the running thread until ready reports true or the time is up,
// and returns what ready last said. It asks at first, at each broadcast and at the end.
func (w *World) Await(signal *Signal, timeout time.Duration, ready func() bool) bool {
	t, began := w.running, w.now
	for !ready() {
		left := timeout - (w.now - began)
		if left <= 0 {
			return false
		}
		if timeout != Forever {
			t.wakeAfter(left)
		}
		signal.waiting = append(signal.waiting, t)
		t.park()
		signal.waiting = slices.DeleteFunc(signal.waiting, func(other *Thread) bool { return other == t })
	}
	return true
}
