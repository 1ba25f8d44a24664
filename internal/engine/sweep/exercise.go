package sweep

import (
	"cmp"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// An exercise is what no op can say: a program, a probe or a removal. Its points may lie in any thread, so they are
// aimed at by their stacks, and each is failed once in the whole sweep.

// sweepExercise may be one of several workers at it. Each needs a run with no failure in its own guest.
func (w *worker) sweepExercise(tally *Tally) {
	if tally.Unsupported = tally.Verb.lackIn(w.info); tally.Unsupported != "" {
		return
	}
	clean := w.record(tally, trial{isControl: tally.control.tally == nil})
	if clean.isControl {
		clean = w.takeControl(tally, clean)
		w.changed.Broadcast()
	}
	// Each run of a racy program may bring a new stack.
	const mostPasses = 3
	for pass := 0; pass < mostPasses && !tally.halted && len(w.wanted(tally, clean.passed)) > 0; pass++ {
		tally.Passes++
		clean = w.failEach(tally, clean)
	}
}

// takeControl gives a program that has failed a second chance, since it is not for a sweep to find a flaky one.
func (w *worker) takeControl(tally *Tally, o *outcome) *outcome {
	if tally.Verb.Case != nil && !o.ruling.Verdict.Bad() && o.lacking == "" && o.program.Verdict != report.Pass {
		o = w.record(tally, trial{isControl: true, convicts: true})
	}
	tally.control, tally.Unsupported = o, o.lacking
	tally.halted = tally.halted || o.ruling.Verdict.Bad() || o.endedEarly() || o.lacking != "" || o.refused
	return o
}

func idOf(aim failpoints.Aim) pointID { return pointID{callSite: aim.Key()} }

// wanted gives those of a run's points that are still to be tried.
func (w *worker) wanted(tally *Tally, passed []failpoints.Aim) []failpoints.Aim {
	var aims []failpoints.Aim
	for _, last := range passed {
		first := last
		first.Round = 1
		// Only a driver's loops are known to be loops, and not a program that does the same again.
		if aims = append(aims, first); last.Round > 1 && tally.Verb.reload != nil {
			aims = append(aims, last)
		}
	}
	return lists.Keep(aims, func(aim failpoints.Aim) bool {
		id := idOf(aim)
		return !tally.injected[id] && !tally.costly[id] && tally.attempts[id] < maxAttempts &&
			tally.Verb.reload.covers(aim, w.info) && (len(w.Points) == 0 || slices.ContainsFunc(w.Points, aim.Matches))
	})
}

// failEach tries the points of a clean run in their order, and returns another. A program that is on its way to the
// next point has passed the last one again, so it is run to its end only when there is a doubt, and after them all.
func (w *worker) failEach(tally *Tally, clean *outcome) *outcome {
	var suspects []*outcome
	tried := map[pointID]bool{}
	for !tally.halted {
		aims := lists.Keep(w.wanted(tally, clean.passed), func(aim failpoints.Aim) bool { return !tried[idOf(aim)] })
		if len(aims) == 0 {
			break
		}
		if w.isScanDue() {
			w.passesAgain(tally, suspects)
			w.scan()
			w.warmUp(tally)
			suspects = nil
			continue
		}
		tried[idOf(aims[0])] = true
		switch o := w.fail(tally, aims[0]); {
		case o.inspection.Replaced:
			// What they may have left has gone with the guest.
			if tally.Verb.Case != nil {
				tally.CutShort += len(suspects)
			}
			w.warmUp(tally)
			suspects = nil
		case o.point != nil:
			suspects = append(suspects, o)
		case !o.refused && o.passed != nil:
			// Its point has gone, and others may have gone with it.
			clean.passed, suspects = o.passed, nil
		default:
			w.passesAgain(tally, suspects)
			suspects = nil
		}
	}
	if tally.halted {
		return clean
	}
	return w.passesAgain(tally, suspects)
}

// warmUp is for a new guest, in which a program's first run is slow.
func (w *worker) warmUp(tally *Tally) {
	if tally.Verb.Case != nil {
		w.record(tally, trial{})
	}
}

func (w *worker) fail(tally *Tally, aim failpoints.Aim) *outcome {
	id := idOf(aim)
	tally.attempt(id)
	tally.costly[id] = true
	o := w.record(tally, trial{aim: &aim, repeat: w.Repeat(tally.Verb, aim.Label())})
	if tally.costly[id] = false; o.point != nil {
		tally.Failures++
		tally.countPoint(id, o)
	}
	return o
}

// passesAgain runs an exercise with no failure. If a program does not pass then, it finds the failure that is to blame.
func (w *worker) passesAgain(tally *Tally, suspects []*outcome) *outcome {
	// Someone else's test may fail now and then all by itself.
	const proofs = 3
	clean := w.record(tally, trial{})
	if !clean.refused {
		return clean
	}
	lasts := true
	for try := 1; try < proofs && lasts; try++ {
		clean = w.record(tally, trial{checksAgain: try == proofs-1})
		lasts = clean.refused
	}
	if !lasts {
		suspects = suspects[max(len(suspects)-1, 0):]
	}
	for _, suspect := range slices.Backward(suspects) {
		t := suspect.trial
		t.checksAgain = true
		for proof := 1; proof <= proofs; proof++ {
			if t.convicts = proof == proofs; !w.record(tally, t).failsAgain {
				break
			} else if t.convicts {
				return w.record(tally, trial{})
			}
		}
	}
	if lasts && w.err == nil {
		clean.ruling.Reason = "the program has stopped passing, and no one failure brings that about\n" +
			clean.program.Explain()
		tally.breakdowns, tally.halted = append(tally.breakdowns, clean), true
	}
	return clean
}

// during has the trial's aim fail while body runs.
func (o *outcome) during(body func()) {
	struck, passed, err := o.lab.Faults().Guest.During(o.aim, o.tally.Verb.reload != nil, body)
	if o.Err = cmp.Or(o.Err, err); struck || (err != nil && o.aim != nil) {
		o.point = o.aim.Point // Of a guest that has died, that is the best guess.
	} else {
		o.passed = passed
	}
}
