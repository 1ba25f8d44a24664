package session

import (
	"slices"

	"github.com/onsi/ginkgo/v2"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Required is the kind of a check that binds every driver.
const Required = "required"

// Held records a check that passed.
func (s *Session) Held(kind, name string) {
	s.record(report.Check{Name: name, Kind: kind, Verdict: report.Pass})
}

// Violated ends the spec, unless a known list gives this very value for the check.
func (s *Session) Violated(kind, name, expected, observed string) {
	cause, isKnown := s.Known.Deviation(s.Rule, s.API, name, observed)
	if !isKnown {
		s.fail(kind, name, expected, observed)
	}
	s.record(report.Check{Name: name, Kind: kind, Verdict: report.Deviation, Expected: expected, Observed: observed,
		Known: cause.Explain()})
}

// fail is for a check that no list can excuse, because the spec could not go on.
func (s *Session) fail(kind, name, expected, observed string) {
	check := report.Check{Name: name, Kind: kind, Verdict: report.Fail, Expected: expected, Observed: observed}
	s.record(check)
	ginkgo.Fail(check.Complaint(), framesToSpec())
}

func (s *Session) record(check report.Check) {
	if !slices.Contains(s.outcome.Checks, check) {
		s.outcome.Checks = append(s.outcome.Checks, check)
	}
}
