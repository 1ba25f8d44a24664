package report

import (
	"fmt"
	"slices"
)

// This file has what can be said only of a whole run, and not of one part.

// DemandProof adds an error to each report that proves less than it seems to. nothing is that
// for a run with no verdict and no figure.
func (run Run) DemandProof(nothing string) {
	judged := slices.ContainsFunc(run, func(r *Report) bool {
		return r.judged() || slices.ContainsFunc(r.Measurements, func(m Measurement) bool { return len(m.Series) > 0 })
	})
	for _, r := range run {
		switch {
		case r.Interrupted, len(r.Errors) > 0, len(r.Results) == 0 && r.ExitStatus() == ExitFailed:
		case !judged:
			// A plugin that lacks every feature is no trouble, as long as another was judged.
			r.Errors = []string{nothing}
		case r.Count(Pass)+r.Count(Deviation) > 0:
			for _, fault := range r.Faults {
				if fault.Fired == 0 {
					r.Errors = append(r.Errors, fmt.Sprintf("the fault %s never fired", fault.Name))
				}
			}
		}
	}
}
