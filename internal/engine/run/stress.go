package run

import (
	"context"
	"fmt"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/engine/stress"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab/shared"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const (
	stressRule      = stress.Rule
	stressStatement = "Under random calls and faults, each accepted request completes once and in order or is " +
		"accounted for, payloads are intact, " +
		"events match what was armed, nothing hangs, and resources and capacity return to their baseline."
)

// StressOptions are the flags that only stress has.
type StressOptions struct {
	// Duration is shared by the plugins and targets.
	Duration time.Duration
	stress.Options
	FailFast bool
	// OnStatus is told how the run stands, several times in a second.
	OnStatus func(string)
}

// Stress stresses each plugin on each target in turn. An error means that there is no report.
func (r *Runner) Stress(ctx context.Context, plugins []Plugin, options StressOptions) (err error) {
	r.ctx = ctx
	if err := allAmong("phase", options.Phases, stress.Phases()); err != nil {
		return err
	}
	if err := r.refusePeer("stress"); err != nil {
		return err
	}
	// A crowd has others beside it.
	if most := shared.MaxQPs * 3 / 4; r.HasMachine() && !r.Dedicated() && options.QPs > most {
		return Usagef("on a real machine, --qps above %d needs --dedicated", most)
	}
	if r.subjects, err = r.pair(plugins); err != nil {
		return err
	}
	defer r.closeLabs()
	if err := r.prepare(); err != nil {
		return err
	}
	share := options.Duration / time.Duration(len(r.subjects))
	_, _ = fmt.Fprintf(r.Progress, "Stressing %d stacks for %s each, seed %d\n", len(r.subjects),
		share.Round(time.Second/10), *r.Seed)
	began := time.Now()
	var run report.Run
	for _, s := range r.subjects {
		each := report.New(*r.Seed, r.Strict)
		// If a report is written before its turn has ended, and never again, the run was cut short.
		each.Stack, each.Interrupted = s.stack, true
		run = append(run, each)
	}
	for i, s := range r.subjects {
		w := &watch{Runner: r, StressOptions: options, subject: s, report: run[i], totals: stress.NewTotals(),
			steps: map[int]int{}}
		if r.Out != "" {
			w.dir = run.Dir(r.Out, run[i])
			w.save = func() error { return r.save(run, began, run[i]) }
		}
		if ctx.Err() == nil {
			w.run(share)
		}
		run[i].Interrupted = ctx.Err() != nil
		// What is random passes no trigger for certain.
		r.reviewFindings(run[i], s, func(known.Finding) (passed, partly bool) { return false, true })
	}
	r.publish(run, began, "nothing was stressed")
	return nil
}
