package faults

import (
	"github.com/rdmacheck/rdmacheck/harness"
)

// A victim is a process with a QP in each state of the churn, which is killed as
// the spec runs. The methods of a nil victim do nothing.
type victim struct {
	process     *harness.Process
	qps         uint64
	batchesLeft int
	// wait is set once the process has been killed.
	wait func()
}

func newVictim(lab *harness.Lab) *victim {
	v := &victim{process: lab.Helper("victim"), batchesLeft: lab.Rand().IntN(3)}
	s := newSite(lab, v.process.Open())
	var last *harness.Pending
	for _, l := range allLifecycles {
		last = v.process.MustAll(s.begin(l, v.process.NewHandle())...)
		v.qps++
	}
	last.Result()
	return v
}

func (v *victim) beforeBatch() {
	if v == nil {
		return
	}
	if v.batchesLeft == 0 {
		v.wait = v.process.Kill()
	}
	v.batchesLeft--
}

// finish returns the number of lifecycles that the kill ended.
func (v *victim) finish() uint64 {
	if v == nil {
		return 0
	}
	if v.wait == nil {
		v.wait = v.process.Kill()
	}
	v.wait()
	return v.qps
}
