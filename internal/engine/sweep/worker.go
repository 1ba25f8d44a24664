package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const heapLeak = "leak: library heap"

// A worker has one of the labs. Its methods are called with the sweep's mutex held.
type worker struct {
	*Sweep
	lab lab.Lab
	// taken are the tallies that it has worked on.
	taken []*Tally
	// trials are keyed by the number of their inspection.
	trials map[int]*outcome
	// atRisk is the time of those that its guest has run, and that a crash would have it run again.
	atRisk time.Duration
	// unscanned are the inspections that have met that fate.
	unscanned []monitor.Unscanned
}

func newWorker(s *Sweep, l lab.Lab) *worker {
	return &worker{Sweep: s, lab: l, trials: map[int]*outcome{}}
}

// meanwhile lets the other workers on while body waits for the lab. It must leave the tallies alone.
func (w *worker) meanwhile(body func()) {
	w.mutex.Unlock()
	defer w.mutex.Lock()
	body()
}

func (w *worker) work() {
	defer w.changed.Broadcast()
	for tally := w.next(); tally != nil; tally = w.next() {
		w.taken = append(w.taken, tally)
		tally.workers++
		w.sweepVerb(tally)
		if tally.workers--; tally.workers == 0 && w.err == nil {
			w.OnVerb(tally)
		}
		w.changed.Broadcast()
		if w.isScanDue() {
			w.scan()
		}
	}
	ofOps := lists.Keep(w.taken, func(t *Tally) bool { return !t.Verb.IsExercise() })
	if w.info.Stack.Evidence != report.ModelEvidence && len(ofOps) > 0 && len(w.belowLibrary) > 0 && w.err == nil {
		w.say("Sweeping first use, on a driver that has just been loaded")
		for _, in := range w.belowLibrary {
			w.sweepFirstUse(ofOps, in)
		}
	}
	for _, tally := range ofOps {
		w.retryMissed(tally)
	}
	if len(w.trials) > 0 || w.lab == w.Labs[0] {
		w.findLeakedMemory()
	}
}

// next gives the next verb, or once there is none an exercise that has points to spare. It is nil at the end.
func (w *worker) next() *Tally {
	// A worker that joins makes two runs with no failure, and may have to boot.
	const worthJoining = 8
	for w.err == nil {
		if w.begun < len(w.tallies) {
			w.begun++
			w.OnBegin(w.tallies[w.begun-1])
			return w.tallies[w.begun-1]
		}
		unknown := false
		for _, t := range w.tallies {
			if t.workers == 0 || !t.Verb.IsExercise() || t.halted || slices.Contains(w.taken, t) {
				continue
			}
			if len(w.wanted(t, t.control.passed)) >= worthJoining*t.workers {
				return t
			}
			unknown = unknown || t.control.tally == nil
		}
		if !unknown {
			break
		}
		w.changed.Wait()
	}
	return nil
}

func (w *worker) sweepVerb(tally *Tally) {
	if feature := tally.Verb.missingFeature(w.info.Device); feature != "" {
		tally.Unsupported = "the device does not advertise " + feature
		return
	}
	if w.Reset != wire.Disruption_NONE {
		w.sweepResets(tally)
		return
	}
	if tally.Verb.request != nil {
		w.sweepTraffic(tally)
		return
	}
	if tally.Verb.IsExercise() {
		w.sweepExercise(tally)
		return
	}
	fresh, layers := tally.Verb.once, w.belowLibrary
	if !w.info.Stack.InKernel {
		layers = append([]layer{inLibrary}, layers...)
	}
	w.runControl(tally, trial{shortage: layers[0](wire.Never), fresh: fresh})
	if tally.halted {
		return
	}
	for _, name := range tally.control.badArguments {
		w.recordBothEndings(tally, trial{badArgument: name})
		if w.err != nil {
			return
		}
		tally.Misuses++
	}
	// The control was a dry run too.
	if w.injectNewPoints(tally, tally.control.path, layers[0], fresh) {
		w.sweepPoints(tally, layers[0], fresh)
	}
	for _, in := range layers[1:] {
		w.sweepPoints(tally, in, fresh)
	}
}

// runControl calls the verb with no failure. What is new then, or ends the trial, would do so again at every point.
func (w *worker) runControl(tally *Tally, t trial) {
	o := w.record(tally, t)
	tally.control, tally.Unsupported = o, o.lacking
	tally.halted = tally.halted || o.ruling.Verdict.Bad() || o.endedEarly() || o.lacking != ""
}

// recordBothEndings runs a trial, and if that left an object behind a refusal, once more with no retry.
func (w *worker) recordBothEndings(tally *Tally, t trial) *outcome {
	o := w.record(tally, t)
	if o.changes && o.refused && !o.ruling.Verdict.Bad() {
		t.abandon = true
		w.record(tally, t)
	}
	return o
}

// record runs a trial, and adds what it found to the tally. If the lab cannot go on, the outcome is empty.
func (w *worker) record(tally *Tally, t trial) *outcome {
	defer func(began time.Time) { tally.Seconds += time.Since(began).Seconds() }(time.Now())
	// A library may rightly keep what it allocates once, but not again and again.
	const heapTrials = 3
	t.tally, t.usual = tally, tally.usual
	for trials := 1; w.err == nil; trials++ {
		o, err := w.run(t)
		if err != nil {
			w.err = cmp.Or(w.err, err)
			break
		}
		suspect := o.heap > 0 && o.reset == nil && !o.excused && !o.endedEarly()
		if suspect && trials == heapTrials {
			leak := report.NewFinding(report.LeakFinding, heapLeak, "",
				fmt.Sprintf("blocks left by each of %d trials: %d", trials, o.heap))
			leak.Leaked = int64(o.heap)
			o.observed.Findings = append(o.observed.Findings, leak)
		}
		o.observed = o.blame(o.observed)
		o.ruling, w.trials[o.inspection.Number] = w.Rule(o.observed), o
		// What it has seen counts, whatever the next one sees.
		tally.addFindings(o.ruling.Findings, o)
		if !suspect || trials == heapTrials || o.ruling.Verdict.Bad() {
			tally.add(o)
			w.OnTrial(tally)
			return o
		}
		t.warm, t.newProcess = o.inspection.Replaced, false
	}
	tally.halted = true
	return &outcome{}
}
