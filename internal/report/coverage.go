package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
)

// Coverage is which lines of the driver have run.
type Coverage struct {
	Modules []coverage.Figures `json:"modules"`
	// Patch is that of the whole run, since each of its plugins may reach another part.
	Patch *coverage.Patch `json:"patch,omitempty"`
	// Files are in coverage.json.
	Files coverage.Files `json:"-"`
}

// NewCoverage gives that of some files. The patch may be nil.
func NewCoverage(files coverage.Files, patch *coverage.Patch) *Coverage {
	return &Coverage{Modules: files.Modules(), Patch: patch, Files: files}
}

// Add returns the sum, and changes neither. Either may be nil.
func (c *Coverage) Add(more *Coverage) *Coverage {
	if c == nil || more == nil {
		return cmp.Or(c, more)
	}
	return NewCoverage(c.Files.Add(more.Files), c.Patch.Add(more.Patch))
}

// Coverage is that of all the reports, or nil.
func (run Run) Coverage() (sum *Coverage) {
	for _, r := range run {
		sum = sum.Add(r.Coverage)
	}
	return sum
}

func (r *Report) patch() *coverage.Patch {
	if r.Coverage == nil {
		return nil
	}
	return r.Coverage.Patch
}

func (run Run) patch() (sum *coverage.Patch) {
	for _, r := range run {
		sum = sum.Add(r.patch())
	}
	return sum
}

// SharePatch gives each report that has a patch what they have all reached of it.
func (run Run) SharePatch() {
	patched := lists.Keep(run, func(r *Report) bool { return r.patch() != nil })
	if len(patched) < 2 {
		return
	}
	for _, r := range patched {
		for i, change := range r.patch().Changes {
			r.patch().Changes[i].By = lists.Map(change.By, func(test string) string { return r.Plugin + " " + test })
		}
	}
	sum := run.patch()
	for _, r := range patched {
		r.Coverage.Patch = sum
	}
}

// missesPatch reports whether lines were to be reached, and were not. One part of a run cannot tell.
func (r *Report) missesPatch() bool {
	return r.Shard == nil && r.patch() != nil && r.patch().Required && len(r.patch().Missed()) > 0
}

// onlyCovers reports whether the report is of a command that gives its verdict in another way.
func (r *Report) onlyCovers() bool {
	return slices.Contains([]string{"exec", "shell", "replay"}, r.Command)
}

const patchMissed = "Changed lines were not reached"

// patchLimit is empty unless a patch has code that no test has reached.
func (run Run) patchLimit() string {
	patch := run.patch()
	if patch == nil || len(patch.Missed()) == 0 {
		return ""
	}
	return fmt.Sprintf("No test has reached %d of the changed lines.", len(patch.Missed()))
}

// PatchHeading sums the patch up. It is empty if there is none.
func (c *Coverage) PatchHeading() string {
	if c.Patch == nil {
		return ""
	}
	counts := map[coverage.State]int{}
	for _, change := range c.Patch.Changes {
		counts[change.State]++
	}
	parts := []string{english.Plural(len(c.Patch.Changes), "line", "") + " of C changed since " + c.Patch.Since}
	for _, state := range []coverage.State{coverage.Reached, coverage.Unreached, coverage.Uncounted} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprint(counts[state], " ", state))
		}
	}
	if n := counts[coverage.NoCode]; n > 0 {
		parts = append(parts, fmt.Sprint(n, " with no code to run"))
	}
	return strings.Join(parts, ", ")
}

// PatchTable has each line that was missed, and then each stretch that the same tests have reached. It may be nil.
func (c *Coverage) PatchTable() Table {
	if c.Patch == nil {
		return nil
	}
	table := Table{{"state", "line", "its code, or what has reached it"}}
	for _, change := range c.Patch.Missed() {
		table = append(table, []string{string(change.State), fmt.Sprint(change.Path, ":", change.Line), change.Code()})
	}
	var first coverage.Change
	for _, change := range c.Patch.Changes {
		switch {
		case change.State == coverage.NoCode:
		case change.State != coverage.Reached:
			first = coverage.Change{}
		case change.Path == first.Path && slices.Equal(change.By, first.By):
			table[len(table)-1][1] += fmt.Sprint(",", change.Line)
		default:
			first = change
			table = append(table, []string{string(change.State), fmt.Sprint(change.Path, ":", change.Line),
				testsOf(change)})
		}
	}
	if len(table) == 1 {
		return nil
	}
	return table
}

func testsOf(change coverage.Change) string {
	const named = 3
	text := strings.Join(change.By[:min(named, len(change.By))], "; ")
	switch rest := len(change.By) - named; {
	case change.More:
		text += fmt.Sprintf("; and over %d more", rest)
	case rest > 0:
		text += fmt.Sprintf("; and %d more", rest)
	}
	return text
}

func figuresTable(what string, figures []coverage.Figures) Table {
	table := Table{{what, "lines", "reached %", "error-path lines", "reached %", "functions", "reached %"}}
	for _, f := range figures {
		row := []string{f.Name}
		for _, share := range []coverage.Share{f.Lines, f.ErrorPaths, f.Functions} {
			row = append(row, fmt.Sprint(share.All), share.Percent())
		}
		table = append(table, row)
	}
	return table
}

// ModuleTable has a row for each.
func (c *Coverage) ModuleTable() Table { return figuresTable("module", c.Modules) }

// FileTable has one row for all files of a module in which nothing has run. It is nil if there is none.
func (c *Coverage) FileTable() Table {
	var rows []coverage.Figures
	for _, module := range c.Modules {
		var idle coverage.Figures
		idleFiles := 0
		for _, file := range lists.Keep(c.Files, func(f coverage.File) bool { return f.Module == module.Name }) {
			own := coverage.Figures{Name: file.Path}
			if own.Include(file); own.Lines.Reached > 0 {
				rows = append(rows, own)
			} else {
				idle.Include(file)
				idleFiles++
			}
		}
		if idleFiles > 0 {
			idle.Name = fmt.Sprintf("%s of %s in which nothing ran", english.Plural(idleFiles, "file", ""), module.Name)
			rows = append(rows, idle)
		}
	}
	if rows == nil {
		return nil
	}
	return figuresTable("file", rows)
}

// text is for a terminal, on which the last lines stay in view.
func (c *Coverage) text() (text string) {
	if c == nil {
		return ""
	}
	for _, table := range []Table{c.FileTable(), c.ModuleTable()} {
		if table != nil {
			text += table.String() + "\n\n"
		}
	}
	if c.Patch == nil {
		return text
	}
	text += c.PatchHeading() + "\n"
	if table := c.PatchTable(); table != nil {
		text += table.String() + "\n"
	}
	return text + "\n"
}
