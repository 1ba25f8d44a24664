package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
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

// suiteTable counts the verdicts of each suite, with those of the reference apart. A lone stack has room for its faults
// too.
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
			counts[g], suites, faults = map[Verdict]int{}, union(suites, []string{g.suite}),
				union(faults, []string{g.fault})
		}
		counts[g][result.Verdict]++
	}
	row := func(g group, cell func(Verdict) string) []string {
		cells := []string{g.suite}
		if byFault {
			cells = append(cells, g.fault)
		}
		for _, verdict := range Verdicts {
			cells = append(cells, cell(verdict))
		}
		return cells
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

// A Family is the sum of the variants of one verb in a sweep.
type Family struct {
	Swept
	Variants int
}

// Families has each family of verbs, and then "all". It is empty but for a sweep.
func (r *Report) Families() (families []Family) {
	all := Family{Swept: Swept{Verb: "all", Kinds: map[string]int{}}}
	for _, swept := range r.Sweep {
		name, _, _ := strings.Cut(swept.Verb, "/")
		i := slices.IndexFunc(families, func(f Family) bool { return f.Verb == name })
		if i < 0 {
			i, families = len(families), append(families, Family{Swept: Swept{Verb: name, Kinds: map[string]int{}}})
		}
		families[i].add(swept)
		all.add(swept)
	}
	if len(families) == 0 {
		return nil
	}
	return append(families, all)
}

func (f *Family) add(s Swept) {
	f.Variants++
	f.Points, f.Refused, f.Absorbed = f.Points+s.Points, f.Refused+s.Refused, f.Absorbed+s.Absorbed
	f.FirstUse, f.Missed, f.Misuses, f.Seconds = f.FirstUse+s.FirstUse, f.Missed+s.Missed, f.Misuses+
		s.Misuses, f.Seconds+s.Seconds
	for kind, points := range s.Kinds {
		f.Kinds[kind] += points
	}
}

// SweepTable has a row for each of [Report.Families].
func (r *Report) SweepTable() Table {
	table := Table{{"verb", "variants", "points", "refused", "absorbed", "first use", "missed",
		"bad arguments", "seconds"}}
	for _, f := range r.Families() {
		row := []string{f.Verb}
		for _, count := range []int{f.Variants, f.Points, f.Refused, f.Absorbed, f.FirstUse, f.Missed, f.Misuses} {
			row = append(row, strconv.Itoa(count))
		}
		table = append(table, append(row, fmt.Sprintf("%.1f", f.Seconds)))
	}
	return table
}

// LatencyTable has a row for each verb on each machine. Percentiles of several cannot be joined.
func LatencyTable(machines ...Stressed) Table {
	table := Table{{"verb", "calls", "per s", "p50 µs", "p90 µs", "p99 µs", "max µs"}}
	for _, machine := range machines {
		for _, l := range machine.Verbs {
			row := []string{l.Verb, fmt.Sprint(l.Calls), fmt.Sprintf("%.1f", l.PerSecond)}
			for _, micros := range []float64{l.P50, l.P90, l.P99, l.Max} {
				row = append(row, fmt.Sprintf("%.0f", micros))
			}
			table = append(table, row)
		}
	}
	return table
}

func (run Run) latencyTable() Table {
	return run.table(func(r *Report) Table { return LatencyTable(r.Stress...) })
}
