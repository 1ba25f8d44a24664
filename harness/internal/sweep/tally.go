package sweep

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/internal/points"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
)

// A Tally is what has come of one verb.
type Tally struct {
	Verb Verb
	report.Swept
	// Unsupported says why the verb was not swept.
	Unsupported string
	// InDoubt says that the driver may have it all the same, so the verb counts as skipped.
	InDoubt  bool
	Findings []Finding
	// Breakdowns are the lab's troubles that no finding explains.
	Breakdowns []Breakdown

	// aims counts the attempts at each point that a survey has seen.
	aims   map[spot]int
	struck map[spot]bool
	halted bool
}

// Evidence is that of one trial.
type Evidence struct {
	Ops       []string
	KernelLog string
}

// A Finding has the evidence of its first occurrence.
type Finding struct {
	report.Finding
	Evidence
}

// A Breakdown cost a trial.
type Breakdown struct {
	Err error
	Evidence
}

func newTally(verb Verb) *Tally {
	return &Tally{Verb: verb, Swept: report.Swept{Verb: verb.Name, Kinds: map[string]int{}}, aims: map[spot]int{}, struck: map[spot]bool{}}
}

// Counts gives the figures for the report.
func (t *Tally) Counts() report.Swept {
	counts := t.Swept
	for at := range t.aims {
		if !t.struck[at] {
			counts.Missed++
		}
	}
	return counts
}

// wants reports whether a point of a route is still to be aimed at.
func (t *Tally) wants(r route, index int, fresh bool) (spot, bool) {
	at, distinct := r.spotAt(index)
	if fresh {
		// Each aim costs a reload, and what only first use passes is passed every time.
		distinct = distinct && mayBeFirstUse(r[index]) && t.aims[at] < maxAims/2
	}
	return at, distinct && !t.struck[at] && t.aims[at] < maxAims && worthStriking(r[index])
}

// count notes the point that a trial struck, when it aimed at a route's index.
func (t *Tally) count(r route, index int, o *outcome) {
	t.Failures++
	at, distinct := r.locate(o.point, index)
	if !distinct || t.struck[at] || (o.verb.request == nil && !worthStriking(o.point)) {
		return
	}
	t.struck[at] = true
	t.Points++
	t.Kinds[points.KindName(o.point.GetKind())]++
	if o.fresh {
		t.FirstUse++
	}
	switch {
	case o.refused:
		t.Refused++
	case o.returned:
		t.Absorbed++
	}
}

func (t *Tally) add(o *outcome) {
	t.Trials++
	for _, finding := range o.findings {
		t.addFinding(finding, o)
	}
	if o.broken != nil {
		t.Breakdowns = append(t.Breakdowns, Breakdown{o.broken, o.evidence()})
		t.halted = t.halted || len(t.Breakdowns) >= maxBreakdowns
	}
}

func (t *Tally) addFinding(finding report.Finding, o *outcome) {
	if i := slices.IndexFunc(t.Findings, func(f Finding) bool { return f.Title == finding.Title }); i >= 0 {
		t.Findings[i].Merge(finding)
	} else {
		finding.Recording = o.recording(finding)
		t.Findings = append(t.Findings, Finding{finding, o.evidence()})
	}
}

func (o *outcome) evidence() Evidence { return Evidence{o.ops(), o.inspection.KernelLog} }
