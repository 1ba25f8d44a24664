// Package cli holds rdmacheck's commands. A program with more suites or faults
// calls [Main] with them, and a Ginkgo bootstrap calls [ForGinkgo].
package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Program is what a binary can run.
type Program struct {
	Suites []harness.Suite
	// Faults each get a pass by default, after the clean one.
	Faults []harness.Fault
}

// exitStatus ends a command that has said all there is to say.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprint("exit status ", int(e)) }

// Main runs the command in os.Args, and returns the exit status.
func Main(program Program) int {
	ctx, stop := interruptible()
	defer stop()
	started := false
	root := &cobra.Command{
		Use:   "rdmacheck",
		Short: "Check a Linux RDMA driver's conformance, under memory pressure and QP churn",
		Long: "rdmacheck checks a Linux RDMA driver's conformance, under memory pressure and QP churn.\n\n" +
			"Exit status: 0 conforms, 1 a failure or a new finding, 2 bad usage or input, 3 the lab broke or nothing " +
			"ran.",
		SilenceErrors:    true,
		SilenceUsage:     true,
		Version:          describeBuild(),
		PersistentPreRun: func(*cobra.Command, []string) { started = true },
	}
	root.AddCommand(runCommand(program), sweepCommand(), stressCommand(), replayCommand(), measureCommand(),
		execCommand(), reportCommand(), listCommand(program), pluginCommand(), doctorCommand())
	addCompletion(root, program)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		err = run.Usagef("%w\n\n%s", err, strings.TrimSpace(command.UsageString()))
	}
	// Where the flag was not parsed, it may be what follows a mistake.
	if bisect, _ := command.Flags().GetBool("bisect"); bisect || (!started && slices.Contains(os.Args, "--bisect")) {
		return forBisect(finish(err), ctx.Err() != nil)
	}
	return finish(err)
}

// finish prints an error, and returns the exit status that it calls for.
func finish(err error) int {
	if err == nil {
		return report.ExitConforms
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(os.Stderr, "rdmacheck:", report.Printable(err.Error()))
	if errors.As(err, new(run.UsageError)) {
		return report.ExitUsage
	}
	return report.ExitLabBroken
}
