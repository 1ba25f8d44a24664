package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
	"github.com/onsi/gomega/format"

	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Runner runs a plan. Under `ginkgo -p` each process has one, with labs of its own.
type Runner struct {
	*Plan
	// Agent is the binary that a real kernel needs.
	Agent string
	// Progress is told of each step that takes long.
	Progress io.Writer
	// OnResult, if set, is told of each result as it comes, and of how many will come.
	OnResult func(stack report.Stack, result report.Result, total int)
	// OnReport is called in one process, when all specs have ended.
	OnReport func(report.Run)

	ctx      context.Context
	subjects []*subject
	slot     session.Slot
	total    int
	deal     deal
	// guestMiB is 0 unless a command needs more memory than the default.
	guestMiB int
	// awaited has, for each stack of a part, the known entries that are left to the merge.
	awaited map[string]*report.Shard
	// began is when the work did, and nextSave is when the results so far are due to be written.
	began, nextSave time.Time
}

// maxRuleRuns bounds the memory of Ginkgo's tree, which has every round in it.
const maxRuleRuns = 20_000

// Run runs the specs for the plugins until they end or ctx does. An error means that
// none was run and there is no report.
func (r *Runner) Run(ctx context.Context, plugins []Plugin, t ginkgo.GinkgoTestingT,
	config types.SuiteConfig) (err error) {
	r.ctx, config = ctx, r.narrow(config)
	if r.subjects, err = r.pair(plugins); err != nil {
		return err
	}
	gomega.RegisterFailHandler(ginkgo.Fail)
	format.UseStringerRepresentation = true
	if specs := r.rounds() * len(r.subjects) * len(r.passes) * len(ruleIDsOf(r.selectedSuites())); specs > maxRuleRuns {
		return Usagef(
			"--repeat %d would run %d rules, and the limit is %d; choose fewer with --rule, --fault and --plugin",
			r.Repeat, specs, maxRuleRuns)
	}
	r.declareSuite()
	selected, err := r.preview(config)
	if err != nil {
		return err
	}
	if len(selected) == 0 {
		return errors.New("no spec matches the filters")
	}
	r.deal = r.split(selected)
	r.total = len(slices.DeleteFunc(selected, r.deal.elsewhere))
	if err := r.prepare(); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(r.Progress, "Running %d specs, seed %d\n", r.total, *r.Seed)
	ginkgo.RunSpecs(t, description, config)
	return nil
}

func (r *Runner) declareSuite() {
	r.began = time.Now()
	ginkgo.AfterSuite(func() {
		defer r.closeLabs()
		r.findLeakedMemory()
	})
	var passes []pass
	for round := range r.rounds() {
		for _, pass := range r.passes {
			pass.round = r.roundNumber(round)
			passes = append(passes, pass)
		}
	}
	declare(r.subjects, passes, r.selectedSuites(), &r.slot, r.begin)
	ginkgo.ReportAfterSuite("report", func(suite ginkgo.Report) {
		if !suite.SuiteConfig.DryRun {
			r.publish(r.gather(suite), r.began, "no spec ran to a verdict")
		}
	})
}

func failOn(err error) {
	if err != nil {
		ginkgo.Fail(err.Error(), 1)
	}
}

func (r *Runner) interrupted() bool {
	return r.ctx.Err() != nil || ginkgo.CurrentSpecReport().State.Is(types.SpecStateInterrupted)
}
