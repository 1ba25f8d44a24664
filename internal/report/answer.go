package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// An Answer says whether the drivers conform, and no more than the reports show.
type Answer struct {
	// Verdict is Pass, Fail or Error, or Skipped where the reports give none.
	Verdict Verdict
	Word    string
	// Scope is set if no real device is behind the answer.
	Scope string
	// Limits are sentences on what the answer does not cover.
	Limits []string
}

// Headline is the answer with its scope.
func (a Answer) Headline() string { return strings.TrimSpace(a.Word + " " + a.Scope) }

// Answer is that of all the reports together. Those of measure have no say in it.
func (run Run) Answer() Answer {
	tested := run.where(func(r *Report) bool { return !r.onlyMeasures() })
	answer := Answer{Verdict: Skipped, Limits: run.limits()}
	switch status := tested.ExitStatus(); {
	case len(tested) == 0 && run.ExitStatus() != ExitConforms:
		answer.Verdict, answer.Word = Error, "No verdict, and the measuring met trouble"
	case len(tested) == 0:
		answer.Word = "Measurements, with no verdict"
	case status == ExitFailed:
		answer.Verdict, answer.Word = Fail, "Does not conform"
		answer.Scope = tested.where(func(r *Report) bool { return r.ExitStatus() == ExitFailed }).scope()
	case status == ExitLabBroken:
		answer.Verdict, answer.Word = Error, "No answer"
	case slices.ContainsFunc(tested, func(r *Report) bool { return r.Shard != nil }):
		answer.Word = "No whole answer"
	case !slices.ContainsFunc(tested, (*Report).judged):
		answer.Word = "Nothing was judged"
	default:
		answer.Verdict, answer.Word, answer.Scope = Pass, "Conforms", tested.where((*Report).judged).scope()
	}
	return answer
}

func (run Run) where(keep func(*Report) bool) Run {
	return slices.DeleteFunc(slices.Clone(run), func(r *Report) bool { return !keep(r) })
}

func (run Run) scope() string {
	drivers := run.where(func(r *Report) bool { return r.Evidence != ModelEvidence })
	switch {
	case len(drivers) == 0:
		return "on the model"
	case !slices.ContainsFunc(drivers, func(r *Report) bool { return !r.onlyReference() }):
		return "in the reference code"
	case !slices.ContainsFunc(drivers, func(r *Report) bool { return r.Evidence != EmulatedEvidence }):
		return "on an emulated device"
	}
	return ""
}

func (run Run) limits() (limits []string) {
	results, byReference := map[string]int{}, 0
	var parts []string
	cutShort := 0
	for _, r := range run {
		if r.Evidence != ModelEvidence {
			counts := r.decidedBy(ByReference)
			byReference += counts[Pass] + counts[Deviation] + counts[Fail]
		}
		for _, result := range r.Results {
			cutShort += result.CutShort
		}
		if results[r.Evidence] += len(r.Results); r.Shard != nil {
			parts = union(parts, []string{r.Shard.String()})
		}
	}
	share := func(n int, what string) {
		if n > 0 && n == run.CountResults() {
			limits = append(limits, "All results are "+what)
		} else if n > 0 {
			limits = append(limits, humanize.Comma(int64(n))+" results are "+what)
		}
	}
	share(results[ModelEvidence], "the model's, and say nothing of any driver.")
	share(results[EmulatedEvidence], "from an emulated device, and say nothing of firmware or silicon.")
	share(byReference, "decided by "+referenceCode+".")
	if slices.ContainsFunc(run, func(r *Report) bool { return r.onlyMeasures() && r.Evidence == ModelEvidence }) {
		limits = append(limits, "The model's figures say nothing of any driver.")
	}
	if slices.ContainsFunc(run, func(r *Report) bool { return r.Interrupted }) {
		limits = append(limits, "The run was interrupted, or has not ended.")
	}
	if cutShort > 0 {
		limits = append(limits,
			fmt.Sprintf("Known faults kept %s specs, trials or episodes from being judged to their end.",
				humanize.Comma(int64(cutShort))))
	}
	if len(parts) > 0 {
		limits = append(limits,
			fmt.Sprintf("This is part %s alone: rdmacheck report merge gives the answer of the whole run.",
				strings.Join(parts, " and part ")))
	}
	return limits
}

// CountResults gives the number of results in all the reports.
func (run Run) CountResults() (n int) {
	for _, r := range run {
		n += len(r.Results)
	}
	return n
}
