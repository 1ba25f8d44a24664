package page

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/rdmacheck/rdmacheck/harness/internal/report"
)

// The names of the page, and of the summary beside it.
const (
	File        = "report.html"
	SummaryFile = "summary.md"
)

// Save fills a run's --out: all the files of each report that has changed and, if each has a folder of its own,
// one page for the whole run above them.
func Save(out string, run report.Run, changed ...*report.Report) (err error) {
	for _, r := range changed {
		dir := run.Dir(out, r)
		err = errors.Join(err, r.Write(dir), Write(dir, report.Run{r}))
	}
	if len(run) == 1 {
		return err
	}
	return errors.Join(err, Write(out, run), report.RemoveEarlier(out, nil))
}

// Write puts one page and one summary of the reports in dir. Each is replaced whole or not at all.
func Write(dir string, run report.Run) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	html, err := render(dir, run)
	if err != nil {
		return err
	}
	return errors.Join(
		renameio.WriteFile(filepath.Join(dir, File), html, 0o644),
		renameio.WriteFile(filepath.Join(dir, SummaryFile), run.Markdown(), 0o644),
	)
}
