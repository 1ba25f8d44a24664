package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/harness/internal/replay"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/run"
)

func reportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "report",
		Short: "Work on the reports of earlier runs",
		Args:  cobra.NoArgs,
		// Left to itself, cobra would answer a misspelt merge with its help and exit 0.
		RunE: func(*cobra.Command, []string) error { return run.Usagef("report needs a command: merge") },
	}
	command.AddCommand(mergeCommand())
	return command
}

func mergeCommand() *cobra.Command {
	var out string
	command := &cobra.Command{
		Use:   "merge PART...",
		Short: "Join the parts of a run that --shard split, and exit as the whole run would",
		Long: "Join the parts of a run that --shard split, and exit as the whole run would.\n" +
			"A PART is a report.json, or the folder that a part had as --out.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error { return merge(paths, out) },
	}
	command.Flags().StringVar(&out, "out", "out", "the `folder` for report.json, junit.xml and the evidence of failures")
	return command
}

func merge(paths []string, out string) error {
	var parts []report.Part
	for _, path := range paths {
		loaded, err := report.LoadParts(path, countSteps)
		if err != nil {
			return run.Usagef("%w", err)
		}
		parts = append(parts, loaded...)
	}
	whole, err := report.Merge(parts)
	if err != nil {
		return run.Usagef("%w", err)
	}
	if out != "" {
		if err := writeMerged(whole, out, parts); err != nil {
			return run.Usagef("--out: %w", err)
		}
	}
	fmt.Print(whole.Summary())
	sayWhere(whole, out)
	return exitStatus(whole.ExitStatus())
}

func countSteps(recording []byte) (int, error) {
	file, err := replay.Decode(recording)
	return len(file.GetSteps()), err
}

func writeMerged(whole report.Run, out string, parts []report.Part) error {
	for _, each := range whole {
		// A folder that is not there yet is the same as none.
		target, _ := os.Stat(whole.Dir(out, each))
		for _, part := range parts {
			if source, _ := os.Stat(filepath.Dir(part.Path)); os.SameFile(source, target) {
				return fmt.Errorf("the merged report would replace %s; choose another folder", part.Path)
			}
		}
	}
	for _, each := range whole {
		if err := each.Write(whole.Dir(out, each)); err != nil {
			return err
		}
	}
	return nil
}
