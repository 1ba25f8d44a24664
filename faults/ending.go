package faults

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// An ending is that of another process, before one of the spec's first batches.
type ending struct {
	// end says how often the fault has fired. It is nil once it has been called.
	end         func() uint64
	batchesLeft int
	fired       uint64
	began       time.Time
}

func endEarly(lab *harness.Lab, end func() uint64) *ending {
	return &ending{end: end, batchesLeft: lab.Rand().IntN(4), began: time.Now()}
}

func (e *ending) Intercept(ops []*wire.Op, next runner) []*wire.Result {
	// The spec stands still meanwhile, and a task of its own could run out of patience.
	if e.batchesLeft == 0 || slices.ContainsFunc(ops, func(op *wire.Op) bool { return op.GetStart() != nil }) {
		e.Pause()
	}
	e.batchesLeft--
	return next(ops)
}

// Pause ends it early, since the process's work cannot be held still.
func (e *ending) Pause() {
	if end := e.end; end != nil {
		e.end = nil
		e.fired = end()
	}
}

func (*ending) Resume() {}

func (e *ending) Stop() (uint64, time.Duration) {
	e.Pause()
	return e.fired, time.Since(e.began)
}
