package report

import (
	"fmt"
	"strings"
)

// Stressed is what stress did on one machine.
type Stressed struct {
	Seconds float64 `json:"seconds"`
	// An episode that was abandoned ended early, for a cause that cannot be held against the driver.
	Episodes  int `json:"episodes"`
	Abandoned int `json:"abandoned"`
	// Restarts counts the guests that were replaced.
	Restarts int    `json:"restarts"`
	Ops      uint64 `json:"ops"`
	// Completions were each matched with a request, and Compared is the bytes of payload that were checked.
	Completions uint64 `json:"completions"`
	Compared    uint64 `json:"compared_bytes"`
	Events      uint64 `json:"events"`
	Races       uint64 `json:"races"`
	QPs         uint64 `json:"qps"`
	MostLiveQPs int    `json:"most_live_qps"`
	// Spared are the rules that stress kept clear of, since the driver is known to break them.
	Spared []string  `json:"spared"`
	Verbs  []Latency `json:"verbs"`
}

// Latency is that of one verb, by the target's clock.
type Latency struct {
	Verb      string  `json:"verb"`
	Calls     int64   `json:"calls"`
	PerSecond float64 `json:"per_second"`
	P50       float64 `json:"p50_us"`
	P90       float64 `json:"p90_us"`
	P99       float64 `json:"p99_us"`
	Max       float64 `json:"max_us"`
}

// stressCells has a row for each verb on each machine. Percentiles of several cannot be joined.
func (run Run) stressCells() string {
	cells := "\nplugin\ttarget\tevidence\tverb\t    calls\t   per s\t  p50 µs\t  p90 µs\t  p99 µs\t    max µs"
	for _, r := range run {
		for _, machine := range r.Stress {
			for _, l := range machine.Verbs {
				cells += fmt.Sprintf("\n%s\t%s\t%s\t%s\t%9d\t%8.1f\t%8.0f\t%8.0f\t%8.0f\t%10.0f", r.Plugin, r.Target, r.Evidence, l.Verb, l.Calls, l.PerSecond, l.P50, l.P90, l.P99, l.Max)
			}
		}
	}
	return cells
}

func (r *Report) loadLines() (lines []string) {
	for _, s := range r.Stress {
		line := fmt.Sprintf("%d episodes in %.0f s, %d of them abandoned; %d guests replaced\n  %d ops (%.0f/s), %d races, %d QPs (%d at once), %d completions, %d events, %.1f MiB compared",
			s.Episodes, s.Seconds, s.Abandoned, s.Restarts, s.Ops, float64(s.Ops)/s.Seconds, s.Races, s.QPs, s.MostLiveQPs, s.Completions, s.Events, float64(s.Compared)/(1<<20))
		if len(s.Spared) > 0 {
			line += "\n  kept clear of the known deviations from " + strings.Join(s.Spared, ", ")
		}
		lines = append(lines, line)
	}
	return lines
}
