// Package cli holds rdmacheck's commands. A program with more suites or faults
// calls [Main] with them, and a Ginkgo bootstrap calls [ForGinkgo].
package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Program is what a binary can run.
type Program struct {
	Suites []harness.Suite
	// Faults each get a pass by default, after the clean one.
	Faults []harness.Fault
}

func (p Program) options() *run.Options { return &run.Options{Suites: p.Suites, Faults: p.Faults} }

// exitStatus ends a command that has said all there is to say.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprint("exit status ", int(e)) }

// Main runs the command in os.Args, and returns the exit status.
func Main(program Program) int {
	ctx, stop := interruptible()
	defer stop()
	started := false
	root := &cobra.Command{
		Use: "rdmacheck",
		Long: "rdmacheck checks a Linux RDMA driver's conformance, under memory pressure and QP churn.\n\n" +
			"Exit status: 0 conforms, 1 a failure or a new finding, 2 bad usage or input, " +
			"3 the lab broke or nothing ran.",
		SilenceErrors: true,
		SilenceUsage:  true,
		Version: fmt.Sprintf("%s (%s, %s/%s)", buildVersion(), runtime.Version(), runtime.GOOS,
			runtime.GOARCH),
		PersistentPreRun: func(*cobra.Command, []string) { started = true },
	}
	root.AddCommand(runCommand(program), sweepCommand(), stressCommand(), replayCommand(), measureCommand(),
		execCommand(program), shellCommand(), deviceCommand(), reportCommand(), listCommand(program), pluginCommand(),
		doctorCommand())
	addCompletion(ctx, root, program)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		err = usage.Errorf("%w\n\n%s", err, strings.TrimSpace(command.UsageString()))
	}
	status := finish(withCorrection(err, command, os.Args))
	// Where the flag was not parsed, it may be what follows a mistake.
	if bisect, _ := command.Flags().GetBool("bisect"); bisect || (!started && slices.Contains(os.Args, "--bisect")) {
		return forBisect(status, ctx.Err() != nil)
	}
	return status
}

// finish prints an error, and returns the exit status that it calls for.
func finish(err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "rdmacheck:", report.Printable(err.Error()))
	if usage.Is(err) {
		return report.ExitUsage
	}
	return report.ExitLabBroken
}

func addBisectFlag(command *cobra.Command) {
	command.Flags().Bool("bisect", false, "for git bisect run: exit 125 in place of 3, and 128 in place of 2")
}

// forBisect gives what `git bisect run` takes. It also gives up after Ctrl-C, which says nothing of the commit.
func forBisect(status int, interrupted bool) int {
	const skipCommit, giveUp = 125, 128
	switch {
	case status == report.ExitUsage, interrupted:
		return giveUp
	case status == report.ExitLabBroken:
		return skipCommit
	}
	return status
}

// version is set by the linker, in a build by make.
var version string

func buildVersion() string {
	build, _ := debug.ReadBuildInfo()
	return cmp.Or(version, cmp.Or(build, &debug.BuildInfo{}).Main.Version, "unknown")
}
