package executor

import (
	"sync"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Looper is a [Stack] that can repeat some rounds of ops without coming back to Go.
// While threads go in and out of long calls, Go's scheduler keeps waking others to
// watch them, and that takes half of an emulated guest.
type Looper interface {
	// Loop returns nil unless it can do just what Do would, as long as Do is not called.
	Loop(round []*wire.Op) Loop
}

// A Loop repeats a round of ops flat out.
type Loop interface {
	// Run is called once. It runs rounds, at least one, until an op fails or Stop has been called.
	// It returns the results of the last, timed from now, and the number that ran to their end.
	Run(now time.Duration) (last []*wire.Result, rounds uint64)
	// Stop may be called from any thread, at any time.
	Stop()
}

// loopGate keeps loops and single ops apart. A loop has looked up its handles once and for
// all, so an op that destroyed one, or caused a shortage, would find it unprepared.
type loopGate struct {
	mutex sync.Mutex
	ops   int
	// loops has a channel for each, which is closed as it ends.
	loops map[Loop]chan struct{}
}

// admitLoop returns nil if the task must run op by op. Otherwise call endLoop.
func (g *loopGate) admitLoop(stack Stack, start *wire.Start) Loop {
	looper, ok := stack.(Looper)
	if !ok || !start.GetRepeat() || start.GetIntervalNs() > 0 {
		return nil
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.ops > 0 {
		return nil
	}
	loop := looper.Loop(start.GetOps())
	if loop != nil {
		g.loops[loop] = make(chan struct{})
	}
	return loop
}

func (g *loopGate) endLoop(loop Loop) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	close(g.loops[loop])
	delete(g.loops, loop)
}

// admitOp waits for each loop to end its round. Their tasks then go on op by op.
func (g *loopGate) admitOp() {
	var ends []chan struct{}
	g.mutex.Lock()
	g.ops++
	for loop, ended := range g.loops {
		loop.Stop()
		ends = append(ends, ended)
	}
	g.mutex.Unlock()
	for _, ended := range ends {
		<-ended
	}
}

func (g *loopGate) endOp() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.ops--
}
