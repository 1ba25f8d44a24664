package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
	"github.com/rdmacheck/rdmacheck/internal/report/page"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

func reportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "report",
		Short: "Work on the reports of earlier runs",
		Args:  cobra.NoArgs,
		// Left to itself, cobra would answer a misspelt merge with its help and exit 0.
		RunE: func(*cobra.Command, []string) error { return usage.Errorf("report needs a command: merge or html") },
	}
	var out string
	join := &cobra.Command{
		Use:   "merge PART...",
		Short: "Join the parts of a run that --shard split, and exit as the whole run would",
		Long: "Join the parts of a run that --shard split, and exit as the whole run would.\n" +
			"A PART is a report.json, or the folder that a part had as --out.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error { return merge(paths, out) },
	}
	join.Flags().StringVar(&out, "out", "out", settings.OutUsage)
	html := &cobra.Command{
		Use:   "html REPORT...",
		Short: "Write one page, and one Markdown summary, for the reports of any runs",
		Long: "Write one report.html and one summary.md for the reports of any runs, " +
			"such as a run, a sweep and a stress.\n" +
			"A REPORT is a report.json, or the folder that a run had as --out. It exits 0 whatever their verdicts.",
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error { return writePage(paths, out) },
	}
	html.Flags().StringVar(&out, "out", "out", "the `folder` for report.html and summary.md")
	command.AddCommand(join, html)
	return command
}

func merge(paths []string, out string) error {
	outliveReaders()
	folder := outdir.New(out, os.Stdout)
	defer folder.Release()
	if err := folder.Clear(paths...); err != nil {
		return usage.Wrap("--out: ", err)
	}
	parts, err := report.LoadParts(paths, countSteps)
	if err != nil {
		return usage.Wrap("", err)
	}
	whole, err := report.Merge(parts)
	if err != nil {
		return usage.Wrap("", err)
	}
	if out != "" {
		if err := folder.Claim(whole.Dirs(out), paths...); err != nil {
			return usage.Wrap("--out: ", err)
		}
		page.Publish(folder, whole)
	}
	fmt.Print(summarize(whole, out))
	return exitStatus(whole.ExitStatus())
}

func countSteps(recording []byte) (int, error) {
	file, err := replayfile.Decode(recording)
	return len(file.GetSteps()), err
}

func writePage(paths []string, out string) error {
	reports, err := report.Load(paths...)
	if err != nil {
		return usage.Wrap("", err)
	}
	outliveReaders()
	folder := outdir.New(out, os.Stdout)
	defer folder.Release()
	if err = folder.ClaimPage(paths); err == nil {
		err = page.Write(folder, reports)
	}
	if err == nil {
		fmt.Print(wherePage(out))
	}
	return usage.Wrap("--out: ", err)
}
