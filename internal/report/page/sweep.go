package page

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A sweep is the coverage of one report.
type sweep struct {
	*report.Report
	All   report.Family
	Kinds string
	// NotRun counts the variants that the stack lacks.
	NotRun   int
	Families []family
}

type family struct {
	report.Family
	// The bar's segments end at these percentages of the widest bar.
	RefusedEnd, AbsorbedEnd, PointsEnd, MissedEnd float64
}

func newSweep(r *report.Report) sweep {
	families, all := r.Families()
	s := sweep{Report: r, All: all, NotRun: r.Count(report.Unsupported) + r.Count(report.Skipped)}
	widest := 1
	for _, f := range families {
		widest = max(widest, f.Points+f.Missed)
	}
	end := func(points int) float64 { return float64(1000*points/widest) / 10 }
	s.Families = lists.Map(families, func(f report.Family) family {
		return family{f, end(f.Refused), end(f.Refused + f.Absorbed), end(f.Points), end(f.Points + f.Missed)}
	})
	count := func(kind string) string { return fmt.Sprint(all.Kinds[kind], " ", kind) }
	s.Kinds = strings.Join(lists.Map(slices.Sorted(maps.Keys(all.Kinds)), count), ", ")
	return s
}
