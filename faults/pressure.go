package faults

import (
	"flag"
	"time"

	"github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const refuseMode, oomMode = "refuse", "oom"

type memoryPressure struct{}

func (memoryPressure) Name() string { return "memory-pressure" }

func (memoryPressure) Summary() string {
	return "keeps the target close to reclaim, and has each create and registration refused before it is granted"
}

func (memoryPressure) Configure(flags *flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	mode := oneOf(refuseMode, oomMode)
	flags.Var(mode, "mode", "refuse, or oom to have the OOM killer end a busy process beside each spec instead")
	return func(lab *harness.Lab) harness.Disturbance {
		lab.KeepNearReclaim()
		if mode.value == oomMode {
			return startOOM(lab)
		}
		return &pressure{lab: lab, scratch: lab.Process().NewHandle(), began: time.Now()}
	}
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
	var shortages []*wire.Shortage
	if objects := (&wire.Shortage{Of: &wire.Shortage_Objects{Objects: 0}}); p.lab.Admits(op, objects) {
		shortages = append(shortages, objects)
	}
	mallocs := p.lab.Admits(op, inLibrary(0))
	if mallocs {
		shortages = append(shortages, inLibrary(0))
	}
	// A verb may never reach a later malloc, so a spec that is run alone would not
	// be sure of a refusal if this were all that it drew.
	if p.attempts++; p.attempts > 1 && mallocs {
		shortages = append(shortages, inLibrary(1+p.lab.Rand().Uint32N(2)))
	}
	if p.attempts > 1 && p.lab.Admits(op, inKernel(0)) {
		// Most creates pass from 10 to 40 points. A short reach makes sure of the short ones.
		reach := uint32(4) << p.lab.Rand().IntN(4)
		shortages = append(shortages, inKernel(p.lab.Rand().Uint32N(reach)))
	}
	command := &wire.Shortage{Of: &wire.Shortage_Command{Command: &wire.Refusal{Action: wire.Command_CREATE}}}
	if p.attempts > 1 && !p.hasTasks && p.lab.Admits(op, command) {
		shortages = append(shortages, command)
	}
	if op.GetRegMr() != nil {
		shortages = append(shortages,
			&wire.Shortage{Of: &wire.Shortage_LockableBytes{LockableBytes: op.GetRegMr().GetLength() / 2}})
	}
	if len(shortages) == 0 {
		return nil
	}
	return &wire.Op{Handle: p.scratch, Verb: op.GetVerb(), Shortage: shortages[p.lab.Rand().IntN(len(shortages))]}
}

func inLibrary(successes uint32) *wire.Shortage {
	return &wire.Shortage{Of: &wire.Shortage_Mallocs{Mallocs: successes}}
}

func inKernel(successes uint32) *wire.Shortage {
	return &wire.Shortage{Of: &wire.Shortage_KernelOperations{KernelOperations: successes}}
}

func (p *pressure) judge(attempt *wire.Op, outcome, cleanup, retry *wire.Result) {
	verb := attempt.Name()
	p.lab.Require("what was granted during a shortage can be destroyed", cleanup.Failed()).To(gomega.BeFalse())
	if attempt.GetShortage().GetLockableBytes() > 0 {
		p.lab.Require(verb+" beyond RLIMIT_MEMLOCK is refused", outcome.Failed()).To(gomega.BeTrue())
	}
	// If the retry failed too, the cause may be the spec's own arguments.
	if outcome.Failed() && !retry.Failed() {
		p.lab.Require(verb+" sets an error when it is refused", outcome.Cause()).
			To(gomega.Not(gomega.Equal(wire.Errno_OK)))
		p.refusals++
	}
}

// Pause has nothing to stop: the shortages last one op each.
func (*pressure) Pause()  {}
func (*pressure) Resume() {}

func (p *pressure) Stop() (uint64, time.Duration) { return p.refusals, time.Since(p.began) }
