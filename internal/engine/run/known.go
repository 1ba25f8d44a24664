package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/engine/sweep"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// judgeOf has the entries that hold for the versions that are tested.
func (p *Plan) judgeOf(s *subject) judge.Judge {
	return judge.Judge{Known: s.knownFor(s.stack), Strict: p.Strict}
}

// reviewDeviations lists those that this run should have met and did not. judged says of each declared rule whether all
// its specs were.
func (r *Runner) reviewDeviations(gathered *report.Report, list known.List, judged map[string]bool) {
	rules := r.ruleIDs()
	for _, entry := range list.Deviations {
		awaited := report.Awaited{Origin: entry.Origin, Rule: entry.Rule, Check: entry.Check, Observed: entry.Observed}
		switch whole, declared := judged[entry.Rule]; {
		case !slices.Contains(rules, entry.Rule):
			gathered.StaleKnown = append(gathered.StaleKnown,
				fmt.Sprintf("%s: there is no rule %s", entry.Origin, entry.Rule))
		case declared && !whole, entry.Intermittent:
		case r.Shard != nil:
			r.awaitedOf(gathered).Awaited = append(r.awaitedOf(gathered).Awaited, awaited)
		default:
			gathered.NoteIfStale(awaited)
		}
	}
}

// awaitedOf holds the entries that a part leaves to the merge.
func (r *Runner) awaitedOf(part *report.Report) *report.Shard {
	if r.awaited == nil {
		r.awaited = map[string]*report.Shard{}
	}
	if r.awaited[part.Name()] == nil {
		r.awaited[part.Name()] = &report.Shard{}
	}
	return r.awaited[part.Name()]
}

// A reach says whether a command has passed through an entry's trigger, and whether it has left some of it out.
type reach func(known.Finding) (passed, partly bool)

// reviewFindings lists the entries that should have been met and were not.
func (r *Runner) reviewFindings(into *report.Report, s *subject, reached reach) {
	// Beside a real driver, the list is about that.
	excused := into.Interrupted || len(into.Errors) > 0 || (s.target == ModelTarget && len(r.Targets) > 1)
	var awaited []report.AwaitedFinding
	for _, entry := range s.knownFor(into.Stack).Findings {
		if mistake := r.misnamed(entry); mistake != "" {
			into.StaleKnown = append(into.StaleKnown, entry.Origin+": "+mistake)
		} else if !entry.Intermittent {
			each := report.AwaitedFinding{Origin: entry.Origin, Absence: absence(entry), Met: s.met[entry.Origin]}
			each.Passed = slices.ContainsFunc(into.Results, func(result report.Result) bool {
				return result.Verdict.Judged()
			})
			if entry.InSweep() || len(entry.Rule) > 0 {
				each.Passed, each.Partly = reached(entry)
			}
			each.Partly = each.Partly || excused
			awaited = append(awaited, each)
		}
	}
	if r.Shard != nil {
		r.awaitedOf(into).AwaitedFindings = awaited
	} else {
		into.NoteStaleFindings(awaited)
	}
}

func (p *Plan) misnamed(entry known.Finding) string {
	for _, rule := range entry.Rule {
		// Only run has the suites.
		if len(p.suites) > 0 && !slices.Contains(append(p.ruleIDs(), sweep.Rule, stressRule), rule) {
			return "there is no rule " + rule
		}
	}
	for _, name := range entry.Verb {
		if !slices.ContainsFunc(sweep.Verbs(), func(verb sweep.Verb) bool { return verb.Matches(name) }) {
			return "the sweep has no verb " + name
		}
	}
	return ""
}

func absence(entry known.Finding) string {
	text := fmt.Sprintf("%q did not occur", entry.Title[0])
	for _, key := range []struct {
		word   string
		values known.Choice
	}{{" below ", entry.Caller}, {" under ", entry.Rule}, {" in ", entry.Verb}, {" with the failure ", entry.Failure}} {
		if len(key.values) > 0 {
			text += key.word + strings.Join(key.values, " or ")
		}
	}
	if !entry.InSweep() && len(entry.Rule) == 0 {
		text += "; give the rule or verb that it needs, or mark it intermittent"
	}
	return text
}
