package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const aboutGuests = "It sees this machine's files; what it writes outside --writable stays in the guest's memory.\n\n" +
	"The exit status is the program's, unless that is 0: " +
	"then it is 1 if the kernel or the device reported a bug,\nand 3 if a monitor could not look. " +
	"It is 124 after --timeout."

func execCommand() *cobra.Command {
	return guestCommand(&cobra.Command{
		Use:   "exec [flags] -- COMMAND...",
		Short: "Run a program of this machine in the guest, beside the device",
		Long: "Run a program of this machine in the guest, beside the device, as root and in the current folder.\n" +
			aboutGuests,
		Args: cobra.MinimumNArgs(1),
	}, false)
}

func shellCommand() *cobra.Command {
	return guestCommand(&cobra.Command{
		Use:   "shell [flags] [-- COMMAND...]",
		Short: "Open a terminal in the guest, beside the device",
		Long: "Run $SHELL, or a command, on a terminal in the guest, as root and in the current folder. " +
			escapeHelp + "\n" + aboutGuests,
	}, true)
}

// guestCommand boots a guest for one program.
func guestCommand(command *cobra.Command, wantsTerminal bool) *cobra.Command {
	where := settings.Where{DefaultTargets: []string{settings.VM}}
	var timeout time.Duration
	flags := command.Flags()
	flags.SetInterspersed(false)
	where.AddFlags(flags)
	where.AddGDBFlag(flags)
	where.AddWritableFlag(flags)
	flags.DurationVar(&timeout, "timeout", 0,
		"end the program after this `time`, such as 30s, and print its stacks; the boot does not count")
	command.RunE = func(_ *cobra.Command, argv []string) error {
		switch {
		case timeout < 0:
			return usage.Errorf("--timeout takes a time such as 30s, or 0 for none")
		case timeout > 0 && where.GuestOptions.GDB:
			return usage.Errorf("--timeout does not go with --gdb: it would end a guest that sits at a breakpoint")
		}
		return bootAndRun(command.Context(), command.Name(), where,
			guestProgram{argv: argv, onTerminal: wantsTerminal && hasTerminal(), timeout: timeout})
	}
	return command
}

func prepareGuest(ctx context.Context, name string, where settings.Where) (*target.VM, error) {
	if err := where.Check(); err != nil {
		return nil, err
	}
	if !slices.Equal(where.Targets, []string{settings.VM}) {
		return nil, usage.Errorf("%s needs --target vm: the model runs no programs, and a real machine has a shell",
			name)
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
		return nil, usage.Errorf("%s boots one guest, and needs --plugin with one plugin", name)
	}
	return set.PrepareGuest(usable[0], true)
}

func bootAndRun(ctx context.Context, name string, where settings.Where, program guestProgram) error {
	vm, err := prepareGuest(ctx, name, where)
	if err != nil {
		return err
	}
	l, findings, err := lab.Boot(ctx, vm)
	defer l.Close() //nolint:staticcheck // Boot gives a lab beside any error.
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.As(err, new(lab.DriverError)):
		return exitStatus(tell(judge.Observation{Findings: findings}).ExitStatus())
	case err != nil:
		return err
	}
	return program.run(ctx, l, vm)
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
