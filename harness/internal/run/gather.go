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

func (r *Runner) gather(suite ginkgo.Report) *report.Report {
	gathered := report.New(*r.Seed, r.Strict)
	if r.manifest != nil {
		gathered.Stack = r.stack
	}
	gathered.Interrupted = r.ctx.Err() != nil || suite.SpecReports.CountWithState(types.SpecStateInterrupted) > 0
	// partly holds the rules of which some spec was not judged.
	partly := map[string]bool{}
	for _, node := range suite.SpecReports {
		result := r.gatherNode(gathered, node)
		if node.LeafNodeType.Is(types.NodeTypeIt) && (result == nil || result.Verdict != report.Pass && result.Verdict != report.Deviation) {
			partly[specOf(node).Rule] = true
		}
		if result == nil && node.Failed() && !gathered.Interrupted && !slices.Contains(gathered.Errors, node.Failure.Message) {
			gathered.Errors = append(gathered.Errors, strings.TrimSpace(node.Failure.Message+"\n"+node.Failure.ForwardedPanic))
		}
	}
	passes, rules := names(r.passes, pass.name), r.ruleIDs()
	slices.SortFunc(gathered.Results, func(a, b report.Result) int {
		return cmp.Or(
			slices.Index(passes, a.Fault)-slices.Index(passes, b.Fault),
			slices.Index(rules, a.Rule)-slices.Index(rules, b.Rule),
			strings.Compare(a.Name, b.Name),
		)
	})
	if !gathered.Interrupted && len(gathered.Errors) == 0 {
		gathered.Errors = append(gathered.Errors, emptiness(gathered)...)
	}
	gathered.StaleKnown = append(gathered.StaleKnown, staleEntries(r.known, rules, gathered.Results, partly)...)
	return gathered
}

func (r *Runner) gatherNode(gathered *report.Report, node types.SpecReport) (result *report.Result) {
	for _, entry := range node.ReportEntries {
		if entry.Name != recordEntry {
			continue
		}
		var record record
		failOn(json.Unmarshal([]byte(entry.Value.String()), &record))
		if record.Result != nil {
			result = record.Result
		}
		for _, fault := range record.Faults {
			gathered.AddFault(fault)
		}
		for _, finding := range record.Findings {
			_, finding.Known = r.known.Finding(finding.Title)
			gathered.AddFinding(finding)
		}
	}
	if result != nil {
		gathered.Results = append(gathered.Results, *result)
	}
	return result
}

// emptiness says why a run proved less than it seems to.
func emptiness(gathered *report.Report) (errors []string) {
	if !slices.ContainsFunc(gathered.Results, func(r report.Result) bool { return r.Verdict.Judged() }) {
		return []string{"no spec ran to a verdict on the driver"}
	}
	for _, fault := range gathered.Faults {
		if fault.Fired == 0 {
			errors = append(errors, fmt.Sprintf("the fault %s never fired", fault.Name))
		}
	}
	return errors
}

// staleEntries lists the deviations that this run should have met and did not.
func staleEntries(list known.List, rules []string, results []report.Result, partly map[string]bool) (stale []string) {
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
		case ran:
			stale = append(stale, fmt.Sprintf("%s: %s %q no longer gives %q", entry.Origin, entry.Rule, entry.Check, entry.Observed))
		default:
			stale = append(stale, fmt.Sprintf("%s: %s has no check %q", entry.Origin, entry.Rule, entry.Check))
		}
	}
	return stale
}
