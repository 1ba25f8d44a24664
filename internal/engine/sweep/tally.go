package sweep

import (
	"maps"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/monitor/points"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Tally is what has come of one verb.
type Tally struct {
	Verb Verb
	report.Swept
	// Unsupported says why the verb was not swept.
	Unsupported string
	// CutShort counts the trials that a known fault has ended.
	CutShort int

	// control is the trial with no failure.
	control    *outcome
	findings   []finding
	breakdowns []breakdown
	// tried has the failure of each trial, as a [report.Cause] names it.
	tried map[string]bool
	// passed has each call out of a module that a survey has seen, by [callOf].
	passed map[string]passage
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

// A finding has the evidence of its first occurrence.
type finding struct {
	first, merged report.Finding
	Evidence
}

// A breakdown has cost a trial, and no known fault explains it.
type breakdown struct {
	reason string
	Evidence
}

func newTally(verb Verb) *Tally {
	return &Tally{
		Verb: verb, Swept: report.Swept{Verb: verb.Name, Kinds: map[string]int{}},
		tried: map[string]bool{}, passed: map[string]passage{}, aims: map[spot]int{}, struck: map[spot]bool{},
	}
}

// Findings are those of all trials.
func (t *Tally) Findings() (all []report.Finding) {
	for _, f := range t.findings {
		all = append(all, f.merged)
	}
	return all
}

// Tried lists the failures that its trials have had.
func (t *Tally) Tried() []string { return slices.Collect(maps.Keys(t.tried)) }

// Verdict has the verb judged as a whole. The evidence is that of a bad one.
func (t *Tally) Verdict(j judge.Judge) (judge.Ruling, Evidence) {
	whole := judge.Observation{Rule: Rule}
	for _, f := range t.findings {
		whole.Findings = append(whole.Findings, f.first)
	}
	for _, b := range t.breakdowns {
		whole.Gaps = append(whole.Gaps, judge.Gap{Reason: b.reason})
	}
	if len(t.MissedInDriver) > 0 {
		whole.Gaps = append(whole.Gaps, judge.Gap{Reason: "a point in the driver was passed, and could not be hit\n" +
			strings.Join(t.MissedInDriver, "\n")})
	}
	// Any other trial that a known fault ends has shown where its failure leads.
	if t.control != nil && t.control.ruling.Verdict == report.Skipped {
		whole.Gaps = append(whole.Gaps, t.control.observed.Gaps...)
	}
	if t.Unsupported != "" {
		whole.NotRun, whole.Why = report.Unsupported, t.Unsupported
		if t.control != nil && t.control.inDoubt {
			whole.NotRun = report.Skipped
		}
	}
	switch ruling := j.Rule(whole); {
	case ruling.Verdict == report.Fail && len(t.findings) > 0:
		return ruling, t.findings[max(ruling.Culprit, 0)].Evidence
	case len(t.breakdowns) > 0:
		return ruling, t.breakdowns[0].Evidence
	default:
		return ruling, Evidence{}
	}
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

func (t *Tally) notePassage(p passage) {
	if call := callOf(p.route[p.index]); call != "" && t.passed[call].route == nil {
		t.passed[call] = p
	}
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
	t.tried[o.cause().Failure] = true
	t.addFindings(o.ruling.Findings, o)
	if o.ruling.CutShort {
		t.CutShort++
	}
	if o.ruling.Verdict == report.Error {
		t.breakdowns = append(t.breakdowns, breakdown{o.ruling.Reason, o.evidence()})
		t.halted = t.halted || len(t.breakdowns) >= maxBreakdowns
	}
}

// addLeak is for what a scan has found of an earlier trial. They come oldest first, so the control's are there for the
// others.
func (t *Tally) addLeak(leaked judge.Observation, o *outcome, rule func(judge.Observation) judge.Ruling) {
	leaked = o.blameAll(leaked, t.control)
	o.observed.Findings = append(o.observed.Findings, leaked.Findings...)
	t.addFindings(rule(leaked).Findings, o)
}

func (t *Tally) addFindings(judged []report.Finding, o *outcome) {
	for _, each := range judged {
		if i := slices.IndexFunc(t.findings, func(f finding) bool { return f.first.Joins(each) }); i >= 0 {
			t.findings[i].merged.Merge(each)
		} else {
			each.Recording = o.recording(each)
			t.findings = append(t.findings, finding{each, each, o.evidence()})
		}
	}
}

func (o *outcome) evidence() Evidence { return Evidence{o.ops(), o.inspection.KernelLog} }
