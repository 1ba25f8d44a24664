package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/measure"
	"github.com/rdmacheck/rdmacheck/internal/engine/replaycmd"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress"
	"github.com/rdmacheck/rdmacheck/internal/engine/stresscmd"
	"github.com/rdmacheck/rdmacheck/internal/engine/sweepcmd"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

func runCommand(program Program) *cobra.Command {
	options, s := program.options(), &settings.Settings{}
	command := jobCommand(&cobra.Command{
		Use:   job.RunName,
		Short: "Run the specs or a workload on drivers or their models, clean and under each fault",
		Args:  cobra.NoArgs,
	}, s, func(j *job.Job) error { return run.Run(j, *options) })
	// Parts compare the specs that these select, and not the flags.
	options.AddFlags(command.Flags())
	s.AddWorkloadFlags(command.Flags())
	s.AddKeepFlag(command.Flags())
	s.AddCoverFlags(command.Flags())
	addBisectFlag(command)
	return command
}

func sweepCommand() *cobra.Command {
	var o sweepcmd.Options
	s := &settings.Settings{Where: settings.Where{DefaultKernel: image.Debug}}
	command := &cobra.Command{
		Use:   "sweep [flags] [-- COMMAND...]",
		Short: "Fail, in turn, each allocation, user copy and device command of the verbs, a program or a probe",
		PreRunE: func(command *cobra.Command, argv []string) error {
			const mostJobs = 256
			switch {
			case len(argv) > 0 && command.ArgsLenAtDash() != 0:
				return usage.Errorf("unknown argument %q; a command to sweep comes after --", argv[0])
			case command.Flags().Changed("jobs") && (o.Jobs < 1 || o.Jobs > mostJobs):
				return usage.Errorf("--jobs takes a number from 1 to %d", mostJobs)
			case len(argv) > 0:
				s.Programs.Workloads = []*workload.Workload{workload.OfCommand(argv)}
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&o.Verbs, "verb", nil,
		"sweep only these `verbs`, such as create-srq or modify-qp/rc/rtr, or else probe or remove")
	flags.StringSliceVar(&o.Points, "point", nil,
		"in a program or a probe, fail only these `points`, each as a finding labels it or by a function on its stack")
	addBisectFlag(jobCommand(command, s, func(j *job.Job) error { return sweepcmd.Run(j, o) }))
	flags.StringVar(&o.Fault, "fault", "",
		"with the `NAME` device-reset, reset an emulated device at each command, and inject no failures")
	flags.IntVar(&o.Jobs, "jobs", 0, "the `number` of guests that work side by side (default: one for each core)")
	s.AddWorkloadFlags(flags)
	s.AddKeepFlag(flags)
	s.AddCoverFlags(flags)
	return command
}

func stressCommand() *cobra.Command {
	var s settings.Settings
	var o stresscmd.Options
	command := &cobra.Command{
		Use:   "stress --duration TIME",
		Short: "Make random calls under faults for a time, and leave a replay file for each finding",
		Args:  cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			// A replay file of so many stays within its limit.
			const mostQPs = 30_000
			switch {
			case o.Duration <= 0:
				return usage.Errorf("give --duration, such as 10m or 8h")
			case o.QPs < 1 || o.QPs > mostQPs:
				return usage.Errorf("--qps takes a number from 1 to %d", mostQPs)
			case o.Episodes < 0:
				return usage.Errorf("--episodes takes a number above 0")
			case s.Repeat > 0:
				return usage.Errorf("stress has no --repeat: give it a longer --duration")
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.DurationVar(&o.Duration, "duration", 0, "the `time` of the whole run, which its plugins and targets share")
	flags.IntVar(&o.QPs, "qps", 2000,
		"the `number` of QPs that the largest episodes keep alive, if the device holds as many")
	flags.StringSliceVar(&o.Phases, "phase", nil, "only these `phases`: "+strings.Join(stress.Phases(), ", "))
	flags.IntVar(&o.Episodes, "episodes", 0, "leave a stack after this `number` of episodes, if that is sooner")
	flags.BoolVar(&o.FailFast, "fail-fast", false, "leave a stack at its first new finding")
	addBisectFlag(jobCommand(command, &s, func(j *job.Job) error { return stresscmd.Run(j, o) }))
	s.AddKeepFlag(flags)
	s.AddCoverFlags(flags)
	flags.Lookup("repeat").Hidden = true
	return command
}

func measureCommand() *cobra.Command {
	var s settings.Settings
	var upTo int
	command := &cobra.Command{
		Use:       "measure [" + strings.Join(measure.Features(), "|") + "]...",
		Short:     "Measure what each feature saves and costs: figures and charts, and no verdicts",
		ValidArgs: measure.Features(),
		PreRunE: func(*cobra.Command, []string) error {
			switch {
			case upTo < measure.FewestObjects || upTo > measure.MostObjects:
				return usage.Errorf("--up-to takes a number from %d to %d", measure.FewestObjects, measure.MostObjects)
			case s.Repeat > 0 || s.Shard != nil:
				return usage.Errorf("measure has neither --repeat nor --shard: choose features and plugins instead")
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.IntVar(&upTo, "up-to", measure.MostObjects,
		"leave out the points with more than this `number` of QPs, connections or other objects")
	jobCommand(command, &s, func(j *job.Job) error { return measure.Run(j, flags.Args(), upTo) })
	flags.Lookup("repeat").Hidden, flags.Lookup("shard").Hidden = true, true
	return command
}

func replayCommand() *cobra.Command {
	var s settings.Settings
	var o replaycmd.Options
	var out, of string
	command := &cobra.Command{
		Use:   "replay FILE",
		Short: "Rerun a finding of stress or sweep, give its hit rate, shrink it, or write it in C",
		Long: "Rerun a finding of stress or sweep where it was made, unless flags say otherwise.\n\n" +
			"Exit status: 0 it did not show, 1 it did, 2 bad usage or input, " +
			"3 the lab broke, or the steps could not all be played.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			path, err := outdir.Find(arguments[0], of)
			if err != nil {
				return usage.Wrap("--of: ", err)
			}
			if s.Repeat < 1 || o.ShrinkTime <= 0 {
				return usage.Errorf("--repeat and --shrink-time must be above 0")
			}
			if s.GuestOptions.Keep && (o.Shrink || o.EmitC) {
				return usage.Errorf("--keep stops at the first hit, so it goes with neither --shrink nor --emit-c")
			}
			file, err := replayfile.Load(path)
			if err == nil {
				err = s.Like(file.GetStack())
			}
			if err != nil {
				return usage.Wrap("", err)
			}
			folder := outdir.New(cmp.Or(out, filepath.Dir(path)), os.Stdout)
			defer folder.Release()
			stem := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(path), ".json"), ".min")
			o.Stem = filepath.Join(folder.Path, stem)
			if err := folder.ClaimBeside(path, stem, o.Shrink, o.EmitC); err != nil {
				return usage.Wrap("--out: ", err)
			}
			if s.WantsCoverage() {
				s.Out = o.Stem + "-cover"
			}
			return runJob(command, &s, func(j *job.Job) error {
				verdict, err := replaycmd.Run(j, file, o)
				return withCoverage(j, cmp.Or(err, error(exitStatus(verdict.ExitStatus()))))
			})
		},
	}
	flags := command.Flags()
	s.Where.AddFlags(flags)
	s.AddMachineFlags(flags)
	s.AddGDBFlag(flags)
	s.AddKeepFlag(flags)
	s.AddCoverFlags(flags)
	flags.Lookup("plugin").Usage = "the plugin, by `name` or by the path of its binary (default: the file's)"
	flags.Lookup("target").Usage = settings.TargetUsage + " (default: the file's, unless that is a real machine)"
	flags.Lookup("kernel").Usage = "the guest's `kernel`, as for run; " +
		"with it, no module or library is the file's (default: the file's)"
	flags.StringVar(&s.Defect, "defect", "",
		"plant the defect of this `name` in the model, or none (default: the file's)")
	flags.IntVar(&s.Repeat, "repeat", 10, "how many `times` to play it for the hit rate")
	flags.BoolVar(&o.Shrink, "shrink", false, "cut it to the fewest steps, and write those to FILE.min.json")
	flags.DurationVar(&o.ShrinkTime, "shrink-time", 30*time.Minute, "the longest `time` to shrink for")
	flags.BoolVar(&o.EmitC, "emit-c", false,
		"write a C program, and the kernel's version, config and trace, to the folder FILE-repro")
	flags.StringVar(&out, "out", "", "the `folder` for what is written (default: that of FILE)")
	flags.StringVar(&of, "of", "",
		"take the FILE that the run of this `name` wrote, also if a later command has moved it aside")
	addBisectFlag(command)
	return command
}
