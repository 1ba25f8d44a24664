package cli

import "github.com/spf13/cobra"

func pluginCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "plugin",
		Short: "Start a plugin for another driver, or check one against the contract",
		// Without these, cobra would answer a mistyped command with the help and status 0.
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(pluginNewCommand(), pluginCheckCommand())
	return command
}
