package run

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// ProgramFaults are those that only a program has.
func ProgramFaults() []harness.Fault { return []harness.Fault{kill{}, stall{}} }

// atProgram is the part of such a fault that leaves batches alone.
type atProgram struct {
	began time.Time
	fired uint64
}

func (*atProgram) Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result {
	return next(ops)
}

func (*atProgram) Pause()                          {}
func (*atProgram) Resume()                         {}
func (a *atProgram) Stop() (uint64, time.Duration) { return a.fired, time.Since(a.began) }
