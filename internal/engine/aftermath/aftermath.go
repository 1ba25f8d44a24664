// Package aftermath takes a sweep's trial or an episode of stress past a disruption that has spoiled its objects.
package aftermath

import (
	"maps"
	"math"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// Holdings follow what each process really has, by the results of its ops.
type Holdings map[string]*ops.Objects

// Record takes a batch and its results.
func (h Holdings) Record(process string, batch []*wire.Op, results []*wire.Result) {
	if h[process] == nil {
		h[process] = &ops.Objects{}
	}
	for i, result := range results {
		h[process].Record(batch[i], result)
	}
}

func (h Holdings) live(process string) []*ops.Object[struct{}] {
	if h[process] == nil {
		return nil
	}
	return h[process].Live(func(*ops.Object[struct{}]) bool { return true })
}

// Touches are [ops.Touches] of all that a process has.
func (h Holdings) Touches(process string) []*wire.Op {
	return ops.Touches(h.live(process), math.MaxUint32)
}

// An Outcome is what has come of the objects.
type Outcome struct {
	// Symptom is the check that has failed, if any.
	Symptom string
	// Completions are those that were still polled.
	Completions []*wire.Completion
	Strikes     uint64
}

// Survive goes on using all objects, which may fail, and destroys them, which must not. It then ends the disruption.
func (h Holdings) Survive(l lab.Lab, kind wire.Disruption_Kind) (o Outcome, err error) {
	for _, process := range slices.Sorted(maps.Keys(h)) {
		batch := h.Touches(process)
		for _, object := range h.live(process) {
			batch = append(batch, wire.StopOnFailure(wire.On(object.Handle, &wire.Destroy{}))...)
		}
		delete(h, process)
		if len(batch) == 0 {
			continue
		}
		results, err := l.Execute(process, batch)
		if err != nil {
			return o, err
		}
		for i, result := range results {
			o.Completions = append(o.Completions, result.GetCompletions().GetEntries()...)
			if batch[i].GetStopOnFailure() && result.Failed() {
				o.Symptom = "a destroy fails with " + result.Cause().String() + " after " + kind.Name()
				return o, nil
			}
		}
	}
	o.Strikes, err = l.Faults().Disruptions.End(kind)
	return o, err
}
