package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress"
)

func stressCommand() *cobra.Command {
	settings := run.Settings{Out: "out"}
	var options run.StressOptions
	command := &cobra.Command{
		Use:   "stress --duration TIME",
		Short: "Make random calls under faults for a time, and leave a replay file for each finding",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// A replay file of so many stays within its limit.
			const mostQPs = 30_000
			switch {
			case options.Duration <= 0:
				return run.Usagef("give --duration, such as 10m or 8h")
			case options.QPs < 1 || options.QPs > mostQPs:
				return run.Usagef("--qps takes a number from 1 to %d", mostQPs)
			case options.Episodes < 0:
				return run.Usagef("--episodes takes a number above 0")
			case settings.Repeat > 0:
				return run.Usagef("stress has no --repeat: give it a longer --duration")
			}
			options.OnStatus = newProgress(command.Context()).status
			return withRunner(command, settings, Program{}, func(runner *run.Runner, plugins []run.Plugin) error {
				return runner.Stress(command.Context(), plugins, options)
			})
		},
	}
	flags := command.Flags()
	settings.AddSharedFlags(flags)
	flags.Lookup("repeat").Hidden = true
	flags.DurationVar(&options.Duration, "duration",
		0, "the `time` of the whole run, which its plugins and targets share")
	flags.IntVar(&options.QPs, "qps", 2000, "the `number` of QPs in a crowd, if the device holds as many")
	flags.StringSliceVar(&options.Phases, "phase", nil, "only these `phases`: "+strings.Join(stress.Phases(), ", "))
	flags.IntVar(&options.Episodes, "episodes", 0, "leave a stack after this `number` of episodes, if that is sooner")
	flags.BoolVar(&options.FailFast, "fail-fast", false, "leave a stack at its first new finding")
	addBisectFlag(command)
	return command
}
