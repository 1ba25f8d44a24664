package page

import (
	"fmt"
	"html/template"

	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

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
	var xs, ys []float64
	for _, series := range m.Series {
		for _, point := range series.Points {
			xs, ys = append(xs, point.X), append(ys, point.Y)
		}
	}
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
