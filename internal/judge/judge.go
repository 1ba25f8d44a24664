package judge

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// An Observation is all that bears on one verdict.
type Observation struct {
	// Rule is empty for what belongs to none, such as a boot.
	Rule string
	// Disruptions are the kinds that were started.
	Disruptions []string
	// Checks are the named ones. A spec has gone on after each deviation, since the list has that very value.
	Checks []report.Check
	// Failure is the message of an assertion that ended a spec.
	Failure  string
	Findings []report.Finding
	// Gaps are what kept the work from being done, or a monitor from looking.
	Gaps []Gap
	// NotRun is Unsupported or Skipped if the work was declined, for the reason Why.
	NotRun report.Verdict
	Why    string
}

// A Gap is a breakdown, or a monitor that could not look.
type Gap struct {
	Reason string
	// Cause is the finding that brought it about, if the lab saw one do so.
	Cause *report.Finding
	// Taints says that our own device is at fault, so that only what the device saw before counts.
	Taints bool
}

// EndAt adds the check that has failed in a trial or an episode, which then goes no further.
func (o *Observation) EndAt(symptom, detail string) {
	finding := report.NewFinding(report.CheckFinding, symptom, "", detail)
	// A bug in the kernel or the device is the likelier cause, and a leak the likelier consequence.
	at := slices.IndexFunc(o.Findings, func(f report.Finding) bool { return f.Kind == report.LeakFinding })
	if at < 0 {
		at = len(o.Findings)
	}
	o.Findings = slices.Insert(slices.Clone(o.Findings), at, finding)
	o.Gaps = append(slices.Clip(o.Gaps), Gap{Reason: "nothing was checked after this: " + symptom, Cause: &finding})
}

// A Ruling is what the judge makes of an observation.
type Ruling struct {
	Verdict report.Verdict
	Reason  string
	// Findings are those that count, each marked as known or not.
	Findings []report.Finding
	// Met are the origins of the entries that have excused a finding.
	Met []string
	// CutShort says that a known fault kept something from being done or seen.
	CutShort bool
	// Culprit is the place among Findings of the one that Reason gives, or -1.
	Culprit int
}

// Result adds the ruling to a result that names what was judged.
func (r Ruling) Result(named report.Result) report.Result {
	named.Verdict, named.Reason, named.Findings = r.Verdict, r.Reason, report.Titles(r.Findings)
	if r.CutShort {
		named.CutShort = 1
	}
	return named
}

// ExitStatus is that of a command that has nothing else to judge. What was not judged is no pass.
func (r Ruling) ExitStatus() int {
	if !r.Verdict.Judged() {
		return report.ExitLabBroken
	}
	return r.Verdict.ExitStatus()
}

// A Judge has the known list for the stack that is tested.
type Judge struct {
	Known known.List
	// Strict says that what is known fails too.
	Strict bool
}

// Rule blames the driver only on evidence, and passes only what was seen to its end.
// An entry excuses the one finding or check that it names, and nothing beside it.
func (j Judge) Rule(o Observation) Ruling {
	tainted := slices.IndexFunc(o.Gaps, func(gap Gap) bool { return gap.Taints })
	r := Ruling{Culprit: -1}
	var excuses []string
	for _, finding := range o.Findings {
		if tainted >= 0 && finding.Kind != report.DeviceFinding {
			continue
		}
		finding = o.place(finding)
		entries := j.Known.Excusing(finding)
		finding.Known = len(entries) > 0
		if finding.Known {
			excuses = lists.Union(excuses, entries[0].Explain())
		} else if r.Culprit < 0 {
			r.Culprit = len(r.Findings)
		}
		for _, entry := range entries {
			r.Met = append(r.Met, entry.Origin)
		}
		r.Findings = append(r.Findings, finding)
	}
	failure := o.Failure
	for _, check := range o.Checks {
		switch check.Verdict {
		case report.Deviation:
			excuses = lists.Union(excuses, check.Known)
		case report.Fail:
			failure = cmp.Or(failure, check.Complaint())
		}
	}
	var unexplained, unjudged []string
	for _, gap := range o.Gaps {
		if entries := j.excusing(gap, o); len(entries) > 0 {
			unjudged, r.CutShort = append(unjudged, gap.Reason), true
			excuses = lists.Union(excuses, entries[0].Explain())
		} else {
			unexplained = append(unexplained, gap.Reason)
		}
	}

	switch {
	case r.Culprit >= 0:
		r.Verdict, r.Reason = report.Fail, r.Findings[r.Culprit].Explain()
	case tainted >= 0:
		r.Verdict, r.Reason = report.Error, o.Gaps[tainted].Reason
	case failure != "":
		r.Verdict, r.Reason = report.Fail, failure
	case len(excuses) > 0 && j.Strict:
		r.Verdict, r.Reason = report.Fail, report.KnownButStrict+strings.Join(excuses, "\n")
	case len(unexplained) > 0:
		r.Verdict, r.Reason = report.Error, unexplained[0]
	case r.CutShort:
		r.Verdict, r.Reason = report.Skipped, "not judged, because of a known fault: "+unjudged[0]+"\n"+
			strings.Join(excuses, "\n")
	case o.NotRun != "":
		r.Verdict, r.Reason = o.NotRun, o.Why
	case len(excuses) > 0:
		r.Verdict, r.Reason = report.Deviation, strings.Join(excuses, "\n")
	default:
		r.Verdict = report.Pass
	}
	return r
}

// excusing gives the entries for the finding that caused a gap.
func (j Judge) excusing(gap Gap, o Observation) []known.Finding {
	if gap.Cause == nil || gap.Taints {
		return nil
	}
	return j.Known.Excusing(o.place(*gap.Cause))
}

// place tells a finding in what circumstances it was made.
func (o Observation) place(finding report.Finding) report.Finding {
	finding.Rule = cmp.Or(finding.Rule, o.Rule)
	finding.Disruptions = lists.Union(finding.Disruptions, o.Disruptions...)
	return finding
}
