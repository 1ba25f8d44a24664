package job

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/engine/sweep"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Reach says whether a command has passed through an entry's trigger, and whether it has left some of it out.
type Reach func(known.Finding) (passed, partly bool)

// End ends a subject's turn, and lists the entries of findings that should have been met and were not. A part leaves
// that to the merge.
func (j *Job) End(s *subjects.Subject, reach Reach) {
	r := s.Report
	r.Interrupted = r.Interrupted || j.Context.Err() != nil
	// Beside a real driver, the list is about that.
	excused := r.Interrupted || len(r.Errors) > 0 || (r.Target == settings.Model && len(j.Targets) > 1)
	var awaited []report.AwaitedFinding
	for _, entry := range s.Judge.Known.Findings {
		if mistake := j.misnamed(entry); mistake != "" {
			r.StaleKnown = append(r.StaleKnown, entry.Origin+": "+mistake)
		} else if !entry.Intermittent {
			passed, partly := r.Judged(), false
			if entry.HasTrigger() {
				passed, partly = reach(entry)
			}
			awaited = append(awaited, report.AwaitedFinding{Origin: entry.Origin, Absence: entry.Absence(),
				Passed: passed, Partly: partly || excused, Met: slices.Contains(s.Met, entry.Origin)})
		}
	}
	if r.Shard != nil {
		r.Shard.AwaitedFindings = awaited
	} else {
		r.NoteStaleFindings(awaited)
	}
}

// RunName is that of the command that runs specs.
const RunName = "run"

// HasRule reports whether a rule is among the job's.
func (j *Job) HasRule(id string) bool {
	return slices.ContainsFunc(j.Rules, func(rule report.Rule) bool { return rule.ID == id })
}

func (j *Job) misnamed(entry known.Finding) string {
	for _, rule := range entry.Rule {
		// Only run has the suites.
		ofNoSuite := slices.Contains([]string{sweep.Rule, stress.Rule, workload.Rule.ID}, rule)
		if j.Name == RunName && !j.HasRule(rule) && !ofNoSuite {
			return "there is no rule " + rule
		}
	}
	for _, name := range entry.Verb {
		named := func(verb sweep.Verb) bool { return verb.Matches(name) }
		if !slices.ContainsFunc(append(sweep.Verbs(), sweep.DriverVerbs()...), named) &&
			!slices.Contains(failpoints.Interfaces(), name) {
			return "the sweep has no verb " + name
		}
	}
	return ""
}
