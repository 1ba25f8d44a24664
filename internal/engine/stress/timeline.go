package stress

import (
	"math"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

const (
	maxIntervals  = 120
	firstInterval = 10 * time.Millisecond
)

// A timeline has intervals of one width, which doubles whenever there would be too many.
type timeline struct {
	intervals []report.Interval
	width     time.Duration
	// now and ops are where the last call of advance left off.
	now time.Duration
	ops uint64
}

// advance gives the time since its last call to a phase, and returns the interval that it ends in.
// ops is the total so far.
func (t *timeline) advance(now time.Duration, phase string, ops uint64) *report.Interval {
	for t.width = max(t.width, firstInterval); now >= maxIntervals*t.width; {
		t.widen()
	}
	for index := int(t.now / t.width); ; index++ {
		start := time.Duration(index) * t.width
		if index == len(t.intervals) {
			t.intervals = append(t.intervals, report.Interval{Start: start.Seconds(), Phases: map[string]float64{}})
		}
		interval, until := &t.intervals[index], min(now, start+t.width)
		// A long round trip has its ops spread over the time that it took.
		share := ops - t.ops
		if until < now {
			share = uint64(float64(share) * float64(until-t.now) / float64(now-t.now))
		}
		interval.Seconds = (until - start).Seconds()
		interval.Phases[phase] += (until - t.now).Seconds()
		interval.Ops += share
		t.now, t.ops = until, t.ops+share
		if until == now {
			return interval
		}
	}
}

func (t *timeline) widen() {
	var wider []report.Interval
	for pair := range slices.Chunk(t.intervals, 2) {
		joined := pair[0]
		for _, second := range pair[1:] {
			joined.Seconds, joined.Ops = joined.Seconds+second.Seconds, joined.Ops+second.Ops
			joined.Findings, joined.Restarts = joined.Findings+second.Findings, joined.Restarts+second.Restarts
			for phase, seconds := range second.Phases {
				joined.Phases[phase] += seconds
			}
		}
		wider = append(wider, joined)
	}
	t.intervals, t.width = wider, 2*t.width
}

// snapshot shares nothing with the timeline, and rounds its times to keep the report short.
func (t *timeline) snapshot() []report.Interval {
	round := func(seconds float64) float64 { return math.Round(seconds*1e4) / 1e4 }
	intervals := append([]report.Interval{}, t.intervals...)
	for i, exact := range t.intervals {
		intervals[i].Start, intervals[i].Seconds = round(exact.Start), round(exact.Seconds)
		intervals[i].Phases = map[string]float64{}
		for phase, seconds := range exact.Phases {
			intervals[i].Phases[phase] = round(seconds)
		}
	}
	return intervals
}
