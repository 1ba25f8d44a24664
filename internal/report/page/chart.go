package page

import (
	"fmt"
	"html/template"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// classed leaves the look to the style sheet, which knows light from dark. The library draws no line without colour.
func classed(class string) chartdraw.Style {
	// The size is for the library's layout, and is the style sheet's 12px.
	font := chartdraw.FontStyle{FontSize: 9.4}
	return chartdraw.Style{ClassName: class, FontStyle: font, StrokeColor: drawing.ColorBlack, StrokeWidth: 1}
}

func newChart(width, height int, x, y axis) chartdraw.Chart {
	hidden := chartdraw.Hidden()
	chart := chartdraw.Chart{
		Width: width, Height: height, Background: classed("blank"), Canvas: classed("blank"),
		XAxis: chartdraw.XAxis{Style: classed("axis"), Ticks: x.ticks, GridMajorStyle: hidden, GridMinorStyle: hidden},
		YAxis: chartdraw.YAxis{Style: classed("axis"), Ticks: y.ticks, GridMajorStyle: hidden, GridMinorStyle: hidden},
	}
	chart.YAxisSecondary, chart.YAxis.Zero.Style = chartdraw.HideYAxis(), hidden
	// That is the one on the left.
	chart.YAxis.AxisType = chartdraw.YAxisSecondary
	chart.Background.Padding = chartdraw.Box{Top: 10, Left: 8, Right: 14, Bottom: 6}
	// The library's own grid takes no class.
	ends := []float64{x.ticks[0].Value, x.ticks[len(x.ticks)-1].Value}
	for _, tick := range y.ticks[1:] {
		chart.Series = append(chart.Series, chartdraw.ContinuousSeries{Style: classed("grid"), XValues: ends,
			YValues: []float64{tick.Value, tick.Value}})
	}
	return chart
}

// svg is empty for figures that no axis can hold. Their table is then all that the page shows.
func svg(chart chartdraw.Chart) template.HTML {
	var drawn strings.Builder
	if chart.Render(chartdraw.SVG, &drawn) != nil {
		return ""
	}
	// The library escapes text.
	return template.HTML(drawn.String())
}

const (
	// wideRange is the least ratio of the largest value to the smallest that calls for a logarithmic axis.
	wideRange = 50
	// aboutTicks is how many steps an axis aims at.
	aboutTicks = 6
)

// An axis puts values at places. The library draws it from its first tick to its last.
type axis struct {
	Logarithmic bool
	place       func(value float64) float64
	ticks       []chartdraw.Tick
}

// horizontalAxis is logarithmic even with a 0, which then stands one tick left of the rest.
func horizontalAxis(values []float64) axis {
	positive := lists.Keep(values, func(v float64) bool { return v != 0 })
	if len(positive) > 0 && spansWide(positive) {
		return logarithmicAxis(positive, len(positive) < len(values))
	}
	return linearAxis(slices.Min(values), slices.Max(values))
}

// verticalAxis has 0 in it if it is linear, so that a small difference looks small.
func verticalAxis(values []float64) axis {
	if spansWide(values) {
		return logarithmicAxis(values, false)
	}
	return linearAxis(min(0, slices.Min(values)), max(0, slices.Max(values)))
}

func spansWide(values []float64) bool {
	return slices.Min(values) > 0 && slices.Max(values) >= wideRange*slices.Min(values)
}

func linearAxis(least, most float64) axis {
	if least == most {
		least, most = min(0, least), max(1, 2*most)
	}
	rough := (most - least) / aboutTicks
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{2, 2.5, 2} {
		if step < rough {
			step *= factor
		}
	}
	a := axis{place: func(value float64) float64 { return value }}
	for i := range 2 * aboutTicks {
		value := (math.Floor(least/step) + float64(i)) * step
		a.ticks = append(a.ticks, chartdraw.Tick{Value: value, Label: decimalLabel(value)})
		if value >= most {
			break
		}
	}
	return a
}

// timeAxis ends with the run, and not at the next round number.
func timeAxis(end float64) axis {
	a := linearAxis(0, end)
	if last := &a.ticks[len(a.ticks)-1]; last.Value > end {
		*last = chartdraw.Tick{Value: end}
	}
	return a
}

func logarithmicAxis(values []float64, withZero bool) axis {
	base, label := 10.0, decimalLabel
	if !slices.ContainsFunc(values, func(v float64) bool { fraction, _ := math.Frexp(v); return fraction != 0.5 }) {
		base, label = 2, binaryLabel
	}
	// Without the rounding, 1000 would lie a hair off its tick, and bring another.
	logarithm := func(value float64) float64 { return math.Round(1e9*math.Log(value)/math.Log(base)) / 1e9 }
	first, last := math.Floor(logarithm(slices.Min(values))), logarithm(slices.Max(values))
	stride := max(1, math.Ceil((last-first)/(aboutTicks+2)))
	a := axis{Logarithmic: true, place: func(value float64) float64 { return max(first-stride, logarithm(value)) }}
	if withZero {
		a.ticks = []chartdraw.Tick{{Value: first - stride, Label: "0"}}
	}
	for power := first; power < last+stride; power += stride {
		a.ticks = append(a.ticks, chartdraw.Tick{Value: power, Label: label(math.Pow(base, power))})
	}
	return a
}

func decimalLabel(value float64) string {
	if math.Abs(value) < 1000 {
		return strconv.FormatFloat(value, 'g', 6, 64)
	}
	scaled, prefix := humanize.ComputeSI(value)
	return strconv.FormatFloat(scaled, 'g', 6, 64) + prefix
}

func binaryLabel(value float64) string {
	if value < 1024 {
		return decimalLabel(value)
	}
	return strings.NewReplacer(".0", "", " ", "", "B", "").Replace(humanize.IBytes(uint64(value)))
}

// looks is how many pairs of colour and dash the style sheet has for series.
const looks = 6

type measurement struct {
	report.Measurement
	Stack   string
	Chart   template.HTML
	X, Y    axis
	Legend  []legendEntry
	Figures report.Table
}

type legendEntry struct {
	Name, Class string
	Radius      float64
}

func newMeasurement(r *report.Report, m report.Measurement) measurement {
	shown := measurement{Measurement: m, Stack: r.Name()}
	xs, ys := m.Values()
	if len(xs) == 0 {
		return shown
	}
	shown.X, shown.Y, shown.Figures = horizontalAxis(xs), verticalAxis(ys), m.Table()
	chart := newChart(520, 270, shown.X, shown.Y)
	for i, series := range m.Series {
		// Each has rings of its own size, so that none hides another that has the same figures.
		entry := legendEntry{series.Name, fmt.Sprint("series look-", i%looks), 2.5 + 1.7*float64(i%(looks-1))}
		line := chartdraw.ContinuousSeries{Style: classed(entry.Class)}
		line.Style.DotWidth, line.Style.DotColor = entry.Radius, drawing.ColorBlack
		for _, point := range series.Points {
			line.XValues = append(line.XValues, shown.X.place(point.X))
			line.YValues = append(line.YValues, shown.Y.place(point.Y))
		}
		chart.Series, shown.Legend = append(chart.Series, line), append(shown.Legend, entry)
	}
	shown.Chart = svg(chart)
	return shown
}
