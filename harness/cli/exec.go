package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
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
	s := &settings.Settings{Where: settings.Where{DefaultTargets: []string{settings.VM}}}
	var timeout time.Duration
	flags := command.Flags()
	flags.SetInterspersed(false)
	s.Where.AddFlags(flags)
	s.AddGDBFlag(flags)
	s.AddWritableFlag(flags)
	s.AddCoverFlags(flags)
	out := flags.String("out", "out", "the `folder` for the coverage")
	flags.DurationVar(&timeout, "timeout", 0,
		"end the program after this `time`, such as 30s, and print its stacks; the boot does not count")
	command.RunE = func(_ *cobra.Command, argv []string) error {
		switch {
		case timeout < 0:
			return usage.Errorf("--timeout takes a time such as 30s, or 0 for none")
		case timeout > 0 && s.GuestOptions.GDB:
			return usage.Errorf("--timeout does not go with --gdb: it would end a guest that sits at a breakpoint")
		case s.WantsCoverage():
			s.Out = *out
		case flags.Changed("out"):
			return usage.Errorf("--out goes with --cover; --writable lets the program keep files of its own")
		}
		j := &job.Job{
			Set:     subjects.Set{Settings: s, Context: command.Context(), Progress: os.Stderr, HostRoot: true},
			Version: buildVersion(), Name: command.Name(),
			// The standard output is the program's.
			OnReport: func(r report.Run) { fmt.Fprint(os.Stderr, "\n", summarize(r, s.Out)) },
		}
		defer j.Close()
		program := guestProgram{argv: argv, onTerminal: wantsTerminal && hasTerminal(), timeout: timeout}
		return withCoverage(j, bootAndRun(j, program))
	}
	return command
}

// prepareGuest gives the job its one subject.
func prepareGuest(j *job.Job) (*subjects.Subject, error) {
	if err := cmp.Or(j.TakeOut(os.Stderr), j.Check(0)); err != nil {
		return nil, err
	}
	if !slices.Equal(j.Targets, []string{settings.VM}) {
		return nil, usage.Errorf("%s needs --target vm: the model runs no programs, and a real machine has a shell",
			j.Name)
	}
	if err := findPrograms(&j.Set); err != nil {
		return nil, err
	}
	// Unless a plugin is named, the device is that of a software driver.
	usable := lists.Keep(j.Binaries, func(p subjects.Plugin) bool {
		return p.RunsOn(settings.VM) && (len(j.Plugins) > 0 || !p.Manifest.GetEmulates())
	})
	switch {
	case len(usable) == 0 && !j.Binaries[0].RunsOn(settings.VM):
		return nil, j.Binaries[0].NoDevice(settings.VM)
	case len(usable) != 1, len(j.Plugins) > 1:
		return nil, usage.Errorf("%s boots one guest, and needs --plugin with one plugin", j.Name)
	}
	j.Binaries = usable
	if err := j.Start(); err != nil {
		return nil, err
	}
	return j.Subjects[0], j.Subjects[0].Unprepared()
}

func bootAndRun(j *job.Job, program guestProgram) error {
	subject, err := prepareGuest(j)
	if err != nil {
		return err
	}
	l, findings, err := lab.Boot(j.Context, subject.VM)
	subject.Lab = l
	switch {
	case j.Context.Err() != nil:
		return context.Cause(j.Context)
	case errors.As(err, new(lab.DriverError)):
		return exitStatus(tell(judge.Observation{Findings: findings}).ExitStatus())
	case err != nil:
		return err
	}
	subject.NoteStack()
	err = program.run(j.Context, l, subject.VM)
	subject.Cover().Credit(cover.Test{Name: "the program"})
	return err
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
