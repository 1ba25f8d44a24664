package report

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
