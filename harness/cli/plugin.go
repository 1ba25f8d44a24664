package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/plugincheck"
	"github.com/rdmacheck/rdmacheck/internal/engine/pluginnew"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/specs/srqpool"
)

func pluginCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "plugin",
		Short: "Start a plugin for another driver, or check one against the contract",
		// Without these, cobra would answer a mistyped command with the help and status 0.
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	var dir string
	write := &cobra.Command{
		Use:   "new NAME",
		Short: "Write the Go module of a plugin for the driver NAME",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, arguments []string) error { return writePlugin(arguments[0], dir) },
	}
	write.Flags().StringVar(&dir, "dir", "",
		"the module's `folder`, which must be new or empty (default: "+pluginPrefix+"NAME)")
	command.AddCommand(write, &cobra.Command{
		Use:   "check PATH",
		Short: "Test a plugin against the contract, and explain each breach",
		Long: "Test a plugin against the contract, and explain each breach. " +
			"It needs no guest, and opens no real device.\n" +
			"PATH is the plugin's binary, or the name of an installed plugin.\n\n" +
			"Exit status: 0 it keeps the contract, 1 a breach, 2 it is no plugin for this rdmacheck.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			return checkPlugin(command.Context(), arguments[0])
		},
	})
	return command
}

func writePlugin(name, dir string) error {
	if err := launch.CheckPluginName(name); err != nil {
		return usage.Wrap("", err)
	}
	plugin := pluginnew.Plugin{Name: name, Binary: pluginPrefix + name}
	dir = filepath.Clean(cmp.Or(dir, plugin.Binary))
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := pluginnew.FindSource(filepath.Dir(self))
	if err != nil {
		return err
	}
	if err := plugin.Write(dir, source); err != nil {
		return err
	}
	// The commands below run in another folder.
	if filepath.Base(os.Args[0]) == os.Args[0] {
		self = os.Args[0]
	}
	fmt.Printf("Wrote %s, which builds against %s. Describe your driver in main.go, and then:\n\n", dir, source)
	fmt.Printf("  cd %s\n  go build\n  %s plugin check ./%s\n  %[2]s run --plugin ./%[3]s\n", shellquote.Join(dir),
		shellquote.Join(self), plugin.Binary)
	return nil
}

// checkPlugin takes a bare word for a file of this folder, unless an installed plugin has that name.
func checkPlugin(ctx context.Context, argument string) error {
	path, err := filepath.Abs(cmp.Or(installed(pluginPrefix)[argument], argument))
	if err == nil {
		path, err = exec.LookPath(path)
	}
	if err != nil {
		return usage.Errorf("%s is no plugin's binary: %w", argument, cmp.Or(errors.Unwrap(err), err))
	}
	// The pool's specs are part of the contract, so it does not matter whether the program has that suite.
	breaches, err := plugincheck.Check(ctx, path, srqpool.Suite(), os.Stdout)
	switch {
	case ctx.Err() != nil:
		return errors.New("the check was interrupted")
	case err != nil:
		return usage.Wrap("", err)
	case breaches > 0:
		fmt.Printf("\n%s breaks the contract in %d of these checks.\n", path, breaches)
		return exitStatus(report.ExitFailed)
	}
	fmt.Printf("\n%s keeps the contract.\n", path)
	return nil
}
