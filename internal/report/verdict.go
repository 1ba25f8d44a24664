package report

import (
	"fmt"
	"slices"
)

// The exit statuses.
const (
	ExitConforms  = 0
	ExitFailed    = 1
	ExitUsage     = 2
	ExitLabBroken = 3
)

// A Verdict is how one spec ended under one fault.
type Verdict string

// The verdicts.
const (
	Pass        Verdict = "pass"
	Deviation   Verdict = "deviation"
	Fail        Verdict = "fail"
	Unsupported Verdict = "unsupported"
	Skipped     Verdict = "skipped"
	Error       Verdict = "error"
)

// Verdicts has them all, in the order of a table's columns.
var Verdicts = []Verdict{Pass, Deviation, Fail, Unsupported, Skipped, Error}

// Judged reports whether the spec ran and said something of the driver.
func (v Verdict) Judged() bool { return v == Pass || v == Deviation || v == Fail }

// Bad reports whether the verdict keeps a run from passing.
func (v Verdict) Bad() bool { return v == Fail || v == Error }

// ExitStatus is what the verdict adds to that of a run.
func (v Verdict) ExitStatus() int { return map[Verdict]int{Fail: ExitFailed, Error: ExitLabBroken}[v] }

// worse puts a failure of the driver before an error of the lab, and that before a pass.
func worse(a, b int) int {
	if a == ExitFailed || b == ExitConforms {
		return a
	}
	return b
}

// ExitStatus is that of the report alone.
func (r *Report) ExitStatus() int { return Run{r}.ExitStatus() }

// statusOfTests is the worst that a result, a finding or an error calls for.
func (r *Report) statusOfTests() (status int) {
	if slices.ContainsFunc(r.Findings, r.failsOn) {
		status = ExitFailed
	} else if len(r.Errors) > 0 || r.Interrupted {
		status = ExitLabBroken
	}
	for _, result := range r.Results {
		status = worse(status, result.Verdict.ExitStatus())
	}
	return status
}

// ExitStatus is the worst of the reports'. A lab that broke may be why a patch was missed, and so comes first.
func (run Run) ExitStatus() int {
	if status := run.statusOfTests(); status != ExitConforms || !slices.ContainsFunc(run, (*Report).missesPatch) {
		return status
	}
	return ExitFailed
}

func (run Run) statusOfTests() (status int) {
	for _, r := range run {
		status = worse(status, r.statusOfTests())
	}
	return status
}

// DemandProof adds an error to each report that proves less than it seems to. nothing is that
// for a run with no verdict and no figure.
func (run Run) DemandProof(nothing string) {
	judged := slices.ContainsFunc(run, func(r *Report) bool {
		return r.Judged() || r.onlyCovers() ||
			slices.ContainsFunc(r.Measurements, func(m Measurement) bool { return len(m.Series) > 0 })
	})
	for _, r := range run {
		switch {
		case r.Interrupted, len(r.Errors) > 0, len(r.Results) == 0 && r.statusOfTests() == ExitFailed:
		case !judged:
			// A plugin that lacks every feature is no error, as long as another was judged.
			r.Errors = []string{nothing}
		case r.Count(Pass, Deviation) > 0:
			for _, fault := range r.Faults {
				if fault.Fired == 0 {
					r.Errors = append(r.Errors, fmt.Sprintf("the fault %s never fired", fault.Name))
				}
			}
		}
	}
}

// A HitRate says how often a spec that was repeated failed.
type HitRate struct {
	Rule   string `json:"rule"`
	Name   string `json:"name"`
	Fault  string `json:"fault"`
	API    string `json:"api,omitempty"`
	Failed int    `json:"failed"`
	// Runs leaves out those that came to no verdict on the driver.
	Runs int `json:"runs"`
}

func (h HitRate) String() string {
	return fmt.Sprintf("%s failed %d of %d times (%.0f%%)",
		Result{Rule: h.Rule, Name: h.Name, Fault: h.Fault, API: h.API}.Title(), h.Failed, h.Runs,
		100*float64(h.Failed)/float64(h.Runs))
}

// RateHits sets the hit rates from the results.
func (r *Report) RateHits() {
	places := map[HitRate]int{}
	r.HitRates = nil
	for _, result := range r.Results {
		if result.Round == 0 || !result.Verdict.Judged() {
			continue
		}
		spec := HitRate{Rule: result.Rule, Name: result.Name, Fault: result.Fault, API: result.API}
		if _, seen := places[spec]; !seen {
			places[spec], r.HitRates = len(r.HitRates), append(r.HitRates, spec)
		}
		r.HitRates[places[spec]].Runs++
		if result.Verdict == Fail {
			r.HitRates[places[spec]].Failed++
		}
	}
	r.HitRates = slices.DeleteFunc(r.HitRates, func(rate HitRate) bool { return rate.Failed == 0 })
}
