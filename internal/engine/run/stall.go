package run

import (
	"cmp"
	"flag"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
)

type stall struct{}

func (stall) Name() string { return "stall" }

func (stall) Summary() string {
	return "holds up each allocation and copy of a program once, which widens races; for exec and --workload, " +
		"on a debug kernel"
}

func (stall) Configure(*flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	return func(*harness.Lab) harness.Disturbance { return &stalling{atProgram{began: time.Now()}} }
}

// askForInjector gives the guests our modules, if their kernel can have them.
func (r *runner) askForInjector() error {
	stalls := func(p pass) bool { return slices.Contains(p.names, stall{}.Name()) }
	r.Parts.Injector = image.IsBuiltHere(r.KernelName())
	if r.hasPrograms() && slices.ContainsFunc(r.passes, stalls) && !r.Parts.Injector {
		return usage.Errorf("--fault stall takes a module of rdmacheck's; give --kernel debug or a source tree")
	}
	return nil
}

type stalling struct{ atProgram }

// play gives the other CPU the time for a few system calls at each.
func (s *stalling) play(c workload.Case, l lab.Lab, how workload.Attempt) (workload.Outcome, error) {
	var lost error
	how.Around = func(run func()) {
		var calls int
		calls, lost = l.Faults().Guest.Stall(l.Info().Scale(4*time.Millisecond), run)
		s.fired += uint64(calls)
	}
	outcome, err := c.Play(l, how)
	return outcome, cmp.Or(err, lost)
}
