package cli

import (
	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
)

func sweepCommand() *cobra.Command {
	settings := run.Settings{Out: "out", Where: run.Where{DefaultKernel: image.Debug}}
	var names []string
	command := &cobra.Command{
		Use:   "sweep",
		Short: "Fail each allocation, user copy and device command of each verb in turn",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			verbs, err := run.ChooseVerbs(names)
			if err != nil {
				return err
			}
			return withRunner(command, settings, Program{}, func(runner *run.Runner, plugins []run.Plugin) error {
				return runner.Sweep(command.Context(), plugins, verbs)
			})
		},
	}
	settings.AddSharedFlags(command.Flags())
	command.Flags().StringSliceVar(&names, "verb", nil,
		"sweep only these `verbs`, such as create-srq or modify-qp/rc/rtr")
	addBisectFlag(command)
	return command
}
