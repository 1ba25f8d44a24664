package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/engine/measure"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
)

func measureCommand() *cobra.Command {
	settings := run.Settings{Out: "out"}
	var options run.MeasureOptions
	features := measure.Names(measure.Features())
	command := &cobra.Command{
		Use:       "measure [" + strings.Join(features, "|") + "]...",
		Short:     "Measure what each feature saves and costs: figures and charts, and no verdicts",
		ValidArgs: features,
		RunE: func(command *cobra.Command, chosen []string) error {
			switch {
			case options.UpTo < measure.FewestObjects || options.UpTo > measure.MostObjects:
				return run.Usagef("--up-to takes a number from %d to %d", measure.FewestObjects, measure.MostObjects)
			case settings.Repeat > 0 || settings.Shard != nil:
				return run.Usagef("measure has neither --repeat nor --shard: choose features and plugins instead")
			}
			options.Features = chosen
			options.OnStatus = newProgress(command.Context()).status
			return withRunner(command, settings, Program{}, func(runner *run.Runner, plugins []run.Plugin) error {
				return runner.Measure(command.Context(), plugins, options)
			})
		},
	}
	flags := command.Flags()
	settings.AddSharedFlags(flags)
	flags.Lookup("repeat").Hidden, flags.Lookup("shard").Hidden = true, true
	flags.IntVar(&options.UpTo, "up-to", measure.MostObjects,
		"leave out the points with more than this `number` of QPs, connections or other objects")
	return command
}
