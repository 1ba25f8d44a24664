package run

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
)

// A record travels in Ginkgo's report, from whichever process ran a spec to the one that gathers.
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
	Covered   coverage.Files
	Patch     *coverage.Patch
}

const recordEntry = "rdmacheck"

// note attaches a record to the running node, and saves the results so far if that is due.
func (r *runner) note(s *subject, entry record) {
	entry.Met = s.Met
	encoded, err := json.Marshal(entry)
	failOn(err)
	ginkgo.AddReportEntry(recordEntry, string(encoded), ginkgo.ReportEntryVisibilityNever)
	// One of several processes has only its own.
	if config, _ := ginkgo.GinkgoConfiguration(); config.ParallelTotal == 1 {
		s.add(entry)
		if len(s.Report.Results) > 0 && r.SaveDue(time.Second) {
			r.Save()
		}
	}
}

// sendCoverage is for each process but the first, which publishes and so has its own.
func (r *runner) sendCoverage() {
	if ginkgo.GinkgoParallelProcess() == 1 {
		return
	}
	for _, s := range r.subjects {
		if covered, err := s.TakeCoverage(); err != nil {
			r.note(s, record{Subject: s.Report.Name(), Errors: []string{err.Error()}})
		} else if covered != nil {
			r.note(s, record{Subject: s.Report.Name(), Covered: covered.Files, Patch: covered.Patch})
		}
	}
}

func (s *subject) add(entry record) {
	into := s.Report
	if entry.Covered != nil {
		into.Coverage = into.Coverage.Add(report.NewCoverage(entry.Covered, entry.Patch))
	}
	// Of several processes, one may have opened no lab.
	if entry.Stack != nil && entry.Stack.Evidence != "" {
		s.SetStack(*entry.Stack)
	}
	if entry.Capture != nil {
		entry.Result.Failure.Capture = entry.Capture
	}
	if entry.Result != nil {
		into.Results = append(into.Results, *entry.Result)
	}
	into.Errors, s.Met = append(into.Errors, entry.Errors...), lists.Union(s.Met, entry.Met...)
	into.AddFaults(entry.Faults...)
	into.AddFindings(entry.Findings...)
	into.Spared = report.AddSparings(into.Spared, entry.Spared...)
	unscanned := map[string]report.Result{}
	for _, spec := range entry.Unscanned {
		unscanned[spec.Title()] = spec
	}
	for i := 0; len(unscanned) > 0 && i < len(into.Results); i++ {
		result := &into.Results[i]
		if spec, ok := unscanned[result.Title()]; ok && result.Verdict.Judged() && !result.Verdict.Bad() {
			result.Verdict, result.Reason, result.CutShort = spec.Verdict, spec.Reason, spec.CutShort
		}
	}
}

// gather makes a subject's report anew, from the records of all processes.
func (r *runner) gather(s *subject, nodes types.SpecReports) {
	gathered := s.NewReport()
	gathered.Interrupted = r.Context.Err() != nil || nodes.CountWithState(types.SpecStateInterrupted) > 0
	// partly says of each declared rule whether any of its specs went without a verdict, or failed.
	partly := map[string]bool{}
	// A scan's record may come from any node, and changes the results before it.
	var scans []record
	for _, node := range nodes {
		isSpec := node.LeafNodeType.Is(types.NodeTypeIt)
		own, hasResult := !isSpec || s.has(node) && !r.elsewhere[node.FullText()], false
		for _, entry := range recordsOf(node) {
			if entry.Subject == gathered.Name() {
				scans = append(scans, entry)
			} else if entry.Subject == "" && own {
				s.add(entry)
				hasResult = hasResult || entry.Result != nil
			}
		}
		if isSpec && s.has(node) {
			rule := specOf(node).Rule
			partly[rule] = partly[rule] || own && !hasResult
		}
		if own && !hasResult && node.Failed() && !gathered.Interrupted {
			s.NoteError(errors.New(strings.TrimSpace(node.Failure.Message + "\n" + node.Failure.ForwardedPanic)))
		}
	}
	for _, entry := range scans {
		s.add(entry)
	}
	ran := map[string]bool{}
	for _, result := range gathered.Results {
		ran[result.Rule] = true
		partly[result.Rule] = partly[result.Rule] || !result.Verdict.Judged() || result.Verdict.Bad()
	}
	slices.SortFunc(gathered.Results, r.resultOrder())
	r.reviewDeviations(s, partly)
	r.End(s.Subject, func(entry known.Finding) (passed, leftOut bool) {
		// Only its title says in which case an entry is due.
		if slices.Contains(entry.Rule, workload.Rule.ID) {
			return hasPassedCase(gathered.Results, entry.Title), false
		}
		for _, rule := range entry.Rule {
			some, declared := partly[rule]
			passed, leftOut = passed || ran[rule], leftOut || some || !declared
		}
		return passed && !entry.InSweep(), leftOut
	})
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

// reviewDeviations lists those that this run should have met and did not. A part leaves that to the merge.
func (r *runner) reviewDeviations(s *subject, partly map[string]bool) {
	for _, entry := range s.Judge.Known.Deviations {
		awaited := report.Awaited{Origin: entry.Origin, Rule: entry.Rule, Check: entry.Check, Observed: entry.Observed,
			API: entry.API}
		switch {
		case !r.HasRule(entry.Rule):
			s.Report.StaleKnown = append(s.Report.StaleKnown, entry.Origin+": there is no rule "+entry.Rule)
		case partly[entry.Rule], entry.Intermittent:
		case r.Shard != nil:
			s.Report.Shard.Awaited = append(s.Report.Shard.Awaited, awaited)
		default:
			s.Report.NoteIfStale(awaited)
		}
	}
}
