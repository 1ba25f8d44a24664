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

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/report"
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
	s, options := &settings.Settings{}, program.options()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	s.AddFlags(flags)
	s.AddCoverFlags(flags)
	s.AddWorkloadFlags(flags)
	options.AddFlags(flags)
	flags.CopyToGoFlagSet(flag.CommandLine)
	return func(t T) {
		if err := runUnderGinkgo(t, s, *options, pluginsDir); err != nil {
			t.Fatal(report.Printable(err.Error()))
		}
	}
}

func runUnderGinkgo(t T, s *settings.Settings, options run.Options, pluginsDir string) error {
	ctx, stop := interruptible()
	defer stop()
	outliveReaders()
	suiteDir, err := os.Getwd()
	if err != nil {
		return err
	}
	j := &job.Job{
		Set:     subjects.Set{Settings: s, Context: ctx, Progress: ginkgo.GinkgoWriter},
		Version: buildVersion(), Name: job.RunName, Command: []string{"go", "tool", "ginkgo", suiteDir, "--"},
		OnReport: func(r report.Run) {
			ginkgo.AddReportEntry("summary", "\n"+summarize(r, s.Out))
			if r.ExitStatus() != report.ExitConforms {
				ginkgo.Fail("the run did not pass; the summary says why")
			}
		},
	}
	defer j.Close()
	config, _ := ginkgo.GinkgoConfiguration()
	// The first process gathers the report.
	if config.ParallelProcess == 1 && !config.DryRun {
		if err := j.TakeOut(os.Stdout); err != nil {
			return err
		}
	}
	// The others wait for this node, and so run nothing if the first was refused.
	ginkgo.ReportBeforeSuite(func(ginkgo.Report) {})
	if err := s.Check(uint64(config.RandomSeed)); err != nil {
		return err
	}
	if s.Dedicated() && config.ParallelTotal > 1 {
		return usage.Errorf("--dedicated takes one Ginkgo process: each would take the objects of the others for leaks")
	}
	available, err := buildSources(&j.Set, suiteDir, pluginsDir)
	if err != nil {
		return err
	}
	if j.Binaries, err = loadPlugins(ctx, s.Plugins, available); err != nil {
		return err
	}
	return run.UnderGinkgo(j, options, t, config)
}

// buildSources builds what the run needs, and returns the plugins that it may choose
// from. The model needs no cgo, and so no C compiler or RDMA headers.
func buildSources(set *subjects.Set, suiteDir, pluginsDir string) (map[string]string, error) {
	cgo := map[bool]string{false: "0", true: "1"}[set.NeedsAgent()]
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
	if len(set.Plugins) > 0 {
		available = installed(pluginPrefix)
	}
	var packages []string
	for _, source := range sources {
		if name := source.Name(); source.IsDir() {
			available[name] = filepath.Join(bin, name)
			if len(set.Plugins) == 0 || slices.Contains(set.Plugins, name) {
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
		err = goBuild(set.Context, bin, pluginsDir, cgo, packages...)
	}
	if err == nil && set.NeedsAgent() {
		set.Agent, err = filepath.Join(bin, agentName), goBuild(set.Context, bin, suiteDir, "0", agentPackage)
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
