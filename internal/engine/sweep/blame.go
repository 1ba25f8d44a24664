package sweep

import (
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// observe leaves out only what our own failure of a destroy or a close must bring about.
func (o *outcome) observe(profile *wire.Profile) {
	inevitable := func(f report.Finding) bool {
		// A failure in a close may have kept a last command from the device, which is as if we had refused it.
		return (o.excused && f.Kind != report.KernelFinding && f.Kind != report.HangFinding) ||
			(o.closes && o.point != nil && f.InDevice) ||
			(o.failedRemoval() && (f.Kind == report.LeakFinding || f.Kind == report.DeviceFinding))
	}
	o.observed = o.inspection.Observation(o.Err)
	o.observed.Findings = slices.DeleteFunc(slices.Clone(o.observed.Findings), inevitable)
	o.observed.Gaps = slices.DeleteFunc(o.observed.Gaps, func(gap judge.Gap) bool {
		return gap.Cause != nil && inevitable(*gap.Cause)
	})
	if o.tally.Verb.Case != nil {
		o.observeProgram()
		o.observeLoss()
	}
	if o.symptom == "" || o.excused {
		return
	}
	var lacks, inDoubt bool
	if verb := o.tally.Verb; verb.lacks != nil && o.isDryRun() {
		lacks, inDoubt = verb.lacks(profile, o.last)
	}
	switch {
	case lacks:
		o.lacking = "the driver lacks it: " + o.symptom
	case inDoubt:
		o.lacking, o.inDoubt = o.symptom+", and the plugin's profile does not say whether the driver lacks it", true
	default:
		o.observed.EndAt(o.symptom, o.program.Explain())
	}
}

// failedRemoval is true if a driver on its way out may have had to leave something behind.
func (o *outcome) failedRemoval() bool { return o.point != nil && o.tally.Verb.removes() }

// cause is what the trial has done to the call.
func (o *outcome) cause() report.Cause {
	verb := o.tally.Verb.Name
	if o.tally.Verb.Case != nil {
		verb = failpoints.OtherVerb
		if o.point != nil {
			verb = o.aim.Verb
		}
	}
	cause := report.NewCause(verb, report.NoFailure, report.NoFailure)
	switch {
	case o.badArgument != "":
		cause = report.NewCause(verb, report.BadArguments, o.badArgument)
	case o.point != nil && o.reset != nil:
		cause = report.NewCause(verb, report.ResetAt+failpoints.Key(o.point), failpoints.Name(o.point))
	case o.point != nil:
		origin := o.lines.UsualName(failpoints.Origin(o.point), strings.Fields(failpoints.Functions(o.point)))
		cause = report.NewCause(verb, origin, failpoints.Name(o.point))
		cause.Stack, cause.Aliases = o.point.GetStack(), failpoints.Aliases(o.point)
	}
	if cause.FirstUse = o.fresh; o.point != nil {
		cause.Repeat = o.repeat
	}
	if o.tally.Verb.Case != nil {
		cause.Case = o.tally.Verb.Name
	}
	return cause
}

// blame gives each finding the trial's cause, unless the verb shows as much with no failure.
func (o *outcome) blame(observed judge.Observation) judge.Observation {
	withCause := func(f report.Finding) report.Finding {
		if f.Rule == workload.Rule.ID {
			return f
		}
		asBad := func(usual report.Finding) bool { return usual.Same(f) && usual.Leaked >= f.Leaked }
		cause := o.cause()
		if slices.ContainsFunc(o.tally.control.observed.Findings, asBad) {
			cause = o.tally.control.cause()
		}
		f.Sources = f.Sources.With(o.lines.Lookup(cause.Stack...))
		return f.During(cause)
	}
	observed.Rule, observed.Gaps = Rule, slices.Clone(observed.Gaps)
	observed.Findings = lists.Map(observed.Findings, withCause)
	for i, gap := range observed.Gaps {
		if gap.Cause != nil {
			observed.Gaps[i].Cause = new(withCause(*gap.Cause))
		}
	}
	return observed
}

// costly reports whether the failure has taken a reload, or brought about what takes a new guest or names a function.
func (o *outcome) costly() bool {
	return o.fresh || slices.ContainsFunc(o.observed.Findings, func(f report.Finding) bool {
		return (f.Located() || o.inspection.Replaced) && f.Causes[0].Failure != report.NoFailure
	})
}
