package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// Awaited is a known deviation that the run should meet, if it has the rule at all.
type Awaited struct {
	// Origin is the entry's file and line.
	Origin   string `json:"origin"`
	Rule     string `json:"rule"`
	Check    string `json:"check"`
	Observed string `json:"observed"`
	// API is empty for either.
	API string `json:"api,omitempty"`
}

// NoteIfStale adds the entry to StaleKnown if its rule ran and did not meet it.
func (r *Report) NoteIfStale(entry Awaited) {
	ruleRan, checkRan := false, false
	for _, result := range r.Results {
		if result.Rule != entry.Rule || (entry.API != "" && entry.API != cmp.Or(result.API, ClassicAPI)) {
			continue
		}
		ruleRan = true
		for _, check := range result.Checks {
			named := OneLine(check.Name) == entry.Check
			if named && check.Verdict == Deviation && OneLine(check.Observed) == entry.Observed {
				return
			}
			checkRan = checkRan || named
		}
	}
	stale := fmt.Sprintf("%s: %s has no check %q", entry.Origin, entry.Rule, entry.Check)
	if checkRan {
		stale = fmt.Sprintf("%s: %s %q no longer gives %q", entry.Origin, entry.Rule, entry.Check, entry.Observed)
	}
	// That the model conforms says nothing of the driver that the entry is about.
	if ruleRan && (!checkRan || r.Evidence != ModelEvidence) {
		r.StaleKnown = append(r.StaleKnown, stale)
	}
}

// AwaitedFinding is how a run, or one part of it, has fared with a finding's entry.
type AwaitedFinding struct {
	Origin string `json:"origin"`
	// Absence is what to say if the entry is stale. It is the same in each part.
	Absence string `json:"absence"`
	// Passed says that its trigger was passed, and Partly that some of the trigger was left out.
	Passed bool `json:"passed"`
	Partly bool `json:"partly"`
	Met    bool `json:"met"`
}

// NoteStaleFindings adds to StaleKnown each entry whose whole trigger the parts have passed in vain.
func (r *Report) NoteStaleFindings(ofAllParts []AwaitedFinding) {
	var noted []string
	for _, entry := range ofAllParts {
		clears := func(other AwaitedFinding) bool {
			return other.Absence == entry.Absence && (other.Met || other.Partly)
		}
		if entry.Passed && !slices.Contains(noted, entry.Absence) && !slices.ContainsFunc(ofAllParts, clears) {
			noted, r.StaleKnown = append(noted, entry.Absence), append(r.StaleKnown, entry.Origin+": "+entry.Absence)
		}
	}
}

// A Sparing counts the failures that were not injected into a verb, because an entry says where they would lead.
type Sparing struct {
	// Entry is its file and line.
	Entry string `json:"entry"`
	Verb  string `json:"verb"`
	// Layer is the library, the kernel or the device.
	Layer string `json:"layer"`
	Count int    `json:"count"`
}

// AddSparings returns all with the counts of more added.
func AddSparings(all []Sparing, more ...Sparing) []Sparing {
	for _, sparing := range more {
		none := Sparing{sparing.Entry, sparing.Verb, sparing.Layer, 0}
		lists.FindOrAdd(&all, none, func(s Sparing) bool {
			return s.Entry == none.Entry && s.Verb == none.Verb && s.Layer == none.Layer
		}).Count += sparing.Count
	}
	return all
}

func (s Sparing) String() string {
	return fmt.Sprintf("%s: %s was spared a failure in the %s %d times", s.Entry, s.Verb, s.Layer, s.Count)
}
