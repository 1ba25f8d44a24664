package cli

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/formatter"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
	"github.com/rdmacheck/rdmacheck/internal/report/page"
)

const runName = "run"

func runCommand(program Program) *cobra.Command {
	settings := run.Settings{Out: "out"}
	command := &cobra.Command{
		Use:   runName,
		Short: "Run the specs on drivers or their models, clean and under each fault",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return withRunner(command, settings, program, func(runner *run.Runner, plugins []run.Plugin) error {
				formatter.ColorableStdOut = io.Discard // Ginkgo's own reporter would say it all again.
				config, _ := ginkgo.GinkgoConfiguration()
				config.RandomSeed = int64(*runner.Seed)
				config.Timeout = math.MaxInt64 // Each call has a deadline of its own.
				return runner.Run(command.Context(), plugins, noTest{}, config)
			})
		},
	}
	settings.AddFlags(command.Flags())
	addBisectFlag(command)
	return command
}

// withRunner has work done by a runner that prints its progress and summary, and returns the exit status.
func withRunner(command *cobra.Command, settings run.Settings, program Program,
	work func(*run.Runner, []run.Plugin) error) error {
	progress := newProgress(command.Context())
	var out *outdir.Folder
	if settings.Out != "" {
		out = outdir.New(settings.Out, progress)
		defer out.Release()
		if err := out.Clear(); err != nil {
			return run.OutError(err)
		}
	}
	settings.DefaultSeed(uint64(rand.Uint32()))
	plan, err := run.NewPlan(settings, program.Suites, program.Faults)
	if err != nil {
		return err
	}
	plan.Command, plan.Folder = []string{os.Args[0], command.Name()}, out
	plan.Version, plan.CommandName, plan.OwnFlags = buildVersion(), command.Name(), ownFlags(command)
	status := exitStatus(report.ExitLabBroken)
	runner := &run.Runner{Plan: plan, Progress: progress, OnResult: progress.show, OnReport: func(r report.Run) {
		_, _ = fmt.Fprint(progress, "\n", r.Summary())
		fmt.Print(whereReports(r, plan.Out))
		status = exitStatus(r.ExitStatus())
	}}
	plugins, err := loadPlugins(command.Context(), plan.Plugins, installed(pluginPrefix))
	if err == nil && plan.NeedsAgent() {
		runner.Agent, err = findAgent()
	}
	if err == nil {
		err = work(runner, plugins)
	}
	if err != nil {
		return err
	}
	return status
}

// ownFlags gives the values of the flags that a command has beside the settings, such as a sweep's --verb.
func ownFlags(command *cobra.Command) map[string]string {
	settings := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(run.Settings).AddFlags(settings)
	values := map[string]string{}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if settings.Lookup(flag.Name) == nil && flag.Name != "help" && flag.Name != "bisect" {
			values["--"+flag.Name] = flag.Value.String()
		}
	})
	return values
}

func whereReports(r report.Run, out string) (lines string) {
	if out == "" {
		return ""
	}
	for _, each := range r {
		if dir := r.Dir(out, each); isWritten(dir, outdir.Report) {
			lines += fmt.Sprintf("The report of %s is in %s\n", report.Printable(each.Name()), report.Printable(dir))
		}
	}
	if isWritten(out, page.File) {
		lines += wherePage(out)
	}
	return lines
}

func isWritten(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

func wherePage(dir string) string { return fmt.Sprintln("The page is", filepath.Join(dir, page.File)) }

// noTest stands in for the *testing.T that Ginkgo fails. The report decides instead.
type noTest struct{}

func (noTest) Fail() {}
