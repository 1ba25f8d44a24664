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

	"github.com/rdmacheck/rdmacheck/harness/internal/known"
	"github.com/rdmacheck/rdmacheck/harness/internal/lab"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/session"
	"github.com/rdmacheck/rdmacheck/harness/internal/target"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Runner runs a plan. Under `ginkgo -p` each process has one, with a guest of its own.
type Runner struct {
	*Plan
	// Agent and PluginPath are binaries, which need not exist until Build has run.
	Agent, PluginPath string
	// Build, if set, is called in one process before any uses the binaries.
	Build func(context.Context) error
	// Progress is told of each step that takes long.
	Progress io.Writer
	// OnResult, if set, is told of each result as it comes, and of how many will come.
	OnResult func(result report.Result, total int)
	// OnReport is called in one process, when all specs have ended.
	OnReport func(*report.Report)

	ctx      context.Context
	slot     session.Slot
	total    int
	manifest *wire.Manifest
	known    known.List
	vm       *target.VM
	lab      *lab.Lab
	stack    report.Stack
}

// Run runs the specs until they end or ctx does. An error means that none was run
// and there is no report.
func (r *Runner) Run(ctx context.Context, t ginkgo.GinkgoTestingT, config types.SuiteConfig) (err error) {
	r.ctx, config = ctx, r.narrow(config)
	gomega.RegisterFailHandler(ginkgo.Fail)
	format.UseStringerRepresentation = true
	r.declareSuite()
	if r.total, err = r.preview(config); err != nil {
		return err
	}
	if r.total == 0 {
		return errors.New("no spec matches the filters")
	}
	if r.Build == nil {
		// With nothing to build, a bad plugin can be refused before anything starts.
		if err := r.describePlugin(); err != nil {
			return err
		}
	}
	if r.Out != "" {
		if err := os.MkdirAll(r.Out, 0o755); err != nil {
			return Usagef("--out: %w", err)
		}
	}
	ginkgo.RunSpecs(t, description, config)
	return nil
}

func (r *Runner) declareSuite() {
	began := time.Now()
	// Ginkgo waits for a node that takes a context, also after an interrupt. The
	// nodes still use the runner's, which outlives them.
	ginkgo.SynchronizedBeforeSuite(func(context.Context) {
		if r.Build != nil {
			failOn(r.Build(r.ctx))
		}
	}, func(context.Context) { failOn(r.openLab()) })
	ginkgo.AfterSuite(func() {
		if r.lab != nil {
			r.lab.Close()
			r.vm.Close()
		}
	})
	declare(r.passes, r.suites, &r.slot, r.begin)
	ginkgo.ReportAfterSuite("report", func(suite ginkgo.Report) {
		if suite.SuiteConfig.DryRun {
			return
		}
		gathered := r.gather(suite)
		gathered.Seconds = time.Since(began).Seconds()
		if r.Out != "" {
			if err := gathered.Write(r.Out); err != nil {
				gathered.Errors = append(gathered.Errors, "write the report: "+err.Error())
			}
		}
		r.OnReport(gathered)
	})
}

func failOn(err error) {
	if err != nil {
		ginkgo.Fail(err.Error(), 1)
	}
}

func (r *Runner) describePlugin() (err error) {
	if r.manifest != nil {
		return nil
	}
	if r.manifest, err = lab.ReadManifest(r.ctx, r.PluginPath); err != nil {
		return UsageError{err}
	}
	shipped, err := known.Parse(r.manifest.GetName()+"/known.yaml", []byte(r.manifest.GetKnown()))
	if err != nil {
		return UsageError{err}
	}
	r.known = shipped.Join(r.userKnown)
	r.stack = report.Stack{Plugin: r.manifest.GetName(), Target: r.Target, Monitors: []string{}}
	return nil
}

func (r *Runner) openLab() (err error) {
	if err := r.describePlugin(); err != nil {
		return err
	}
	r.vm, err = target.Prepare(r.ctx, target.Config{
		Kernel: r.Kernel, Agent: r.Agent, Plugin: r.PluginPath, Manifest: r.manifest, Progress: r.Progress,
	})
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(r.Progress, "Booting Linux %s for %d specs, seed %d\n", r.vm.Kernel.Release, r.total, *r.Seed)
	r.lab = lab.New(r.ctx, r.vm)
	if err := r.readyLab(); err != nil {
		return err
	}
	machine := r.lab.Guest.Machine
	r.stack.Kernel, r.stack.Device, r.stack.RDMACore = machine.GetKernel(), machine.GetDevice(), r.vm.RDMACore.Version
	// A guest has no device but the one that a software driver makes.
	r.stack.Evidence, r.stack.Accelerator, r.stack.Monitors = "software", string(r.vm.Accelerator), lab.Monitors()
	r.known = r.known.For(r.stack.Kernel, r.stack.RDMACore)
	_, _ = fmt.Fprintln(r.Progress, r.stack.Describe())
	return nil
}

// readyLab records what monitors saw while the driver was loaded.
func (r *Runner) readyLab() error {
	findings, err := r.lab.Ready()
	if len(findings) > 0 {
		record{Findings: findings}.attach()
	}
	return err
}

func (r *Runner) interrupted() bool {
	return r.ctx.Err() != nil || ginkgo.CurrentSpecReport().State.Is(types.SpecStateInterrupted)
}
