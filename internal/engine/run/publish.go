package run

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/page"
)

// claimOut comes before any work.
func (r *Runner) claimOut() error {
	if r.Folder == nil {
		return nil
	}
	return OutError(r.Folder.Claim(r.completed(nil).Dirs(r.Out)))
}

// OutError blames --out for an error, if there is one.
func OutError(err error) error {
	if err != nil {
		return Usagef("--out: %w", err)
	}
	return nil
}

// completed has an empty report for each subject that the run has not come to.
func (r *Runner) completed(run report.Run) (whole report.Run) {
	for _, s := range r.subjects {
		each := report.New(*r.Seed, r.Strict)
		each.Stack = s.stack
		if i := slices.IndexFunc(run, func(begun *report.Report) bool {
			return begun.Name() == s.stack.Name()
		}); i >= 0 {
			each = run[i]
		}
		whole = append(whole, each)
	}
	return whole
}

// save writes the reports of a run that has not ended, and each file says so. If it is told which have
// changed, the others are written only once. It does nothing without --out.
func (r *Runner) save(run report.Run, began time.Time, changed ...*report.Report) error {
	if r.Folder == nil {
		return nil
	}
	run = r.completed(run)
	r.stamp(run, began)
	var due report.Run
	for _, each := range run {
		defer func(was bool) { each.Interrupted = was }(each.Interrupted)
		each.Interrupted, each.Seconds = true, time.Since(began).Seconds()
		if len(changed) == 0 || each.Folder == "" || slices.Contains(changed, each) {
			due = append(due, each)
		}
	}
	return page.Save(r.Folder, run, due...)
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
	if r.Folder != nil {
		page.Publish(r.Folder, run)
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
