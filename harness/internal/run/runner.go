package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
	"github.com/onsi/gomega/format"

	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/session"
)

// A Runner runs a plan. Under `ginkgo -p` each process has one, with labs of its own.
type Runner struct {
	*Plan
	// Agent is the binary that a guest needs.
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
}

// Run runs the specs for the plugins until they end or ctx does. An error means that
// none was run and there is no report.
func (r *Runner) Run(ctx context.Context, plugins []Plugin, t ginkgo.GinkgoTestingT, config types.SuiteConfig) (err error) {
	r.ctx, config = ctx, r.narrow(config)
	if r.subjects, err = r.pair(plugins, r.Progress); err != nil {
		return err
	}
	gomega.RegisterFailHandler(ginkgo.Fail)
	format.UseStringerRepresentation = true
	r.declareSuite()
	if r.total, err = r.preview(config); err != nil {
		return err
	}
	if r.total == 0 {
		return errors.New("no spec matches the filters")
	}
	if r.Out != "" {
		if err := os.MkdirAll(r.Out, 0o755); err != nil {
			return Usagef("--out: %w", err)
		}
	}
	_, _ = fmt.Fprintf(r.Progress, "Running %d specs, seed %d\n", r.total, *r.Seed)
	ginkgo.RunSpecs(t, description, config)
	return nil
}

func (r *Runner) declareSuite() {
	began := time.Now()
	ginkgo.AfterSuite(r.closeLabs)
	declare(r.subjects, r.passes, r.suites, &r.slot, r.begin)
	ginkgo.ReportAfterSuite("report", func(suite ginkgo.Report) {
		if suite.SuiteConfig.DryRun {
			return
		}
		run, seconds := r.gather(suite), time.Since(began).Seconds()
		for _, gathered := range run {
			if gathered.Seconds = seconds; r.Out == "" {
				continue
			}
			if err := gathered.Write(run.Dir(r.Out, gathered)); err != nil {
				gathered.Errors = append(gathered.Errors, "write the report: "+err.Error())
			}
		}
		r.OnReport(run)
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
