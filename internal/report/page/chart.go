package page

import (
	"html/template"
	"strings"

	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"
)

// classed leaves the look to the style sheet, which knows light from dark. The library draws no line that has no
// colour.
func classed(class string) chartdraw.Style {
	// The size is for the library's layout, and is the style sheet's 12px.
	font := chartdraw.FontStyle{FontSize: 9.4}
	return chartdraw.Style{ClassName: class, FontStyle: font, StrokeColor: drawing.ColorBlack, StrokeWidth: 1}
}

func newChart(width, height int, x, y axis) chartdraw.Chart {
	chart := chartdraw.Chart{
		Width: width, Height: height, Background: classed("blank"), Canvas: classed("blank"),
		XAxis: chartdraw.XAxis{Style: classed("axis"), Ticks: x.ticks, GridMajorStyle: chartdraw.Hidden(),
			GridMinorStyle: chartdraw.Hidden()},
		YAxis: chartdraw.YAxis{Style: classed("axis"), Ticks: y.ticks, GridMajorStyle: chartdraw.Hidden(),
			GridMinorStyle: chartdraw.Hidden()},
		YAxisSecondary: chartdraw.HideYAxis(),
	}
	// That is the one on the left.
	chart.YAxis.AxisType = chartdraw.YAxisSecondary
	chart.YAxis.Zero.Style = chartdraw.Hidden()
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
