package sweep

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/monitor/points"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// observe leaves out only what our own failure of a destroy or a close must bring about.
func (o *outcome) observe(s *stage) {
	inevitable := func(f report.Finding) bool {
		// A failure in a close may have kept a last command from the device, which is as if we had refused it.
		return (o.excused && f.Kind != report.KernelFinding && f.Kind != report.HangFinding) ||
			(o.closes && o.point != nil && f.InDevice)
	}
	o.observed, o.endedEarly = o.inspection.Observation(s.err), s.troubled() || o.inspection.Broken != nil
	o.observed.Findings = slices.DeleteFunc(slices.Clone(o.observed.Findings), inevitable)
	o.observed.Gaps = slices.DeleteFunc(o.observed.Gaps, func(gap judge.Gap) bool {
		return gap.Cause != nil && inevitable(*gap.Cause)
	})
	switch {
	case s.symptom == "", o.excused:
	case o.verb.optional && o.isSurvey() && s.endedUnsupported():
		o.lacking = "the driver lacks it: " + s.symptom
	case o.verb.optional && o.isSurvey() && s.endedInDoubt():
		o.lacking, o.inDoubt = s.symptom+", and the plugin's profile does not say whether the driver lacks it", true
	default:
		o.observed.EndAt(s.symptom, "")
	}
}

// cause is what the trial has done to the call.
func (o *outcome) cause() report.Cause {
	cause := report.NewCause(o.verb.Name, report.NoFailure, report.NoFailure)
	switch {
	case o.misuse != "":
		cause = report.NewCause(o.verb.Name, report.BadArguments, o.misuse)
	case o.point != nil:
		cause = report.NewCause(o.verb.Name, points.Origin(o.point), points.Name(o.point))
		cause.Stack = o.point.GetStack()
	}
	cause.FirstUse = o.fresh
	return cause
}

// blameAll gives each finding the trial's cause, unless the verb shows as much with no failure. control may be nil.
func (o *outcome) blameAll(observed judge.Observation, control *outcome) judge.Observation {
	blame := func(f report.Finding) report.Finding {
		if control != nil && slices.ContainsFunc(control.observed.Findings, func(usual report.Finding) bool {
			return usual.Same(f) && usual.Leaked >= f.Leaked
		}) {
			return f.During(control.cause())
		}
		return f.During(o.cause())
	}
	observed.Rule, observed.Findings, observed.Gaps = Rule, slices.Clone(observed.Findings), slices.Clone(observed.Gaps)
	for i, finding := range observed.Findings {
		observed.Findings[i] = blame(finding)
	}
	for i, gap := range observed.Gaps {
		if gap.Cause != nil {
			observed.Gaps[i].Cause = new(blame(*gap.Cause))
		}
	}
	return observed
}

// costly reports whether the failure has brought about a report of the kernel's or a hang.
func (o *outcome) costly() bool {
	return slices.ContainsFunc(o.observed.Findings, func(f report.Finding) bool {
		return f.Located() && f.Causes[0].Failure != report.NoFailure
	})
}
