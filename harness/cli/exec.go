package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func execCommand() *cobra.Command {
	where := settings.Where{DefaultTargets: []string{settings.VM}}
	command := &cobra.Command{
		Use:   "exec [flags] -- COMMAND...",
		Short: "Run a program of this machine in the guest, beside the device",
		Long: "Run a program of this machine in the guest, beside the device, as root and in the current folder.\n" +
			"It sees this machine's files; what it writes stays in the guest's memory.\n\n" +
			"The exit status is the program's, unless that is 0: " +
			"then it is 1 if the kernel or the device reported a bug,\nand 3 if a monitor could not look.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, argv []string) error { return execInGuest(command.Context(), where, argv) },
	}
	command.Flags().SetInterspersed(false)
	where.AddFlags(command.Flags())
	return command
}

func prepareForExec(ctx context.Context, where settings.Where) (*target.VM, error) {
	if err := where.Check(); err != nil {
		return nil, err
	}
	if !slices.Equal(where.Targets, []string{settings.VM}) {
		return nil, usage.Errorf("exec needs --target vm: the model runs no programs, and a real machine has a shell")
	}
	set := &subjects.Set{Settings: &settings.Settings{Where: where}, Context: ctx, Progress: os.Stderr}
	if err := findPrograms(set); err != nil {
		return nil, err
	}
	// Unless a plugin is named, the device is that of a software driver.
	usable := lists.Keep(set.Binaries, func(p subjects.Plugin) bool {
		return p.RunsOn(settings.VM) && (len(where.Plugins) > 0 || !p.Manifest.GetEmulates())
	})
	switch {
	case len(usable) == 0 && !set.Binaries[0].RunsOn(settings.VM):
		return nil, set.Binaries[0].NoDevice(settings.VM)
	case len(usable) != 1, len(where.Plugins) > 1:
		return nil, usage.Errorf("exec boots one guest, and needs --plugin with one plugin")
	}
	return set.PrepareGuest(usable[0], true)
}

func execInGuest(ctx context.Context, where settings.Where, argv []string) error {
	vm, err := prepareForExec(ctx, where)
	dir, noDir := os.Getwd()
	if err := cmp.Or(err, noDir); err != nil {
		return err
	}
	l, findings, err := lab.Boot(ctx, vm)
	defer l.Close() //nolint:staticcheck // Boot gives a lab beside any error.
	if errors.As(err, new(lab.DriverError)) {
		return exitStatus(tell(judge.Observation{Findings: findings}).ExitStatus())
	} else if err != nil {
		return err
	}
	if vm.Config.RDMACore != "" {
		argv = append(vm.RDMACore.Environment(), argv...) // The agent starts it through env.
	}
	program := &agentpb.Command{Argv: argv, Env: os.Environ(), HostDir: dir}
	process, err := l.Info().Node.Start(ctx, program, os.Stdout, os.Stderr)
	if err != nil {
		return err
	}
	go process.Feed(os.Stdin)
	<-process.Done()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	inspection := l.Inspect(lab.InKernel)
	var lost error
	exit := process.Exit()
	if exit == nil {
		lost = fmt.Errorf("the guest was lost while the program ran\n%s",
			tail.Lines(inspection.KernelLog, report.Brief))
	}
	ruling := tell(inspection.Observation(lost))
	const signalled = 128 // As a shell counts.
	switch {
	case exit.GetSignal() != 0:
		return exitStatus(signalled + exit.GetSignal())
	case exit.GetCode() != 0:
		return exitStatus(exit.GetCode())
	}
	return exitStatus(ruling.ExitStatus())
}

// tell has no known list, since a reproducer is most often of a bug that is on one.
func tell(observation judge.Observation) judge.Ruling {
	ruling := judge.Judge{}.Rule(observation)
	for _, finding := range ruling.Findings {
		fmt.Fprint(os.Stderr, report.Printable(fmt.Sprintf("rdmacheck: the %s reported a bug: %s\n%s\n", finding.Kind,
			finding.Title, finding.Detail)))
	}
	for _, gap := range observation.Gaps {
		if gap.Cause == nil {
			fmt.Fprintln(os.Stderr, report.Printable("rdmacheck: "+gap.Reason))
		}
	}
	return ruling
}
