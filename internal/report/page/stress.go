package page

import (
	"fmt"
	"html/template"
	"maps"
	"math"
	"slices"

	"github.com/go-analyze/charts/chartdraw"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const (
	laneHeight, laneGap = 12, 4
	// shades is how many the style sheet has for a phase's share of an interval.
	shades = 4
)

// A stress is the run of one machine.
type stress struct {
	*report.Report
	report.Stressed
	Title, TimeUnit      string
	Chart                template.HTML
	Latencies, Intervals report.Table
}

// A lane is a row below the rate. classOf is empty for an interval in which it shows nothing.
type lane struct {
	name    string
	classOf func(report.Interval) string
}

func newStress(r *report.Report, machine int) stress {
	s := stress{Report: r, Stressed: r.Stress[machine], Title: r.Name(),
		Latencies: report.LatencyTable(r.Stress[machine])}
	if len(r.Stress) > 1 {
		s.Title += fmt.Sprintf(", machine %d of %d", machine+1, len(r.Stress))
	}
	intervals := lists.Keep(s.Timeline, func(i report.Interval) bool { return i.Seconds > 0 })
	if len(intervals) == 0 {
		return s
	}
	last := intervals[len(intervals)-1]
	var unit float64
	s.TimeUnit, unit = timeUnit(last.Start + last.Seconds)
	rate := chartdraw.ContinuousSeries{Style: classed("series look-0")}
	s.Intervals = report.Table{{"from, s", "ops per s", "findings", "guests replaced"}}
	for _, i := range intervals {
		perSecond := float64(i.Ops) / i.Seconds
		s.Intervals = append(s.Intervals, []string{fmt.Sprintf("%.2f", i.Start), fmt.Sprintf("%.0f", perSecond),
			fmt.Sprint(i.Findings), fmt.Sprint(i.Restarts)})
		// A sliver at the end has too few ops for a rate.
		if 4*i.Seconds >= intervals[0].Seconds {
			rate.XValues = append(rate.XValues, (i.Start+i.Seconds/2)/unit)
			rate.YValues = append(rate.YValues, perSecond)
		}
	}
	x, lanes := timeAxis((last.Start+last.Seconds)/unit), lanesOf(intervals)
	const rateHeight, belowAxis, leftOfAxis = 220, 34, 84
	lanesHeight := len(lanes) * (laneHeight + laneGap)
	chart := newChart(1080, rateHeight+lanesHeight, x, linearAxis(0, slices.Max(rate.YValues)))
	chart.Background.Padding.Bottom, chart.Background.Padding.Left = lanesHeight+12, leftOfAxis
	chart.Series = append(chart.Series, rate)
	chart.Elements = []chartdraw.Renderable{func(renderer chartdraw.Renderer, plot chartdraw.Box, _ chartdraw.Style) {
		pixel := func(seconds float64) int {
			return plot.Left + int(float64(plot.Width())*seconds/unit/x.ticks[len(x.ticks)-1].Value)
		}
		for row, l := range lanes {
			top := plot.Bottom + belowAxis + row*(laneHeight+laneGap)
			box := func(from, to float64, class string) {
				chartdraw.Draw.Box(renderer, chartdraw.Box{Top: top, Bottom: top + laneHeight, Left: pixel(from),
					Right: max(pixel(from)+2, pixel(to))}, classed(class))
			}
			label := classed("axis lane-name")
			label.Font = chartdraw.GetDefaultFont()
			chartdraw.Draw.Text(renderer, l.name, plot.Left-10, top+laneHeight-2, label)
			box(0, last.Start+last.Seconds, "lane")
			for _, i := range intervals {
				if class := l.classOf(i); class != "" {
					box(i.Start, i.Start+i.Seconds, class)
				}
			}
		}
	}}
	s.Chart = svg(chart)
	return s
}

func timeUnit(length float64) (name string, seconds float64) {
	switch {
	case length > 3*3600:
		return "hours", 3600
	case length > 3*60:
		return "minutes", 60
	}
	return "seconds", 1
}

func lanesOf(intervals []report.Interval) (lanes []lane) {
	phases := map[string]float64{}
	for _, i := range intervals {
		maps.Copy(phases, i.Phases)
	}
	for _, phase := range slices.Sorted(maps.Keys(phases)) {
		lanes = append(lanes, lane{report.Printable(phase), func(i report.Interval) string {
			if i.Phases[phase] <= 0 {
				return ""
			}
			return fmt.Sprint("phase shade-", min(shades, math.Ceil(shades*i.Phases[phase]/i.Seconds)))
		}})
	}
	ifAny := func(n int, class string) string { return map[bool]string{true: class}[n > 0] }
	return append(lanes,
		lane{"findings", func(i report.Interval) string { return ifAny(i.Findings, "finding") }},
		lane{"guest replaced", func(i report.Interval) string { return ifAny(i.Restarts, "restart") }},
	)
}
