package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

func replayCommand() *cobra.Command {
	var settings run.Settings
	var options run.ReplayOptions
	var out, of string
	command := &cobra.Command{
		Use:   "replay FILE",
		Short: "Rerun a finding of stress or sweep, give its hit rate, shrink it, or write it in C",
		Long: "Rerun a finding of stress or sweep where it was made, unless flags say otherwise.\n\n" +
			"Exit status: 0 it did not show, 1 it did, 2 bad usage or input, 3 the lab broke, or the steps could not " +
			"all be played.",
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			path, err := outdir.Find(arguments[0], of)
			if err != nil {
				return run.Usagef("--of: %w", err)
			}
			file, err := replayfile.Load(path)
			switch {
			case err != nil:
				return run.Usagef("%w", err)
			case settings.Repeat < 1 || options.ShrinkTime <= 0:
				return run.Usagef("--repeat and --shrink-time must be above 0")
			}
			if err := settings.Like(file.GetStack()); err != nil {
				return err
			}
			folder := outdir.New(cmp.Or(out, filepath.Dir(path)), os.Stdout)
			defer folder.Release()
			stem := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(path), ".json"), ".min")
			if err := folder.ClaimBeside(path, stem, options.Shrink, options.EmitC); err != nil {
				return run.OutError(err)
			}
			options.Stem = filepath.Join(folder.Path, stem)
			return withRunner(command, settings, Program{}, func(runner *run.Runner, plugins []run.Plugin) error {
				status, err := runner.Replay(command.Context(), plugins, file, options)
				if err != nil {
					return err
				}
				return exitStatus(status)
			})
		},
	}
	flags := command.Flags()
	settings.Where.AddFlags(flags)
	settings.AddMachineFlags(flags)
	flags.Lookup("plugin").Usage = "the plugin, by `name` or by the path of its binary (default: the file's)"
	flags.Lookup("target").Usage = "`where` it runs: model, vm, host or ssh://[USER@]HOST[:PORT] (default: the " +
		"file's, unless that is a real machine)"
	flags.Lookup(
		"kernel").Usage = "the guest's `kernel`, as for run; with it, no module or library is the file's (default: " +
		"the file's)"
	flags.StringVar(&settings.Defect, "defect", "",
		"plant the defect of this `name` in the model, or none (default: the file's)")
	flags.IntVar(&settings.Repeat, "repeat", 10, "how many `times` to play it for the hit rate")
	flags.BoolVar(&options.Shrink, "shrink", false, "cut it to the fewest steps, and write those to FILE.min.json")
	flags.DurationVar(&options.ShrinkTime, "shrink-time", 30*time.Minute, "the longest `time` to shrink for")
	flags.BoolVar(&options.EmitC, "emit-c", false,
		"write a C program, and the kernel's version, config and trace, to the folder FILE-repro")
	flags.StringVar(&out, "out", "", "the `folder` for what is written (default: that of FILE)")
	flags.StringVar(&of, "of", "",
		"take the FILE that the run of this `name` wrote, also if a later command has moved it aside")
	addBisectFlag(command)
	return command
}
