package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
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

// Answer is that of all the reports together. Those of measure have no say in it. If they are some of a whole run,
// they do not say "Conforms" unless that does; whole is nil for reports that stand alone.
func (run Run) Answer(whole Run) Answer {
	tested := lists.Keep(run, func(r *Report) bool { return !r.onlyMeasures() })
	answer := Answer{Verdict: Skipped, Limits: run.limits()}
	switch status := tested.statusOfTests(); {
	case run.statusOfTests() == ExitConforms && run.ExitStatus() == ExitFailed:
		answer.Verdict, answer.Word = Fail, patchMissed
	case len(tested) == 0 && run.ExitStatus() != ExitConforms:
		answer.Verdict, answer.Word = Error, "No verdict, and the measuring met trouble"
	case len(tested) == 0 && slices.ContainsFunc(run, (*Report).onlyCovers):
		answer.Word = "Coverage, with no verdict"
	case len(tested) == 0:
		answer.Word = "Measurements, with no verdict"
	case status == ExitFailed:
		answer.Verdict, answer.Word = Fail, "Does not conform"
		answer.Scope = lists.Keep(tested, func(r *Report) bool { return r.statusOfTests() == ExitFailed }).scope()
	case status == ExitLabBroken:
		answer.Verdict, answer.Word = Error, "No answer"
	case slices.ContainsFunc(tested, func(r *Report) bool { return r.Shard != nil }):
		answer.Word = "No whole answer"
	case !slices.ContainsFunc(tested, (*Report).Judged):
		answer.Word = "Nothing was judged"
	case whole.ExitStatus() != ExitConforms:
		answer.Word, answer.Scope = "No failure", lists.Keep(tested, (*Report).Judged).scope()
		answer.Limits = append(answer.Limits,
			"This is one stack of a run that did not pass. The page in the folder above has that run's answer.")
	default:
		answer.Verdict, answer.Word, answer.Scope = Pass, "Conforms", lists.Keep(tested, (*Report).Judged).scope()
	}
	return answer
}

func (run Run) scope() string {
	drivers := lists.Keep(run, func(r *Report) bool { return r.Evidence != ModelEvidence })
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
	results, byReference, cutShort := map[string]int{}, 0, 0
	var parts []string
	for _, r := range run {
		results[r.Evidence] += len(r.Results)
		if r.Evidence != ModelEvidence {
			byReference += r.share("", ByReference).total()
		}
		for _, result := range r.Results {
			cutShort += result.CutShort
		}
		if r.Shard != nil {
			parts = lists.Union(parts, r.Shard.String())
		}
	}
	share := func(n int, what string) {
		if n > 0 && n == run.Count(Verdicts...) {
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
		limits = append(limits, "Known faults kept "+humanize.Comma(int64(cutShort))+
			" specs, trials or episodes from being judged to their end.")
	}
	if limit := run.patchLimit(); limit != "" {
		limits = append(limits, limit)
	}
	if len(parts) > 0 {
		limits = append(limits, "This is part "+strings.Join(parts, " and part ")+
			" alone: rdmacheck report merge gives the answer of the whole run.")
	}
	return limits
}

// Count is [Report.Count] for all the reports.
func (run Run) Count(verdicts ...Verdict) (n int) {
	for _, r := range run {
		n += r.Count(verdicts...)
	}
	return n
}

// Who may decide a result.
const (
	ByDriver    = "driver"
	ByDevice    = "device"
	ByReference = "reference"
)

const referenceCode = "reference code in the plugin, which says nothing of the driver"

// A Share is the verdicts that one party gave.
type Share struct {
	who    string
	counts map[Verdict]int
}

func (s Share) total() int { return s.counts[Pass] + s.counts[Deviation] + s.counts[Fail] }

func (s Share) String() string {
	return fmt.Sprintf("%d pass, %d deviation, %d fail: %s", s.counts[Pass], s.counts[Deviation], s.counts[Fail], s.who)
}

// Shares keeps what our own code did from passing for the vendor's work. It is empty if there is nothing to keep apart.
func (r *Report) Shares() (shares []Share) {
	reference := r.share(referenceCode, ByReference)
	switch {
	case len(r.Stress) > 0:
	case r.Evidence == EmulatedEvidence:
		shares = []Share{r.share("the real driver and library", ByDriver),
			r.share("our emulated device, which says nothing of firmware or silicon", ByDevice)}
	case reference.total() == 0:
	case r.Evidence == ModelEvidence:
		shares = []Share{r.share("the model", ByDriver, ByDevice)}
	default:
		shares = []Share{r.share("the real driver, library and device", ByDriver, ByDevice)}
	}
	return lists.Keep(append(shares, reference), func(s Share) bool { return s.total() > 0 })
}

func (r *Report) share(who string, deciders ...string) Share {
	s := Share{who, map[Verdict]int{}}
	for _, result := range r.Results {
		if slices.Contains(deciders, result.DecidedBy) {
			s.counts[result.Verdict]++
		}
	}
	return s
}

// onlyReference reports whether the reference gave all the verdicts, and no monitor found anything.
func (r *Report) onlyReference() bool {
	return len(r.Findings) == 0 && r.share("", ByReference).total() > 0 && r.share("", ByDriver, ByDevice).total() == 0
}
