package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/engine/scaffold"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
)

func pluginNewCommand() *cobra.Command {
	var dir string
	command := &cobra.Command{
		Use:   "new NAME",
		Short: "Write the Go module of a plugin for the driver NAME",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, arguments []string) error {
			plugin := scaffold.Plugin{Name: arguments[0], Binary: pluginPrefix + arguments[0]}
			return writePlugin(plugin, filepath.Clean(cmp.Or(dir, plugin.Binary)))
		},
	}
	command.Flags().StringVar(&dir, "dir", "",
		"the module's `folder`, which must be new or empty (default: "+pluginPrefix+"NAME)")
	return command
}

func writePlugin(plugin scaffold.Plugin, dir string) error {
	if err := launch.CheckPluginName(plugin.Name); err != nil {
		return run.Usagef("%w", err)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := scaffold.FindSource(filepath.Dir(self))
	if err != nil {
		return err
	}
	if err := plugin.Write(dir, source); err != nil {
		return run.Usagef("%w", err)
	}
	// The commands below run in another folder.
	us := os.Args[0]
	if filepath.Base(us) != us {
		us = self
	}
	fmt.Printf("Wrote %s, which builds against %s. Describe your driver in main.go, and then:\n\n", dir, source.Dir)
	fmt.Printf("  cd %s\n  go build\n  %s plugin check ./%s\n  %[2]s run --plugin ./%[3]s\n", shellquote.Join(dir),
		shellquote.Join(us), plugin.Binary)
	return nil
}
