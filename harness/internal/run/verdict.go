package run

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/harness/internal/known"
	"github.com/rdmacheck/rdmacheck/harness/internal/lab"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/session"
)

// evidence is all that bears on one verdict.
type evidence struct {
	session.Outcome
	inspection lab.Inspection
	// failure is Ginkgo's, if the spec or its teardown failed.
	failure    *types.Failure
	skipReason string
	known      known.List
	strict     bool
}

// judge blames the driver only on evidence: a finding, or a check that failed.
func (e evidence) judge() (report.Verdict, string) {
	if errors.As(e.inspection.Broken, new(lab.DeviceError)) {
		return report.Error, e.inspection.Broken.Error()
	}
	var excuses []string
	for _, finding := range e.inspection.Findings {
		cause, isKnown := e.known.Finding(finding)
		if !isKnown {
			return report.Fail, finding.Explain()
		}
		excuses = append(excuses, cause.Explain())
	}
	// A known crash explains the breakdown that follows it.
	broken, explained := cmp.Or(e.inspection.Broken, e.Broken), len(excuses) > 0
	for _, check := range e.Checks {
		if check.Verdict == report.Deviation && !slices.Contains(excuses, check.Known) {
			excuses = append(excuses, check.Known)
		}
	}

	switch {
	case e.failure != nil && e.Broken == nil && e.failure.ForwardedPanic != "":
		return report.Error, "the spec panicked: " + e.failure.ForwardedPanic
	case e.failure != nil && e.Broken == nil:
		return report.Fail, e.failure.Message
	case len(excuses) > 0 && e.strict:
		return report.Fail, report.KnownButStrict + strings.Join(excuses, "\n")
	case broken != nil && !explained:
		return report.Error, broken.Error()
	case len(excuses) > 0:
		return report.Deviation, strings.Join(excuses, "\n")
	case e.skipReason != "":
		return cmp.Or(e.NotRun, report.Skipped), e.skipReason
	}
	return report.Pass, ""
}
