package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/harness/internal/image"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/run"
)

const agentPackage = "github.com/rdmacheck/rdmacheck/harness/cmd/" + agentName

// T is the part of *testing.T that a bootstrap needs.
type T interface {
	Fail()
	Fatal(arguments ...any)
}

// ForGinkgo declares the flags of `rdmacheck run` in a test binary, and returns the
// body of its one test. Each folder in pluginsDir is the source of a plugin of
// that name; the test builds the chosen one, and the agent. The test's file must
// import Ginkgo, for the ginkgo CLI to take it for a suite.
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
	settings.Seed = cmp.Or(settings.Seed, new(uint64(config.RandomSeed)))
	plan, err := run.NewPlan(settings, program.Suites, program.Faults)
	if err != nil {
		return err
	}
	suiteDir, err := os.Getwd()
	if err != nil {
		return err
	}
	plan.Command = []string{"go", "tool", "ginkgo", suiteDir, "--"}
	// A folder for each checkout lets go build skip what is up to date.
	bin, err := image.CacheDir(fmt.Sprintf("bin/%.8x", sha256.Sum256([]byte(suiteDir))))
	if err != nil {
		return err
	}
	sources, err := os.ReadDir(pluginsDir)
	if err != nil {
		return err
	}
	plugins := installed(pluginPrefix)
	for _, source := range sources {
		if source.IsDir() {
			plugins[source.Name()] = filepath.Join(bin, pluginPrefix+source.Name())
		}
	}

	runner := &run.Runner{Plan: plan, Agent: filepath.Join(bin, agentName), Progress: ginkgo.GinkgoWriter, OnReport: showUnderGinkgo}
	if runner.PluginPath, err = choosePlugin(&plan.Plugin, plugins); err != nil {
		return err
	}
	runner.Build = func(ctx context.Context) error {
		if err := goBuild(ctx, runner.Agent, suiteDir, agentPackage, "CGO_ENABLED=0"); err != nil || !strings.HasPrefix(runner.PluginPath, bin) {
			return err
		}
		return goBuild(ctx, runner.PluginPath, filepath.Join(pluginsDir, plan.Plugin), ".", "CGO_ENABLED=1")
	}
	return runner.Run(ctx, t, config)
}

func goBuild(ctx context.Context, binary, dir, pkg, cgo string) error {
	// Symbols would only make the guest's file system slower to unpack.
	command := exec.CommandContext(ctx, "go", "build", "-ldflags=-s", "-o", binary, pkg)
	command.Dir, command.Env = dir, append(os.Environ(), cgo)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s`make setup` installs what the build needs", filepath.Base(binary), err, output)
	}
	return nil
}

func showUnderGinkgo(r *report.Report) {
	ginkgo.AddReportEntry("summary", "\n"+r.Summary())
	if r.ExitStatus() != report.ExitConforms {
		ginkgo.Fail("the run did not pass; the summary says why")
	}
}
