package report

import (
	"fmt"
	"strings"
)

// StressSuite has results that each part gives under the same names.
const StressSuite = "stress"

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
	// Timeline has about as many intervals for a night as for a minute.
	Timeline []Interval `json:"timeline"`
}

func (s Stressed) String() string {
	text := fmt.Sprintf("%d episodes in %.0f s, %d of them abandoned; %d guests replaced\n"+
		"  %d ops (%.0f/s), %d races, %d QPs (%d at once), %d completions, %d events, %.1f MiB compared",
		s.Episodes, s.Seconds, s.Abandoned, s.Restarts, s.Ops, float64(s.Ops)/s.Seconds, s.Races, s.QPs,
		s.MostLiveQPs, s.Completions, s.Events, float64(s.Compared)/(1<<20))
	if len(s.Spared) > 0 {
		text += "\n  kept clear of the known deviations from " + strings.Join(s.Spared, ", ")
	}
	return text
}

// An Interval is what happened in one stretch of a stress run.
type Interval struct {
	// Start is in seconds from the start of the run.
	Start   float64 `json:"start"`
	Seconds float64 `json:"seconds"`
	Ops     uint64  `json:"ops"`
	// Phases has the seconds that went to each.
	Phases map[string]float64 `json:"phases"`
	// Findings counts each time that one was seen, known or not.
	Findings int `json:"findings"`
	Restarts int `json:"restarts"`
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

// LatencyTable has a row for each verb on each machine. Percentiles of several cannot be joined.
func LatencyTable(machines ...Stressed) Table {
	table := Table{{"verb", "calls", "per s", "p50 µs", "p90 µs", "p99 µs", "max µs"}}
	for _, machine := range machines {
		for _, l := range machine.Verbs {
			row := []string{l.Verb, fmt.Sprint(l.Calls), fmt.Sprintf("%.1f", l.PerSecond)}
			for _, micros := range []float64{l.P50, l.P90, l.P99, l.Max} {
				row = append(row, fmt.Sprintf("%.0f", micros))
			}
			table = append(table, row)
		}
	}
	return table
}
