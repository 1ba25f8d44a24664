package stress

import (
	"maps"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Totals take the same room however long the run is.
type Totals struct {
	report.Stressed
	// Fired counts what each fault did.
	Fired map[string]uint64
	// Uninjected are the shortages that known entries have kept from the driver.
	Uninjected []report.Sparing
	// CutShort counts the episodes that a known fault has ended, and Unscanned those whose scan for leaks it has cost.
	CutShort, Unscanned int

	latencies map[string]*hdrhistogram.Histogram
	timeline  timeline
}

// NewTotals returns those of a run that has not begun.
func NewTotals() *Totals {
	return &Totals{Fired: map[string]uint64{}, latencies: map[string]*hdrhistogram.Histogram{}}
}

func (t *Totals) time(verb string, took time.Duration) {
	const longest, digits = time.Hour, 2
	if t.latencies[verb] == nil {
		t.latencies[verb] = hdrhistogram.New(1, int64(longest), digits)
	}
	t.Ops++
	_ = t.latencies[verb].RecordValue(int64(min(max(took, 0), longest))) // It is within the range.
}

// After gives the figures for the report.
func (t *Totals) After(elapsed time.Duration) report.Stressed {
	figures := t.Stressed
	figures.Seconds, figures.Verbs, figures.Timeline = elapsed.Seconds(), []report.Latency{}, t.timeline.snapshot()
	for _, verb := range slices.Sorted(maps.Keys(t.latencies)) {
		h := t.latencies[verb]
		at := func(percentile float64) float64 { return float64(h.ValueAtPercentile(percentile)) / 1e3 }
		figures.Verbs = append(figures.Verbs, report.Latency{
			Verb: verb, Calls: h.TotalCount(), PerSecond: float64(h.TotalCount()) / elapsed.Seconds(), P50: at(50),
			P90: at(90), P99: at(99), Max: at(100),
		})
	}
	return figures
}
