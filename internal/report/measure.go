package report

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// The caveats that a measurement can carry.
const (
	// NotHardwareTiming marks a time or a rate from a guest or the model.
	NotHardwareTiming = "timing-says-nothing-of-hardware"
	// Assumed marks what follows from our own reading of something that is not public.
	Assumed = "assumed"
)

// A Measurement is one quantity against another, in a few configurations. It has no verdict.
type Measurement struct {
	// Feature is the word after `rdmacheck measure`, and Name stays the same from run to run.
	Feature string `json:"feature"`
	Name    string `json:"name"`
	Title   string `json:"title"`
	// Evidence repeats the report's, so that a figure that is copied out keeps it.
	Evidence string   `json:"evidence"`
	Caveats  []string `json:"caveats"`
	// Against names X with its unit, and Unit is that of Y.
	Against string   `json:"against"`
	Unit    string   `json:"unit"`
	Series  []Series `json:"series"`
	// Notes give the method, and say why a series ends early or is missing.
	Notes []string `json:"notes"`
}

// A Series is one configuration, in rising order of X.
type Series struct {
	Name   string  `json:"name"`
	Points []Point `json:"points"`
}

// A Point is one figure.
type Point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// Label says in words how far the figures can be trusted. Every table and chart shows it.
func (m Measurement) Label() string {
	words := map[string]string{
		NotHardwareTiming: "this timing says nothing about hardware",
		Assumed:           "assumed: our own reading of what is not public",
	}
	label := "evidence: " + m.Evidence
	for _, caveat := range m.Caveats {
		label += "; " + cmp.Or(words[caveat], caveat)
	}
	return label
}

// Values gives the X and the Y of each point of each series.
func (m Measurement) Values() (xs, ys []float64) {
	for _, series := range m.Series {
		for _, point := range series.Points {
			xs, ys = append(xs, point.X), append(ys, point.Y)
		}
	}
	return xs, ys
}

// Table has a heading, and then a row for each X. A series that lacks one has a dash there.
func (m Measurement) Table() Table {
	rows := Table{append([]string{m.Against}, lists.Map(m.Series, func(s Series) string { return s.Name })...)}
	xs, _ := m.Values()
	slices.Sort(xs)
	for _, x := range slices.Compact(xs) {
		row := []string{figure(x)}
		for _, series := range m.Series {
			cell := "-"
			if i := slices.IndexFunc(series.Points, func(p Point) bool { return p.X == x }); i >= 0 {
				cell = figure(series.Points[i].Y)
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return rows
}

// figure keeps whole numbers whole, and three digits of a small one.
func figure(value float64) string {
	if value == math.Trunc(value) || math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

// Add appends a point to a series, which it starts if need be.
func (m *Measurement) Add(series string, point Point) {
	s := lists.FindOrAdd(&m.Series, Series{Name: series}, func(s Series) bool { return s.Name == series })
	s.Points = append(s.Points, point)
}
