package sweep

import (
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const (
	// A point that comes and goes is tried so often, and then counts as missed.
	maxAttempts = 4
	// maxBreakdowns ends the sweep of a verb during which the lab keeps breaking.
	maxBreakdowns = 3
)

// A Tally is what has come of one verb.
type Tally struct {
	Verb Verb
	report.Swept
	// Unsupported says why the verb was not swept.
	Unsupported string
	// CutShort counts the trials that a known fault has ended.
	CutShort int
	// Tried lists the failures that its trials have had, as a [report.Cause] names them.
	Tried []string

	// control is the trial with no failure, and empty until that has run.
	control  *outcome
	findings []finding
	// breakdowns are the trials that were lost, and that no known fault explains.
	breakdowns []*outcome
	// passed has each [moduleCall] that a dry run has seen.
	passed map[string]injection
	// first has the points that it was the first to try.
	first  []pointID
	halted bool
	// shifts says that a point's number has not been enough to hit it, so that a filter is worth its two calls.
	shifts bool
	// usual is the quickest run of a program that has passed with no failure.
	usual workload.Outcome
	// workers counts those that are at it.
	workers int
	// Exercises share these two, and so pay for a point once.
	attempts map[pointID]int
	injected map[pointID]bool
	// The variants of a verb share these, and one pays for all: the points that cost a reboot or a reload, or that
	// another worker is trying, and each [moduleCall] that a trial has made fail.
	costly map[pointID]bool
	failed map[string]bool
}

// A finding has the trial of its first occurrence.
type finding struct {
	first, merged report.Finding
	in            *outcome
}

func newTallies(verbs []Verb) (tallies []*Tally) {
	for _, verb := range verbs {
		t := &Tally{
			Verb: verb, Swept: report.Swept{Verb: verb.Name, Kinds: map[string]int{}}, control: &outcome{},
			passed: map[string]injection{}, attempts: map[pointID]int{}, injected: map[pointID]bool{},
			costly: map[pointID]bool{}, failed: map[string]bool{},
		}
		if i := slices.IndexFunc(tallies, func(kin *Tally) bool { return kin.Verb.Family() == verb.Family() }); i >= 0 {
			t.costly, t.failed = tallies[i].costly, tallies[i].failed
		}
		// A command that has failed on a driver's way in has another error path on its way out.
		isAlike := func(v Verb) bool { return v.IsExercise() && v.removes() == verb.removes() }
		if i := slices.IndexFunc(verbs, isAlike); verb.IsExercise() && i < len(tallies) {
			t.attempts, t.injected, t.costly = tallies[i].attempts, tallies[i].injected, tallies[i].costly
		}
		tallies = append(tallies, t)
	}
	return tallies
}

// Findings are those of all trials.
func (t *Tally) Findings() []report.Finding {
	return lists.Map(t.findings, func(f finding) report.Finding { return f.merged })
}

// Verdict has the verb judged as a whole. The evidence is that of a bad one.
func (t *Tally) Verdict(j judge.Judge) (judge.Ruling, *report.Failure) {
	whole := judge.Observation{
		Rule:     Rule,
		Findings: lists.Map(t.findings, func(f finding) report.Finding { return f.first }),
		Gaps:     lists.Map(t.breakdowns, func(o *outcome) judge.Gap { return judge.Gap{Reason: o.ruling.Reason} }),
	}
	if len(t.MissedInDriver) > 0 {
		whole.Gaps = append(whole.Gaps, judge.Gap{Reason: "a point in the driver was passed, and could not be hit\n" +
			strings.Join(t.MissedInDriver, "\n")})
	}
	// Any other trial that a known fault ends has shown where its failure leads.
	if t.control.ruling.Verdict == report.Skipped {
		whole.Gaps = append(whole.Gaps, t.control.observed.Gaps...)
	}
	if t.control.inDoubt {
		whole.NotRun, whole.Why = report.Skipped, t.Unsupported
	} else if t.Unsupported != "" {
		whole.NotRun, whole.Why = report.Unsupported, t.Unsupported
	}
	switch ruling := j.Rule(whole); {
	case ruling.Verdict == report.Fail && len(t.findings) > 0:
		return ruling, t.findings[max(ruling.Culprit, 0)].in.evidence()
	case len(t.breakdowns) > 0:
		return ruling, t.breakdowns[0].evidence()
	default:
		return ruling, &report.Failure{}
	}
}

// Counts gives the figures for the report.
func (t *Tally) Counts() report.Swept {
	counts := t.Swept
	for _, id := range t.first {
		if !t.injected[id] {
			counts.Missed++
		}
	}
	return counts
}

func (t *Tally) notePath(p path, in layer) {
	for index, point := range p {
		if call := moduleCall(point); call != "" && t.passed[call].path == nil {
			t.passed[call] = injection{p, index, in}
		}
	}
}

// wants reports whether a point of a path is still to be tried.
func (t *Tally) wants(p path, index int, fresh bool) (pointID, bool) {
	id, distinct := p.idAt(index)
	if fresh {
		// Each attempt costs a reload, and what only first use passes is passed every time.
		distinct = distinct && mayBeFirstUse(p[index]) && t.attempts[id] < maxAttempts/2
	}
	return id, distinct && !t.injected[id] && t.attempts[id] < maxAttempts && worthFailing(p[index])
}

func (t *Tally) attempt(id pointID) {
	if t.attempts[id]++; t.attempts[id] == 1 {
		t.first = append(t.first, id)
	}
}

// count notes the point that has really failed in a trial, which need not be the injection's.
func (t *Tally) count(i injection, o *outcome) {
	id, distinct := pointID{callSite: callSite(o.point)}, true
	if index, ok := i.path.nearest(o.point, i.index); ok {
		id, distinct = i.path.idAt(index)
	}
	t.Failures++
	t.failed[moduleCall(o.point)] = true
	t.costly[id] = t.costly[id] || o.costly()
	if !distinct || t.injected[id] || (t.Verb.request == nil && !worthFailing(o.point)) {
		return
	}
	t.countPoint(id, o)
}

func (t *Tally) countPoint(id pointID, o *outcome) {
	t.injected[id] = true
	t.Points++
	t.Kinds[failpoints.KindName(o.point.GetKind())]++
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
	if o.point == nil && o.program.Verdict == report.Pass && (t.usual.Took == 0 || o.program.Took < t.usual.Took) {
		t.usual = o.program
	}
	t.Tried = lists.Union(t.Tried, o.cause().Failures()...)
	if o.ruling.CutShort {
		t.CutShort++
	}
	if o.ruling.Verdict == report.Error {
		t.breakdowns = append(t.breakdowns, o)
		t.halted = t.halted || len(t.breakdowns) >= maxBreakdowns
	}
}

func (t *Tally) addFindings(judged []report.Finding, o *outcome) {
	for _, each := range judged {
		if i := slices.IndexFunc(t.findings, func(f finding) bool { return f.first.Joins(each) }); i >= 0 {
			t.findings[i].merged.Merge(each)
		} else {
			if !t.Verb.IsExercise() {
				each.Recording = o.recording(each)
			}
			t.findings = append(t.findings, finding{each, each, o})
		}
	}
}
