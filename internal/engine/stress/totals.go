package stress

import (
	"maps"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/generator"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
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

// keptCalls is how many of the last calls a finding shows.
const keptCalls = 80

// A tally adds an episode's history to the totals, and keeps only the end of it.
type tally struct {
	*Totals
	recent []*checker.Call
	// delay is what the device is armed to add to a command.
	delay time.Duration
}

func (t *tally) count(s *checker.State, r *history.Record, ended []*checker.Call) {
	t.MostLiveQPs = max(t.MostLiveQPs, s.LiveQPs)
	switch {
	case r.LastBatch != nil:
		t.Fired[generator.Rings]++
	case r.GetKill() == history.Kill_SIGKILL:
		t.Fired[generator.Kill]++
	case r.GetKill() == history.Kill_OOM:
		t.Fired[generator.OOMKill]++
	case r.Delay != nil:
		t.delay = time.Duration(r.GetDelay().GetDelayNs())
	case r.Packets != nil:
		for _, mishap := range s.Mishaps {
			if slices.ContainsFunc(r.GetPackets().GetFlights(), func(f *wire.Flight) bool { return met(f, mishap) }) {
				t.Fired[generator.PacketMishap]++
			}
		}
	case r.GetReturns().GetThreads() > 1:
		t.Races++
	}
	for _, c := range ended {
		t.countCall(c)
	}
	t.recent = append(t.recent, ended...)
	t.recent = t.recent[max(0, len(t.recent)-keptCalls):]
}

func met(flight *wire.Flight, mishap *wire.Mishap) bool {
	arrivals, late := flight.GetArrivalsNs(), mishap.GetLateNs()
	return flight.GetPacket().GetSourceQp() == mishap.GetSourceQp() && len(arrivals) == len(late) &&
		(len(arrivals) != 1 || arrivals[0]-flight.GetSentNs() >= late[0])
}

func (t *tally) countCall(c *checker.Call) {
	result, shortage := c.Result, c.Op.GetShortage()
	if result == nil {
		return
	}
	if c.Verb != "" {
		const longest, digits = time.Hour, 2
		if t.latencies[c.Verb] == nil {
			t.latencies[c.Verb] = hdrhistogram.New(1, int64(longest), digits)
		}
		took := time.Duration(result.GetEndNs() - result.GetStartNs())
		_ = t.latencies[c.Verb].RecordValue(int64(min(max(took, 0), longest))) // It is within the range.
		t.Ops++
		if t.delay > 0 && took >= t.delay {
			t.Fired[generator.DeviceDelay]++
			t.delay = 0
		}
	}
	t.Completions += uint64(len(result.GetCompletions().GetEntries()))
	t.Compared += uint64(checker.LengthOf(c.Op.GetCompare().GetSpans()))
	if result.GetEvent() != nil {
		t.Events++
	}
	if c.Op.GetCreateQp() != nil && c.Purpose == history.Purpose_STEP && !result.Failed() {
		t.QPs++
	}
	switch {
	case shortage.GetCommand() != nil:
		// Its refusal has taken the place of the delay.
		t.delay = 0
		if result.GetStruck() {
			t.Fired[generator.DeviceRefusal]++
		}
	case shortage != nil && result.Failed() && c.Refusal == "":
		t.Fired[generator.MemoryPressure]++
	}
}

func (t *tally) trace() (lines []string) {
	for _, c := range t.recent {
		line := ops.Describe(c.Op, c.Result)
		if c.Process != lab.Main {
			line = "(" + c.Process + ") " + line
		}
		lines = append(lines, line)
	}
	return lines
}
