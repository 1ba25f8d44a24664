package faults

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// oom has the OOM killer end a busy process as the spec runs. After the spec, the
// monitors see whatever the kernel is left with.
type oom struct {
	// process is nil once it has been killed.
	process     *harness.Process
	batchesLeft int
	kills       uint64
	began       time.Time
}

func startOOM(lab *harness.Lab) *oom {
	o := &oom{process: lab.Helper("oom"), batchesLeft: lab.Rand().IntN(4), began: time.Now()}
	makeBusy(lab, o.process)
	return o
}

func (o *oom) Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result {
	// The spec stands still during the kill, and a task of its own could run out of patience.
	if o.batchesLeft == 0 || slices.ContainsFunc(ops, func(op *wire.Op) bool { return op.GetStart() != nil }) {
		o.kill()
	}
	o.batchesLeft--
	return next(ops)
}

func (o *oom) kill() {
	if process := o.process; process != nil {
		o.process = nil
		process.KillByOOM()
		o.kills++
	}
}

// Pause kills early, since the process's work cannot be held still.
func (o *oom) Pause() { o.kill() }
func (*oom) Resume()  {}

func (o *oom) Stop() (uint64, time.Duration) {
	o.kill()
	return o.kills, time.Since(o.began)
}
