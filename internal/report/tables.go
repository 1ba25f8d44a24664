package report

import (
	"slices"
	"strconv"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A Table has its header row first.
type Table [][]string

// Numeric reports whether a column has only figures, and so is set to the right.
func (t Table) Numeric(column int) bool {
	return !slices.ContainsFunc(t[1:], func(row []string) bool {
		_, err := strconv.ParseFloat(row[column], 64)
		return err != nil && row[column] != "-"
	})
}

// table joins a table of each report, with the stack before each row. It is nil if none has a row.
func (run Run) table(tableOf func(*Report) Table) (joined Table) {
	for _, r := range run {
		own := tableOf(r)
		for _, row := range own[1:] {
			if joined == nil {
				joined = Table{append([]string{"plugin", "target", "evidence"}, own[0]...)}
			}
			joined = append(joined, append([]string{r.Plugin, r.Target, r.Evidence}, row...))
		}
	}
	return joined
}

// suiteTable counts the verdicts of each suite, with the reference's apart. A lone stack has room for its faults too.
func (run Run) suiteTable() Table {
	return run.table(func(r *Report) Table { return r.suiteTable(len(run) == 1) })
}

func (r *Report) suiteTable(byFault bool) Table {
	type group struct{ suite, fault string }
	var suites, faults []string
	counts := map[group]map[Verdict]int{}
	for _, result := range r.Results {
		g := group{suite: result.Suite}
		if result.DecidedBy == ByReference {
			g.suite += " (" + ByReference + ")"
		}
		if byFault {
			g.fault = result.Fault
		}
		if counts[g] == nil {
			counts[g] = map[Verdict]int{}
			suites, faults = lists.Union(suites, g.suite), lists.Union(faults, g.fault)
		}
		counts[g][result.Verdict]++
	}
	row := func(g group, cell func(Verdict) string) []string {
		cells := []string{g.suite}
		if byFault {
			cells = append(cells, g.fault)
		}
		return append(cells, lists.Map(Verdicts, cell)...)
	}
	table := Table{row(group{"suite", "fault"}, func(v Verdict) string { return string(v) })}
	for _, suite := range suites {
		for _, fault := range faults {
			if g := (group{suite, fault}); counts[g] != nil {
				table = append(table, row(g, func(v Verdict) string { return strconv.Itoa(counts[g][v]) }))
			}
		}
	}
	return table
}
