package run

import (
	"os"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/internal/page"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
)

// claimOut comes before any work.
func (r *Runner) claimOut() error {
	if r.Out == "" {
		return nil
	}
	if err := os.MkdirAll(r.Out, 0o755); err != nil {
		return Usagef("--out: %w", err)
	}
	return nil
}

// save writes the reports of a run that has not ended. Only the changed ones are written anew.
func (r *Runner) save(run report.Run, began time.Time, changed ...*report.Report) error {
	r.stamp(run, began)
	return page.Save(r.Out, run, changed...)
}

// publish finishes the reports, and writes them. nothing is the error for a run with no verdict.
func (r *Runner) publish(run report.Run, began time.Time, nothing string) {
	if r.Shard == nil {
		run.DemandProof(nothing)
	}
	r.stamp(run, began)
	for _, each := range run {
		each.Seconds = time.Since(began).Seconds()
		each.RateHits()
	}
	if r.Out != "" {
		if err := page.Save(r.Out, run, run...); err != nil {
			run[0].Errors = append(run[0].Errors, "write the report: "+err.Error())
		}
	}
	r.OnReport(run)
}

// stamp says in each report what made it, and what its rules state.
func (r *Runner) stamp(run report.Run, began time.Time) {
	rules := []report.Rule{{ID: sweepRule, Statement: sweepStatement}, {ID: stressRule, Statement: stressStatement}}
	for _, suite := range r.suites {
		for _, rule := range suite.Rules {
			rules = append(rules, report.Rule{ID: rule.ID, Statement: rule.Statement, Source: rule.Source})
		}
	}
	for _, each := range run {
		each.Version, each.Command, each.Started = r.Version, r.CommandName, began.UTC().Truncate(time.Second)
		each.CiteRules(rules)
	}
	if r.Shard != nil {
		r.stampShard(run)
	}
}
