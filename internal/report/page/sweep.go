package page

import (
	"fmt"
	"maps"
	"slices"
	"strings"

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
	families := r.Families()
	s := sweep{Report: r, All: families[len(families)-1], NotRun: r.Count(report.Unsupported) + r.Count(report.Skipped)}
	families = families[:len(families)-1]
	widest := 1
	for _, f := range families {
		widest = max(widest, f.Points+f.Missed)
	}
	end := func(points int) float64 { return float64(1000*points/widest) / 10 }
	for _, f := range families {
		s.Families = append(s.Families,
			family{f, end(f.Refused), end(f.Refused + f.Absorbed), end(f.Points), end(f.Points + f.Missed)})
	}
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(s.All.Kinds)) {
		kinds = append(kinds, fmt.Sprint(s.All.Kinds[kind], " ", kind))
	}
	s.Kinds = strings.Join(kinds, ", ")
	return s
}
