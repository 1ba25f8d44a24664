package page

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts/chartdraw"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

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
