package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// mostAtRisk is about ten times what a scan and the next guest take under emulation.
const mostAtRisk = 5 * time.Minute

func (w *worker) scans() bool { return slices.Contains(w.info.Stack.Monitors, agentpb.Kmemleak) }

func (w *worker) isScanDue() bool { return w.scans() && w.atRisk > mostAtRisk && w.err == nil }

// scan ends the guest, and gives each leak that the lab has found by now to the trial that allocated it.
func (w *worker) scan() {
	var scan monitor.MemoryScan
	w.meanwhile(func() { scan = w.lab.Leaks().ScanMemory() })
	w.atRisk, w.unscanned = 0, append(w.unscanned, scan.Unscanned...)
	unload := w.Rule(scan.Unload)
	w.others = append(w.others, unload.Findings...)
	// They come oldest first, so the control's are there for the others.
	for _, leak := range scan.Leaks {
		leaked := judge.Observation{Findings: []report.Finding{leak.Finding}}
		switch o := w.trials[leak.Inspection]; {
		case o == nil:
			w.others = append(w.others, w.Rule(leaked).Findings...)
		case o.excused || o.failedRemoval():
		case w.mayBeLostLater(leak, scan.Leaks):
			if again := (monitor.Unscanned{Inspection: leak.Inspection}); !slices.Contains(w.unscanned, again) {
				w.unscanned = append(w.unscanned, again)
			}
		default:
			leaked = o.blame(leaked)
			o.observed.Findings = append(o.observed.Findings, leaked.Findings...)
			o.tally.addFindings(w.Rule(leaked).Findings, o)
		}
	}
	if unload.Verdict == report.Error {
		w.err = cmp.Or(w.err, errors.New(unload.Reason))
	}
}

// mayBeLostLater is true if a destroy that we made fail in a later trial may have lost the object. A program can
// leave one with the device for its next run to destroy, as a move between namespaces does.
func (w *worker) mayBeLostLater(leak monitor.Leak, all []monitor.Leak) bool {
	for _, number := range slices.Sorted(maps.Keys(w.trials)) {
		o, isLater := w.trials[number], number > leak.Inspection
		recurs := func(other monitor.Leak) bool { return other.Inspection == number && other.Same(leak.Finding) }
		switch {
		case isLater && o.closes && o.tally.Verb.Case != nil:
			return true
		case isLater && slices.ContainsFunc(all, recurs), number >= leak.Inspection && o.inspection.Replaced:
			return false
		}
	}
	return false
}

// findLeakedMemory reruns the trials of guests that died unscanned, and those whose leak is in doubt, for as long as
// that leaves fewer. In a new guest a trial may hit its neighbour's point, and so a crash.
func (w *worker) findLeakedMemory() {
	for left := math.MaxInt; w.err == nil; {
		if w.scans() {
			w.say("Scanning for leaked memory")
		}
		w.scan()
		unscanned := w.unscanned
		if w.err != nil || len(unscanned) == 0 {
			return
		}
		if len(unscanned) >= left {
			w.err = errors.New("guests kept dying before they could be scanned for leaks")
			return
		}
		left, w.unscanned = len(unscanned), nil
		w.OnStep(fmt.Sprintf("Rerunning %d trials, of which no scan could say whether they leak", left))
		for _, each := range unscanned {
			if o := w.trials[each.Inspection]; o != nil && o.mayLeakAlone() {
				o.isControl = false
				w.record(o.tally, o.trial)
			}
		}
	}
}
