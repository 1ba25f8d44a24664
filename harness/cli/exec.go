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
	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const aboutGuests = "It sees this machine's files; what it writes outside --writable stays in the guest's memory.\n\n" +
	"The exit status is the program's, unless that is 0: " +
	"then it is 1 if the kernel or the device reported a bug,\nand 3 if a monitor could not look. " +
	"It is 124 after --timeout."

func execCommand(program Program) *cobra.Command {
	options := program.options()
	command, s := guestCommand(&cobra.Command{
		Use:   "exec [flags] -- COMMAND...",
		Short: "Run a program of this machine in the guest, beside the device",
		Long: "Run a program of this machine in the guest, beside the device, as root and in the current folder.\n" +
			aboutGuests +
			"\n\nWith --fault it is judged as a spec is: with every monitor, the known list and a report.",
		Args: cobra.MinimumNArgs(1),
	}, false)
	flags, plain := command.Flags(), command.RunE
	judging := pflag.NewFlagSet("", pflag.ContinueOnError)
	s.AddJudgeFlags(judging)
	flags.AddFlagSet(judging)
	flags.Lookup("out").Usage = "the `folder` for the report of --fault, and for the coverage"
	flags.Lookup("timeout").Usage += " (default: none, or with --fault " + workload.DefaultTimeout.String() + ")"
	options.AddFaultFlag(flags, "no fault, and no report")
	command.RunE = func(_ *cobra.Command, argv []string) (err error) {
		if flags.Changed("fault") {
			return execUnderFaults(command, s, *options, argv)
		}
		judging.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				err = usage.Errorf("--%s goes with --fault; --fault none judges the program undisturbed", flag.Name)
			}
		})
		if err != nil {
			return err
		}
		return plain(command, argv)
	}
	return command
}

func shellCommand() *cobra.Command {
	command, _ := guestCommand(&cobra.Command{
		Use:   "shell [flags] [-- COMMAND...]",
		Short: "Open a terminal in the guest, beside the device",
		Long: "Run $SHELL, or a command, on a terminal in the guest, as root and in the current folder. " +
			escapeHelp + "\n" + aboutGuests,
	}, true)
	return command
}

// guestCommand boots a guest for one program.
func guestCommand(command *cobra.Command, wantsTerminal bool) (*cobra.Command, *settings.Settings) {
	s := &settings.Settings{Where: settings.Where{DefaultTargets: []string{settings.VM}}}
	flags := command.Flags()
	flags.SetInterspersed(false)
	s.Where.AddFlags(flags)
	s.AddGDBFlag(flags)
	s.AddWritableFlag(flags)
	s.AddCoverFlags(flags)
	flags.StringVar(&s.Out, "out", "out", "the `folder` for the coverage")
	s.AddTimeoutFlag(flags, "end the program after this `time`, such as 30s, and print its stacks; "+
		"the boot does not count")
	command.PreRunE = func(*cobra.Command, []string) error {
		if timeout := s.Programs.Timeout; timeout != nil && *timeout > 0 && s.GuestOptions.GDB {
			return usage.Errorf("--timeout does not go with --gdb: it would end a guest that sits at a breakpoint")
		}
		return nil
	}
	command.RunE = func(_ *cobra.Command, argv []string) error {
		program := guestProgram{argv: argv, onTerminal: wantsTerminal && hasTerminal(),
			timeout: *cmp.Or(s.Programs.Timeout, new(time.Duration))}
		if s.Programs.Timeout = nil; !s.WantsCoverage() {
			if s.Out = ""; flags.Changed("out") {
				return usage.Errorf("--out goes with --cover; --writable lets the program keep files of its own")
			}
		}
		j := &job.Job{
			Set: subjects.Set{Settings: s, Context: command.Context(), Progress: os.Stderr,
				Parts: target.Parts{HostRoot: true, NoPlugin: true, Clients: true}},
			Version: buildVersion(), Name: command.Name(),
			// The standard output is the program's.
			OnReport: func(r report.Run) { fmt.Fprint(os.Stderr, "\n", summarize(r, s.Out)) },
		}
		defer j.Close()
		return withCoverage(j, bootAndRun(j, program))
	}
	return command, s
}

// execUnderFaults runs the program as the one case of a workload.
func execUnderFaults(command *cobra.Command, s *settings.Settings, options run.Options, argv []string) error {
	var status exitStatus
	options.Console = &run.Console{
		Attempt: workload.Attempt{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr},
		Ended: func(outcome workload.Outcome) {
			switch outcome.Exit.GetReached() {
			case agentpb.Exit_NONE:
				status = cmp.Or(status, statusOf(outcome.Exit))
			case agentpb.Exit_TIME:
				status = cmp.Or(status, exitCutShort)
			default: // The report has it as an error.
			}
		},
	}
	s.Programs.Workloads = []*workload.Workload{workload.OfCommand(argv)}
	err := runJobWith(command, s, os.Stderr, func(j *job.Job) error {
		if err := chooseOnePlugin(j); err != nil {
			return err
		}
		return run.Run(j, options)
	})
	if errors.As(err, new(exitStatus)) && status != 0 {
		return status
	}
	return err
}

// chooseOnePlugin takes the device of a software driver, unless a plugin or a variant is named.
func chooseOnePlugin(j *job.Job) error {
	fit, err := j.WithVariants(j.Binaries)
	if err != nil {
		return err
	}
	isNamed := len(j.Plugins) > 0 || len(j.GuestOptions.DeviceVariants) > 0
	usable := lists.Keep(fit, func(p subjects.Plugin) bool {
		return p.RunsOn(settings.VM) && (isNamed || !p.Manifest.GetEmulates())
	})
	switch {
	case len(usable) == 0 && !j.Binaries[0].RunsOn(settings.VM):
		return j.Binaries[0].NoDevice(settings.VM)
	case len(usable) != 1, len(j.Plugins) > 1:
		return usage.Errorf("%s boots one guest, and needs --plugin with one plugin", j.Name)
	}
	j.Binaries = usable
	return nil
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
	if err := chooseOnePlugin(j); err != nil {
		return nil, err
	}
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
	subject.Credit(cover.Test{Name: "the program"})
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
