package report

import (
	"fmt"
	"slices"
)

// A HitRate says how often a spec that was repeated failed.
type HitRate struct {
	Rule   string `json:"rule"`
	Name   string `json:"name"`
	Fault  string `json:"fault"`
	Failed int    `json:"failed"`
	// Runs leaves out those that came to no verdict on the driver.
	Runs int `json:"runs"`
}

func (h HitRate) String() string {
	return fmt.Sprintf("%s failed %d of %d times (%.0f%%)", Result{Rule: h.Rule, Name: h.Name, Fault: h.Fault}.Title(),
		h.Failed, h.Runs, 100*float64(h.Failed)/float64(h.Runs))
}

// RateHits sets the hit rates from the results.
func (r *Report) RateHits() {
	index := map[string]int{}
	r.HitRates = nil
	for _, result := range r.Results {
		if result.Round == 0 || !result.Verdict.Judged() {
			continue
		}
		result.Round = 0
		if _, seen := index[result.Title()]; !seen {
			index[result.Title()] = len(r.HitRates)
			r.HitRates = append(r.HitRates, HitRate{Rule: result.Rule, Name: result.Name, Fault: result.Fault})
		}
		rate := &r.HitRates[index[result.Title()]]
		rate.Runs++
		if result.Verdict == Fail {
			rate.Failed++
		}
	}
	r.HitRates = slices.DeleteFunc(r.HitRates, func(rate HitRate) bool { return rate.Failed == 0 })
}
