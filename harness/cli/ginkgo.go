package cli

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/onsi/ginkgo/v2"
	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
)

const agentPackage = "github.com/rdmacheck/rdmacheck/harness/cmd/" + agentName

// T is the part of *testing.T that a bootstrap needs.
type T interface {
	Fail()
	Fatal(arguments ...any)
}

// ForGinkgo declares the flags of `rdmacheck run` in a test binary, and returns the
// body of its one test. Each folder in pluginsDir is the source of a plugin of
// that name; the test builds the chosen ones, and for a real kernel the agent. The
// test's file must import Ginkgo, for the ginkgo CLI to take it for a suite.
func ForGinkgo(program Program, pluginsDir string) func(T) {
	var settings run.Settings
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.AddFlags(flags)
	flags.CopyToGoFlagSet(flag.CommandLine)
	return func(t T) {
		if err := runUnderGinkgo(t, program, pluginsDir, settings); err != nil {
			t.Fatal(report.Printable(err.Error()))
		}
	}
}

func runUnderGinkgo(t T, program Program, pluginsDir string, settings run.Settings) error {
	ctx, stop := interruptible()
	defer stop()
	config, _ := ginkgo.GinkgoConfiguration()
	outliveReaders()
	var out *outdir.Folder
	// The first process gathers the report.
	if settings.Out != "" && config.ParallelProcess == 1 && !config.DryRun {
		out = outdir.New(settings.Out, os.Stdout)
		defer out.Release()
		if err := out.Clear(); err != nil {
			return run.OutError(err)
		}
	}
	// The others wait for this node, and so run nothing if the first was refused.
	ginkgo.ReportBeforeSuite(func(ginkgo.Report) {})
	settings.DefaultSeed(uint64(config.RandomSeed))
	plan, err := run.NewPlan(settings, program.Suites, program.Faults)
	if err != nil {
		return err
	}
	if plan.Dedicated() && config.ParallelTotal > 1 {
		return run.Usagef("--dedicated takes one Ginkgo process: each would take the objects of the others for leaks")
	}
	suiteDir, err := os.Getwd()
	if err != nil {
		return err
	}
	plan.Version, plan.CommandName, plan.Command = buildVersion(), runName,
		[]string{"go", "tool", "ginkgo", suiteDir, "--"}
	plan.Folder = out
	runner := &run.Runner{Plan: plan, Progress: ginkgo.GinkgoWriter, OnReport: func(r report.Run) {
		showUnderGinkgo(r, plan.Out)
	}}
	available, err := buildSources(ctx, runner, suiteDir, pluginsDir)
	if err != nil {
		return err
	}
	plugins, err := loadPlugins(ctx, plan.Plugins, available)
	if err != nil {
		return err
	}
	return runner.Run(ctx, plugins, t, config)
}

// buildSources builds what the run needs, and returns the plugins that it may choose
// from. The model needs no cgo, and so no C compiler or RDMA headers.
func buildSources(ctx context.Context, runner *run.Runner, suiteDir, pluginsDir string) (map[string]string, error) {
	cgo := map[bool]string{false: "0", true: "1"}[runner.NeedsAgent()]
	// A folder for each checkout lets go build skip what is up to date.
	bin, err := image.CacheDir(fmt.Sprintf("bin/%.8x/cgo%s", sha256.Sum256([]byte(suiteDir)), cgo))
	if err != nil {
		return nil, err
	}
	sources, err := os.ReadDir(pluginsDir)
	if err != nil {
		return nil, err
	}
	available := map[string]string{}
	if len(runner.Plugins) > 0 {
		available = installed(pluginPrefix)
	}
	var packages []string
	for _, source := range sources {
		if name := source.Name(); source.IsDir() {
			available[name] = filepath.Join(bin, name)
			if len(runner.Plugins) == 0 || slices.Contains(runner.Plugins, name) {
				packages = append(packages, "./"+name)
			}
		}
	}

	// Each of Ginkgo's processes comes here, and the first one builds.
	lock := flock.New(bin + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	if len(packages) > 0 {
		err = goBuild(ctx, bin, pluginsDir, cgo, packages...)
	}
	if err == nil && runner.NeedsAgent() {
		runner.Agent, err = filepath.Join(bin, agentName), goBuild(ctx, bin, suiteDir, "0", agentPackage)
	}
	return available, err
}

func goBuild(ctx context.Context, bin, dir, cgo string, packages ...string) error {
	// Symbols would only make the guest's file system slower to unpack, and git's state would force a new link.
	command := exec.CommandContext(ctx, "go",
		append([]string{"build", "-ldflags=-s", "-buildvcs=false", "-o", bin + "/"}, packages...)...)
	command.Dir, command.Env = dir, append(os.Environ(), "CGO_ENABLED="+cgo)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s`make setup` installs what the build needs",
			strings.Join(packages, " "), err, output)
	}
	return nil
}

func showUnderGinkgo(r report.Run, out string) {
	ginkgo.AddReportEntry("summary", "\n"+r.Summary()+whereReports(r, out))
	if r.ExitStatus() != report.ExitConforms {
		ginkgo.Fail("the run did not pass; the summary says why")
	}
}
