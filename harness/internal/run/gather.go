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
	r.awaited = map[string][]report.Awaited{}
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
		own := !node.LeafNodeType.Is(types.NodeTypeIt) || s.has(node) && !r.deal.elsewhere(node)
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
	slices.SortFunc(gathered.Results, r.resultOrder())
	s.markKnown(gathered)
	r.reviewKnown(gathered, s.knownFor(gathered.Stack), partly)
}

func (p *Plan) resultOrder() func(a, b report.Result) int {
	passes, rules := names(p.passes, pass.name), p.ruleIDs()
	return func(a, b report.Result) int {
		return cmp.Or(
			slices.Index(passes, a.Fault)-slices.Index(passes, b.Fault),
			slices.Index(rules, a.Rule)-slices.Index(rules, b.Rule),
			strings.Compare(a.Name, b.Name),
			a.Round-b.Round,
		)
	}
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

// reviewKnown lists the deviations that this run should have met and did not.
func (r *Runner) reviewKnown(gathered *report.Report, list known.List, partly map[string]bool) {
	rules := r.ruleIDs()
	for _, entry := range list.Deviations {
		awaited := report.Awaited{Origin: entry.Origin, Rule: entry.Rule, Check: entry.Check, Observed: entry.Observed}
		switch {
		case !slices.Contains(rules, entry.Rule):
			gathered.StaleKnown = append(gathered.StaleKnown, fmt.Sprintf("%s: there is no rule %s", entry.Origin, entry.Rule))
		case partly[entry.Rule], entry.Intermittent:
		case r.Shard != nil:
			r.awaited[gathered.Name()] = append(r.awaited[gathered.Name()], awaited)
		default:
			gathered.NoteIfStale(awaited)
		}
	}
}
