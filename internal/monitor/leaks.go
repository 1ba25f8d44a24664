package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Leaks counts RDMA objects, pinned memory and descriptors.
type Leaks struct {
	// baseline is from before the machine's first spec.
	baseline *agentpb.Counts
}

// Start takes the baseline.
func (l *Leaks) Start(w *Watch) (err error) {
	l.baseline = &agentpb.Counts{}
	if !w.Simulated {
		l.baseline, err = w.Count()
	}
	return err
}

// Check compares with it.
func (l *Leaks) Check(w *Watch, end *End) error {
	w.noteLeaks(end.GetCounts(), end.ceiling(l.baseline), false)
	if hang := w.first(report.HangFinding); hang != nil {
		w.noteGap("leaks cannot be counted while a call hangs", hang)
	} else if end.GetUncounted() != "" && end.Idle {
		w.noteGap("leaks cannot be counted: "+end.GetUncounted(), w.fatal)
	}
	return nil
}

// AddProcess puts a new plugin process in the baseline, and takes out those that have ended.
func (w *Watch) AddProcess() error {
	now, err := w.Count()
	if err != nil {
		return err
	}
	for pid := range now.GetProcesses() {
		now.Processes[pid] = cmp.Or(w.Leaks.baseline.GetProcesses()[pid], now.Processes[pid])
	}
	w.Leaks.baseline.Processes = now.GetProcesses()
	return nil
}

// Count says what is alive now.
func (w *Watch) Count() (*agentpb.Counts, error) { return w.count(nil, true) }

// CheckObjects is for when all but the contexts has been destroyed.
func (w *Watch) CheckObjects() error {
	ceiling := &agentpb.Counts{Objects: map[string]int64{}, PinnedPages: math.MaxInt64}
	maps.Copy(ceiling.Objects, w.Leaks.baseline.GetObjects())
	ceiling.Objects["ctx"] = math.MaxInt64
	counts, err := w.count(ceiling, false)
	w.noteLeaks(counts, ceiling, false)
	return err
}

func (w *Watch) count(ceiling *agentpb.Counts, thorough bool) (*agentpb.Counts, error) {
	seen, err := w.observe(ceiling, thorough)
	if seen.GetUncounted() != "" {
		err = errors.New(seen.GetUncounted())
	}
	return seen.GetCounts(), err
}

func (w *Watch) noteLeaks(counts, ceiling *agentpb.Counts, inDevice bool) {
	for _, excess := range counts.Above(ceiling) {
		leak := report.NewFinding(report.LeakFinding, "leak: "+excess.What, "",
			fmt.Sprintf("%s: %d before the spec, %d after it", excess.What, excess.Ceiling, excess.Seen))
		leak.Leaked, leak.InDevice = excess.Seen-excess.Ceiling, inDevice
		w.Note(leak)
	}
}
