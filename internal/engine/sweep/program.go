package sweep

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// OfCases has a verb for each.
func OfCases(cases []workload.Case) []Verb {
	return lists.Map(cases, func(c workload.Case) Verb { return Verb{Name: c.Name, Case: &c} })
}

// playCase lets the program do what it will with a failure. What it leaves goes with its processes.
func (o *outcome) playCase(c workload.Case) lab.Leftovers {
	passes := func(how workload.Attempt) bool {
		if o.Err == nil {
			program, err := c.Play(o.lab, how)
			o.program, o.Err = program, cmp.Or(err, o.Err)
		}
		return o.Err == nil && o.program.Verdict == report.Pass
	}
	// One end of a connection may wait for ever for the other, or spin. Only a run that must pass needs much leeway.
	within := func(leeway time.Duration) (how workload.Attempt) {
		if !o.isControl {
			how.Limit = leeway * (3*o.usual.Took + o.lab.Info().Scale(time.Second/2))
			how.Rest = leeway * (2*o.usual.Rest + time.Second)
		}
		return how
	}
	clean, how := within(3), within(1)
	if o.aim == nil {
		how = clean
	}
	how.Around = o.during
	if o.aim != nil && o.checksAgain && !passes(clean) {
		return lab.Nothing
	}
	o.refused = !passes(how)
	o.returned = o.Err == nil
	o.closes = o.point != nil && o.aim.Destroys()
	if o.program.Wrong != "" && o.point != nil {
		o.symptom = "the program sees a wrong result"
		return lab.Unknown
	}
	if o.checksAgain && o.Err == nil {
		o.failsAgain = o.aim == nil && o.refused || o.point != nil && !passes(clean) && o.Err == nil
	}
	if o.failsAgain && o.convicts {
		o.symptom = "the program does not pass again"
	}
	// One that fails from the start must not spoil its second chance, or the next case.
	if o.failsAgain || o.isControl && o.program.Verdict.Bad() {
		return lab.Unknown
	}
	return lab.Nothing
}

// observeLoss blames a failure that has left no device, which is as final as a program that does not pass again.
func (o *outcome) observeLoss() {
	isLoss := func(gap judge.Gap) bool { return gap.Cause == nil && strings.HasSuffix(gap.Reason, agentpb.DeviceGone) }
	if o.point != nil && slices.ContainsFunc(o.observed.Gaps, isLoss) {
		o.observed.Gaps, o.symptom = slices.DeleteFunc(o.observed.Gaps, isLoss), agentpb.DeviceGone
	}
}

// observeProgram is for a first run, whose program must pass and use RDMA if there is to be a sweep.
func (o *outcome) observeProgram() {
	if !o.isControl || o.Err != nil {
		return
	}
	c, program := o.tally.Verb.Case, o.program
	gap := func(reason string) { o.observed.Gaps = append(o.observed.Gaps, judge.Gap{Reason: reason}) }
	byProgram := func(aim failpoints.Aim) bool { return aim.ID != 0 && !aim.ByKernel }
	switch untouched := !program.Exit.GetTouchedRdma() && !slices.ContainsFunc(o.passed, byProgram); {
	case program.Verdict == report.Unsupported:
		o.lacking = program.Ending
	case program.Verdict == report.Error:
		gap(program.Explain())
	case program.Verdict == report.Pass && untouched && c.Workload.Command != nil:
		gap("there is nothing to sweep, since " + workload.Untouched)
	case program.Verdict == report.Pass && untouched:
		o.lacking, o.inDoubt = workload.Untouched, true
	case program.Verdict == report.Pass || !o.convicts:
	case c.Workload.Command != nil:
		gap("a sweep needs a command that passes, and with no failure injected " + program.Explain())
	default:
		failure := c.Failure(program)
		o.observed.Findings = append(o.observed.Findings, failure)
		o.observed.Gaps = append(o.observed.Gaps, judge.Gap{Reason: "it was not swept", Cause: &failure})
	}
}
