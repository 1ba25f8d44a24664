package faults

import (
	"flag"
	"fmt"
	"time"

	"github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

type memoryPressure struct{}

func (memoryPressure) Name() string { return "memory-pressure" }

func (memoryPressure) Summary() string {
	return "keeps the target close to reclaim, and has each create and registration refused before it is granted"
}

func (memoryPressure) Configure(flags *flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	mode := refuseMode
	flags.Var(&mode, "mode", "refuse, or oom to have the OOM killer end a busy process beside each spec instead")
	return func(lab *harness.Lab) harness.Disturbance {
		lab.KeepNearReclaim()
		if mode == oomMode {
			return startOOM(lab)
		}
		return &pressure{lab: lab, scratch: lab.Process().NewHandle(), began: time.Now()}
	}
}

type pressureMode string

const (
	refuseMode pressureMode = "refuse"
	oomMode    pressureMode = "oom"
)

func (m *pressureMode) String() string { return string(*m) }

func (m *pressureMode) Set(text string) error {
	if *m = pressureMode(text); *m != refuseMode && *m != oomMode {
		return fmt.Errorf("choose from %s, %s", refuseMode, oomMode)
	}
	return nil
}

// pressure tries each create during a shortage first. The spec's own op is then
// the retry, and the leak monitor sees whatever the refusal left.
type pressure struct {
	lab *harness.Lab
	// scratch names the object of an attempt that the driver granted all the same.
	scratch  wire.Handle
	attempts int
	refusals uint64
	// hasTasks says that other threads of the spec may be giving the device commands.
	hasTasks bool
	began    time.Time
}

func (p *pressure) Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result {
	var batch []*wire.Op
	positions, preceded := make([]int, len(ops)), make([]bool, len(ops))
	for i, op := range ops {
		p.hasTasks = p.hasTasks || op.GetStart() != nil
		if attempt := p.attemptAt(op); attempt != nil {
			batch = append(batch, attempt, wire.On(p.scratch, &wire.Destroy{IfPresent: true}))
			preceded[i] = true
		}
		positions[i], batch = len(batch), append(batch, op)
	}
	all := next(batch)

	var results []*wire.Result
	for i, at := range positions {
		if at >= len(all) {
			break
		}
		if preceded[i] {
			p.judge(batch[at-2], all[at-2], all[at-1], all[at])
		}
		results = append(results, all[at])
	}
	return results
}

// attempted leaves out Open, for which no limit can be set before the device is known.
func attempted(op *wire.Op) bool {
	return op.Creates() && op.GetOpen() == nil && op.GetShortage() == nil
}

func (p *pressure) attemptAt(op *wire.Op) *wire.Op {
	if !attempted(op) {
		return nil
	}
	faulty := p.lab.FaultyErrorPaths(op)
	var shortages []*wire.Shortage
	if p.lab.LimitsObjects() {
		shortages = append(shortages, &wire.Shortage{Of: &wire.Shortage_Objects{Objects: 0}})
	}
	if !faulty.Library {
		shortages = append(shortages, &wire.Shortage{Of: &wire.Shortage_Mallocs{Mallocs: 0}})
	}
	// A verb may never reach a later malloc, so a spec that is run alone would not
	// be sure of a refusal if this were all that it drew.
	if p.attempts++; p.attempts > 1 && !faulty.Library {
		shortages = append(shortages, &wire.Shortage{Of: &wire.Shortage_Mallocs{Mallocs: 1 + p.lab.Rand().Uint32N(2)}})
	}
	if p.attempts > 1 && !faulty.Kernel && p.lab.FailsInKernel() {
		// Most creates pass from 10 to 40 points. A short reach makes sure of the short ones.
		reach := uint32(4) << p.lab.Rand().IntN(4)
		shortages = append(shortages, &wire.Shortage{Of: &wire.Shortage_KernelOperations{KernelOperations: p.lab.Rand().Uint32N(reach)}})
	}
	if p.attempts > 1 && !faulty.Device && p.lab.RefusesCommands() && !p.hasTasks {
		shortages = append(shortages, &wire.Shortage{Of: &wire.Shortage_Command{Command: &wire.Refusal{Action: wire.Command_CREATE}}})
	}
	if op.GetRegMr() != nil {
		shortages = append(shortages, &wire.Shortage{Of: &wire.Shortage_LockableBytes{LockableBytes: op.GetRegMr().GetLength() / 2}})
	}
	if len(shortages) == 0 {
		return nil
	}
	return &wire.Op{Handle: p.scratch, Verb: op.GetVerb(), Shortage: shortages[p.lab.Rand().IntN(len(shortages))]}
}

func (p *pressure) judge(attempt *wire.Op, outcome, cleanup, retry *wire.Result) {
	verb := attempt.Name()
	p.lab.Require("what was granted during a shortage can be destroyed", cleanup.Failed()).To(gomega.BeFalse())
	if attempt.GetShortage().GetLockableBytes() > 0 {
		p.lab.Require(verb+" beyond RLIMIT_MEMLOCK is refused", outcome.Failed()).To(gomega.BeTrue())
	}
	// If the retry failed too, the cause may be the spec's own arguments.
	if outcome.Failed() && !retry.Failed() {
		p.lab.Require(verb+" sets an error when it is refused", outcome.Cause()).To(gomega.Not(gomega.Equal(wire.Errno_OK)))
		p.refusals++
	}
}

// Pause has nothing to stop: the shortages last one op each.
func (*pressure) Pause()  {}
func (*pressure) Resume() {}

func (p *pressure) Stop() (uint64, time.Duration) { return p.refusals, time.Since(p.began) }
