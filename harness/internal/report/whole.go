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
		case r.Interrupted, len(r.Errors) > 0:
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

// Awaited is a known deviation that the run should meet, if it has the rule at all.
type Awaited struct {
	// Origin is the entry's file and line.
	Origin   string `json:"origin"`
	Rule     string `json:"rule"`
	Check    string `json:"check"`
	Observed string `json:"observed"`
}

// NoteIfStale adds the entry to StaleKnown if its rule ran and did not meet it.
func (r *Report) NoteIfStale(entry Awaited) {
	ruleRan, checkRan := false, false
	for _, result := range r.Results {
		if result.Rule != entry.Rule {
			continue
		}
		ruleRan = true
		for _, check := range result.Checks {
			if check.Name == entry.Check && check.Verdict == Deviation && check.Observed == entry.Observed {
				return
			}
			checkRan = checkRan || check.Name == entry.Check
		}
	}
	switch {
	case !ruleRan:
	case checkRan && r.Evidence == ModelEvidence:
		// That the model conforms says nothing of the driver that the entry is about.
	case checkRan:
		r.StaleKnown = append(r.StaleKnown, fmt.Sprintf("%s: %s %q no longer gives %q", entry.Origin, entry.Rule, entry.Check, entry.Observed))
	default:
		r.StaleKnown = append(r.StaleKnown, fmt.Sprintf("%s: %s has no check %q", entry.Origin, entry.Rule, entry.Check))
	}
}
