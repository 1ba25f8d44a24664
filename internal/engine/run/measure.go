package run

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/engine/measure"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// MeasureOptions are what only measure has.
type MeasureOptions struct {
	// Features is empty for all.
	Features []string
	UpTo     int
	// OnStatus is told of each trial.
	OnStatus func(string)
}

// Measure measures the features of each plugin on each target. An error means that there is no report.
func (r *Runner) Measure(ctx context.Context, plugins []Plugin, options MeasureOptions) (err error) {
	r.ctx, r.guestMiB = ctx, measure.GuestMiB
	features := measure.Features()
	if err := allAmong("feature", options.Features, measure.Names(features)); err != nil {
		return err
	}
	if len(options.Features) > 0 {
		features = slices.DeleteFunc(features, func(f measure.Feature) bool {
			return !slices.Contains(options.Features, f.Name)
		})
	}
	if r.subjects, err = r.pair(plugins); err != nil {
		return err
	}
	defer r.closeLabs()
	if err := r.prepare(); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(r.Progress, "Measuring %s, seed %d\n", strings.Join(measure.Names(features), ", "), *r.Seed)
	began := time.Now()
	var run report.Run
	for _, s := range r.subjects {
		measured := report.New(*r.Seed, r.Strict)
		if ctx.Err() == nil {
			r.measureSubject(measured, s, features, options)
		}
		measured.Stack, measured.Interrupted = s.stack, ctx.Err() != nil
		run = append(run, measured)
	}
	r.publish(run, began, "nothing could be measured")
	return nil
}

func (r *Runner) measureSubject(measured *report.Report, s *subject, features []measure.Feature,
	options MeasureOptions) {
	ready := func() error { return r.openFor(measured, s) }
	if err := ready(); err != nil {
		r.noteError(measured, err)
		return
	}
	job := &measure.Job{
		Context: r.ctx, Lab: s.lab, Ready: ready, Seed: *r.Seed, Evidence: s.stack.Evidence,
		FarDevice: r.face(s, false), UpTo: options.UpTo,
		OnTrial: func(trial string) { options.OnStatus(s.stack.Name() + ", " + trial) },
		OnFindings: func(findings []report.Finding) {
			measured.AddFindings(r.rule(s, judge.Observation{Findings: findings}).Findings...)
		},
	}
	for _, feature := range features {
		if r.ctx.Err() != nil {
			return
		}
		measurements, err := job.Run(feature)
		measured.Measurements = append(measured.Measurements, measurements...)
		r.noteError(measured, err)
	}
}
