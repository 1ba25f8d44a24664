package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// Schema is the version of report.json.
const Schema = 1

// A Run has a report for each plugin on each target.
type Run []*Report

// Report is report.json.
type Report struct {
	Schema int `json:"schema"`
	// Version is that of rdmacheck, and Command is the one that wrote the report, or its parts.
	Version string    `json:"version"`
	Command string    `json:"command"`
	Started time.Time `json:"started,omitzero"`
	Seed    uint64    `json:"seed"`
	Stack
	// Shard is set in one part of a split run, and MergedParts counts the parts of a joined one.
	Shard       *Shard    `json:"shard,omitempty"`
	MergedParts int       `json:"merged_parts,omitempty"`
	Strict      bool      `json:"strict"`
	Interrupted bool      `json:"interrupted"`
	Seconds     float64   `json:"seconds"`
	Rules       []Rule    `json:"rules"`
	Results     []Result  `json:"results"`
	Faults      []Fault   `json:"faults"`
	Findings    []Finding `json:"findings"`
	// Sweep is set by a sweep, and HitRates for the specs that failed under --repeat.
	Sweep    []Swept   `json:"sweep,omitempty"`
	HitRates []HitRate `json:"hit_rates,omitempty"`
	// Stress has one entry for each machine that was stressed.
	Stress []Stressed `json:"stress,omitempty"`
	// Measurements are set by measure, which has no results.
	Measurements []Measurement `json:"measurements,omitempty"`
	// Coverage is set by --cover.
	Coverage *Coverage `json:"coverage,omitempty"`
	// Errors are those of the run as a whole.
	Errors []string `json:"errors"`
	// StaleKnown names known entries that no longer match, or name no rule.
	StaleKnown []string `json:"stale_known"`
	// Spared is what known entries have kept from being injected.
	Spared []Sparing `json:"spared,omitempty"`

	// Folder is where the report was last written, or read from.
	Folder string `json:"-"`
}

// A Rule is one that the report has results for.
type Rule struct {
	ID        string `json:"id"`
	Statement string `json:"statement"`
	Source    string `json:"source,omitempty"`
}

// Result is one spec under one fault.
type Result struct {
	Suite     string  `json:"suite"`
	Rule      string  `json:"rule"`
	Name      string  `json:"name"`
	Fault     string  `json:"fault"`
	DecidedBy string  `json:"decided_by"`
	Verdict   Verdict `json:"verdict"`
	Seconds   float64 `json:"seconds"`
	// API is [ExtendedAPI], or empty for the classic one.
	API string `json:"api,omitempty"`
	// Round counts from 1 under --repeat.
	Round int `json:"round,omitempty"`
	// OpsDigest is the same for two results that came from the same ops.
	OpsDigest string `json:"ops_digest,omitempty"`
	// Reason explains any verdict but a pass.
	Reason string  `json:"reason,omitempty"`
	Checks []Check `json:"checks,omitempty"`
	// CutShort counts the specs, trials or episodes in it that a known fault kept from being judged to their end.
	CutShort int `json:"cut_short,omitempty"`
	// Findings are the titles of what monitors saw during this spec.
	Findings []string `json:"findings,omitempty"`
	Failure  *Failure `json:"failure,omitempty"`
}

// The ways in which a spec posts and polls.
const (
	ClassicAPI  = "classic"
	ExtendedAPI = "extended"
)

// APIs are the choices of --api.
var APIs = []string{ClassicAPI, ExtendedAPI}

// Pass names the result's fault, and its API unless that is the classic one.
func (r Result) Pass() string { return strings.TrimSuffix(r.Fault+", "+r.API, ", ") }

// Check is one named check. One that held has no values.
type Check struct {
	Name     string  `json:"name"`
	Kind     string  `json:"kind"`
	Verdict  Verdict `json:"verdict"`
	Expected string  `json:"expected,omitempty"`
	Observed string  `json:"observed,omitempty"`
	// Known is the explanation that a known list gives.
	Known string `json:"known,omitempty"`
}

// Complaint is the reason for a check that failed.
func (c Check) Complaint() string {
	return fmt.Sprintf("%s: expected %s, observed %s", c.Name, c.Expected, c.Observed)
}

// Failure is the evidence behind a fail or an error.
type Failure struct {
	Statement string   `json:"statement"`
	Location  string   `json:"location,omitempty"`
	Ops       []string `json:"ops"`
	KernelLog string   `json:"kernel_log"`
	Rerun     string   `json:"rerun"`
	// File names the file beside the report that has all this as text, and Pcap the one that holds Capture.
	File    string `json:"file,omitempty"`
	Pcap    string `json:"pcap,omitempty"`
	Capture []byte `json:"-"`
}

// Fault says how much a fault did.
type Fault struct {
	Name    string  `json:"name"`
	Fired   uint64  `json:"fired"`
	Seconds float64 `json:"seconds"`
}

func (f Fault) String() string {
	return fmt.Sprintf("%s fired %d times in %.1f s", f.Name, f.Fired, f.Seconds)
}

// New returns a report with no results.
func New(seed uint64, strict bool) *Report {
	// Empty lists, so that readers of the JSON never meet null.
	return &Report{
		Schema: Schema, Seed: seed, Strict: strict, Stack: Stack{Monitors: []string{}},
		Rules: []Rule{}, Results: []Result{}, Faults: []Fault{}, Findings: []Finding{}, Errors: []string{},
		StaleKnown: []string{},
	}
}

// CiteRules sets Rules to those of the given ones that have results, in the order of the results.
func (r *Report) CiteRules(rules []Rule) {
	uncited := map[string]Rule{}
	for _, rule := range rules {
		uncited[rule.ID] = rule
	}
	r.Rules = []Rule{}
	for _, result := range r.Results {
		if rule, ok := uncited[result.Rule]; ok {
			r.Rules = append(r.Rules, rule)
			delete(uncited, rule.ID)
		}
	}
}

// AddFaults adds to the totals of each.
func (r *Report) AddFaults(faults ...Fault) {
	for _, fault := range faults {
		total := lists.FindOrAdd(&r.Faults, Fault{Name: fault.Name}, func(f Fault) bool { return f.Name == fault.Name })
		total.Fired += fault.Fired
		total.Seconds += fault.Seconds
	}
}

// Count gives the number of results with one of the verdicts.
func (r *Report) Count(verdicts ...Verdict) (n int) {
	for _, result := range r.Results {
		if slices.Contains(verdicts, result.Verdict) {
			n++
		}
	}
	return n
}

// Judged reports whether any spec ran and said something of the driver.
func (r *Report) Judged() bool {
	return slices.ContainsFunc(r.Results, func(result Result) bool { return result.Verdict.Judged() })
}

// onlyMeasures reports whether the report has figures in place of verdicts.
func (r *Report) onlyMeasures() bool {
	return len(r.Results) == 0 && (len(r.Measurements) > 0 || r.Command == "measure" || r.onlyCovers())
}

// failsOn is true of a driver that gives no device even if that is known, since nothing can then be judged.
func (r *Report) failsOn(finding Finding) bool {
	return !finding.Known || r.Strict || (finding.Kind == ProbeFinding && finding.Rule == "")
}
