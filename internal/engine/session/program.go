package session

import (
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// These are for a spec that runs a program. None ends it, since its faults and monitors have yet to have their say.

// Tick gives the faults an empty batch, since a program has none that they could go by.
func (s *Session) Tick() {
	_, _ = s.Process(lab.Main).intercept(lab.Main, nil) // An error has ended the spec.
}

// Found notes what the program itself has shown.
func (s *Session) Found(finding report.Finding) {
	s.outcome.Findings = append(s.outcome.Findings, finding)
}

// CannotJudge notes why it has shown nothing, although it should have.
func (s *Session) CannotJudge(reason string) {
	s.outcome.Gaps = append(s.outcome.Gaps, judge.Gap{Reason: reason})
}

// Decline notes that it is Unsupported or Skipped.
func (s *Session) Decline(verdict report.Verdict, reason string) {
	s.outcome.NotRun, s.outcome.Why = verdict, reason
}

// Find returns the fault at work that is of a type.
func Find[T Disturbance](s *Session) (found T, ok bool) {
	for _, fault := range s.faults {
		if found, ok = fault.Disturbance.(T); ok {
			break
		}
	}
	return found, ok
}
