package run

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/harness/internal/known"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
)

// A record travels in Ginkgo's report, from whichever process ran a spec to the
// one that gathers.
type record struct {
	// Subject names the stack of a record that no spec of that stack carries.
	Subject string
	Errors  []string
	Stack   *report.Stack
	// Capture belongs to the result's failure.
	Capture  []byte
	Result   *report.Result
	Faults   []report.Fault
	Findings []report.Finding
}

const recordEntry = "rdmacheck"

func (r record) attach() {
	encoded, err := json.Marshal(r)
	failOn(err)
	ginkgo.AddReportEntry(recordEntry, string(encoded), ginkgo.ReportEntryVisibilityNever)
}

func (r *Runner) gather(suite ginkgo.Report) (run report.Run) {
	interrupted := r.ctx.Err() != nil || suite.SpecReports.CountWithState(types.SpecStateInterrupted) > 0
	for _, s := range r.subjects {
		gathered := report.New(*r.Seed, r.Strict)
		gathered.Stack, gathered.Interrupted = s.stack, interrupted
		r.gatherSubject(gathered, s, suite.SpecReports)
		run = append(run, gathered)
	}
	return run
}

func (r *Runner) gatherSubject(gathered *report.Report, s *subject, nodes types.SpecReports) {
	// partly holds the rules of which some spec was not judged.
	partly := map[string]bool{}
	for _, node := range nodes {
		own := !node.LeafNodeType.Is(types.NodeTypeIt) ||
			slices.Contains(labelled(node, pluginLabel), s.stack.Plugin) && slices.Contains(labelled(node, targetLabel), s.target)
		result := gatherNode(gathered, node, own)
		if !own {
			continue
		}
		if node.LeafNodeType.Is(types.NodeTypeIt) && (result == nil || result.Verdict != report.Pass && result.Verdict != report.Deviation) {
			partly[specOf(node).Rule] = true
		}
		trouble := strings.TrimSpace(node.Failure.Message + "\n" + node.Failure.ForwardedPanic)
		if result == nil && node.Failed() && !gathered.Interrupted && !slices.Contains(gathered.Errors, trouble) {
			gathered.Errors = append(gathered.Errors, trouble)
		}
	}
	passes, rules := names(r.passes, pass.name), r.ruleIDs()
	slices.SortFunc(gathered.Results, func(a, b report.Result) int {
		return cmp.Or(
			slices.Index(passes, a.Fault)-slices.Index(passes, b.Fault),
			slices.Index(rules, a.Rule)-slices.Index(rules, b.Rule),
			strings.Compare(a.Name, b.Name),
			a.Round-b.Round,
		)
	})
	s.markKnown(gathered)
	gathered.StaleKnown = append(gathered.StaleKnown, staleEntries(s.knownFor(gathered.Stack), rules, gathered, partly)...)
}

func gatherNode(gathered *report.Report, node types.SpecReport, own bool) (result *report.Result) {
	for _, entry := range node.ReportEntries {
		if entry.Name != recordEntry {
			continue
		}
		var record record
		failOn(json.Unmarshal([]byte(entry.Value.String()), &record))
		if record.Subject != gathered.Name() && (record.Subject != "" || !own) {
			continue
		}
		gathered.Errors = append(gathered.Errors, record.Errors...)
		if record.Stack != nil {
			gathered.Stack = *record.Stack
		}
		if result = cmp.Or(record.Result, result); record.Capture != nil {
			result.Failure.Capture = record.Capture
		}
		for _, fault := range record.Faults {
			gathered.AddFault(fault)
		}
		for _, finding := range record.Findings {
			gathered.AddFinding(finding)
		}
	}
	if result != nil {
		gathered.Results = append(gathered.Results, *result)
	}
	return result
}

// duds names the faults that make a report prove less than it seems to.
func duds(gathered *report.Report) (errors []string) {
	if !slices.ContainsFunc(gathered.Results, func(r report.Result) bool { return r.Verdict == report.Pass || r.Verdict == report.Deviation }) {
		return nil
	}
	for _, fault := range gathered.Faults {
		if fault.Fired == 0 {
			errors = append(errors, fmt.Sprintf("the fault %s never fired", fault.Name))
		}
	}
	return errors
}

// staleEntries lists the deviations that this run should have met and did not.
func staleEntries(list known.List, rules []string, gathered *report.Report, partly map[string]bool) (stale []string) {
	results := gathered.Results
	whole := func(rule string) bool {
		return !partly[rule] && slices.ContainsFunc(results, func(r report.Result) bool { return r.Rule == rule })
	}
	for _, entry := range list.Deviations {
		ran, matched := false, false
		for _, result := range results {
			for _, check := range result.Checks {
				if result.Rule == entry.Rule && check.Name == entry.Check {
					ran, matched = true, matched || check.Verdict == report.Deviation && check.Observed == entry.Observed
				}
			}
		}
		switch {
		case !slices.Contains(rules, entry.Rule):
			stale = append(stale, fmt.Sprintf("%s: there is no rule %s", entry.Origin, entry.Rule))
		case matched || !whole(entry.Rule):
		case ran && gathered.Evidence == report.ModelEvidence:
			// That the model conforms says nothing of the driver that the entry is about.
		case ran:
			stale = append(stale, fmt.Sprintf("%s: %s %q no longer gives %q", entry.Origin, entry.Rule, entry.Check, entry.Observed))
		default:
			stale = append(stale, fmt.Sprintf("%s: %s has no check %q", entry.Origin, entry.Rule, entry.Check))
		}
	}
	return stale
}
