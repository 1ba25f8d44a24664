package cli

import "github.com/spf13/cobra"

func pluginCommand() *cobra.Command {
	return &cobra.Command{Use: "plugin", Short: "Start a plugin for another driver, or check one against the contract"}
}
