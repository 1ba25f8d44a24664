package run

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report"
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
	Spared   []report.Sparing
	// Met has the origins of the entries that have excused a finding so far.
	Met []string
	// Unscanned are earlier specs, each with the verdict that it gets unless it has a worse one.
	Unscanned []report.Result
}

const recordEntry = "rdmacheck"

// note attaches a record to the running node, and saves the results so far if that is due.
func (r *Runner) note(s *subject, entry record) {
	entry.Met = slices.Collect(maps.Keys(s.met))
	encoded, err := json.Marshal(entry)
	failOn(err)
	ginkgo.AddReportEntry(recordEntry, string(encoded), ginkgo.ReportEntryVisibilityNever)
	// One of several processes has only its own.
	if config, _ := ginkgo.GinkgoConfiguration(); config.ParallelTotal == 1 {
		entry.addTo(r.soFar(s))
		r.saveSoFar(s)
	}
}

func (entry record) addTo(gathered *report.Report) {
	gathered.Errors = append(gathered.Errors, entry.Errors...)
	if entry.Stack != nil {
		gathered.Stack = *entry.Stack
	}
	if entry.Capture != nil {
		entry.Result.Failure.Capture = entry.Capture
	}
	if entry.Result != nil {
		gathered.Results = append(gathered.Results, *entry.Result)
	}
	for _, fault := range entry.Faults {
		gathered.AddFault(fault)
	}
	gathered.AddFindings(entry.Findings...)
	gathered.Spared = report.AddSparings(gathered.Spared, entry.Spared...)
	unscanned := map[string]report.Result{}
	for _, spec := range entry.Unscanned {
		unscanned[spec.Title()] = spec
	}
	for i := 0; len(unscanned) > 0 && i < len(gathered.Results); i++ {
		result := &gathered.Results[i]
		if spec, ok := unscanned[result.Title()]; ok && result.Verdict.Judged() && !result.Verdict.Bad() {
			result.Verdict, result.Reason, result.CutShort = spec.Verdict, spec.Reason, spec.CutShort
		}
	}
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
	// judged says of each declared rule whether all its specs were.
	judged := map[string]bool{}
	// A scan's record may come from any node, and changes the results before it.
	var scans []record
	for _, node := range nodes {
		isSpec := node.LeafNodeType.Is(types.NodeTypeIt)
		own, hasResult := !isSpec || s.has(node) && !r.deal.elsewhere(node), false
		for _, entry := range recordsOf(node) {
			switch {
			case entry.Subject == gathered.Name():
				scans = append(scans, entry)
			case entry.Subject == "" && own:
				entry.addTo(gathered)
				hasResult = hasResult || entry.Result != nil
			default:
				continue
			}
			s.meet(entry.Met)
		}
		if isSpec && s.has(node) {
			whole, declared := judged[specOf(node).Rule]
			judged[specOf(node).Rule] = (whole || !declared) && (hasResult || !own)
		}
		trouble := strings.TrimSpace(node.Failure.Message + "\n" + node.Failure.ForwardedPanic)
		if own && !hasResult && node.Failed() && !gathered.Interrupted && !slices.Contains(gathered.Errors, trouble) {
			gathered.Errors = append(gathered.Errors, trouble)
		}
	}
	for _, entry := range scans {
		entry.addTo(gathered)
	}
	for _, result := range gathered.Results {
		judged[result.Rule] = judged[result.Rule] && result.Verdict.Judged() && !result.Verdict.Bad()
	}
	slices.SortFunc(gathered.Results, r.resultOrder())
	r.reviewDeviations(gathered, s.knownFor(gathered.Stack), judged)
	r.reviewFindings(gathered, s, func(entry known.Finding) (passed, partly bool) {
		return !entry.InSweep() && slices.ContainsFunc(gathered.Results, func(result report.Result) bool {
				return slices.Contains(entry.Rule, result.Rule)
			}),
			slices.ContainsFunc(entry.Rule, func(rule string) bool { return !judged[rule] })
	})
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

func recordsOf(node types.SpecReport) (records []record) {
	for _, entry := range node.ReportEntries {
		if entry.Name == recordEntry {
			records = append(records, record{})
			failOn(json.Unmarshal([]byte(entry.Value.String()), &records[len(records)-1]))
		}
	}
	return records
}
