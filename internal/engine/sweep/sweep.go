// Package sweep fails, in turn, each allocation, user copy and device command of each verb, and checks
// what the driver and its library are left with. A verb's case is in the file of its subject, such as mr.go.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// Rule is the one that all results of a sweep have.
const Rule = "SWEEP"

const heapLeak = "leak: library heap"

// ErrNoInjection is for a kernel that cannot be swept, on a device that cannot either.
var ErrNoInjection = errors.New(
	"the kernel has no fault injection; a sweep needs debug, a source tree, or a kernel built like them")

// A Sweep runs on one lab, which is ready.
type Sweep struct {
	Context context.Context
	Lab     lab.Lab
	// Origin is the stack as a replay file names it.
	Origin *replayfile.Stack
	// Ready makes the lab fit for a trial.
	Ready func() error
	Seed  uint64
	// Rule is the judge's.
	Rule func(judge.Observation) judge.Ruling
	// OnBegin gets each verb's tally, which changes with each trial. OnVerb is told when that verb's
	// first sweep has ended, and OnStep of what takes long after those.
	OnBegin         func(*Tally)
	OnTrial, OnVerb func()
	OnStep          func(string)

	info lab.Info
	// belowLibrary has the layers in which this lab can inject there.
	belowLibrary []layer
	// trials are keyed by the number of their inspection.
	trials map[int]*outcome
	// err says that the lab cannot go on. No trial runs after it.
	err error
}

// Run returns the findings of no verb.
func (s *Sweep) Run(verbs []Verb) (others []report.Finding, err error) {
	s.info, s.trials = s.Lab.Info(), map[int]*outcome{}
	switch {
	case s.info.FailNth:
		s.belowLibrary = []layer{inKernel}
	case s.info.SoftDevice == nil:
		return nil, ErrNoInjection
	default:
		s.OnStep("This kernel has no fault injection, so only the library's allocations and the device's commands " +
			"are failed")
	}
	if s.info.SoftDevice != nil {
		s.belowLibrary = append(s.belowLibrary, inDevice)
	}
	tallies := newTallies(verbs)
	for _, tally := range tallies {
		s.OnBegin(tally)
		s.sweepVerb(tally)
		if s.err != nil {
			return nil, s.err
		}
		s.OnVerb()
	}
	if s.info.Stack.Evidence != report.ModelEvidence {
		s.OnStep("Sweeping first use, on a driver that has just been loaded")
		for _, in := range s.belowLibrary {
			s.sweepFirstUse(tallies, in)
		}
	}
	for _, tally := range tallies {
		s.retryMissed(tally)
	}
	return s.findLeakedMemory()
}

func (s *Sweep) sweepVerb(tally *Tally) {
	if feature := tally.Verb.missingFeature(s.info.Device); feature != "" {
		tally.Unsupported = "the device does not advertise " + feature
		return
	}
	if tally.Verb.request != nil {
		s.sweepTraffic(tally)
		return
	}
	s.runControl(tally, trial{shortage: inLibrary(wire.Never)})
	if tally.halted {
		return
	}
	for _, name := range tally.control.badArguments {
		s.recordBothEndings(tally, trial{badArgument: name})
		if s.err != nil {
			return
		}
		tally.Misuses++
	}
	// The control was a dry run too.
	if s.injectNewPoints(tally, tally.control.path, inLibrary, false) {
		s.sweepPoints(tally, inLibrary, false)
	}
	for _, in := range s.belowLibrary {
		s.sweepPoints(tally, in, false)
	}
}

// runControl calls the verb with no failure. What is new then, or ends the trial, would do so again at every point.
func (s *Sweep) runControl(tally *Tally, t trial) {
	o := s.record(tally, t)
	tally.control, tally.Unsupported = o, o.lacking
	tally.halted = tally.halted || o.ruling.Verdict.Bad() || o.endedEarly() || o.lacking != ""
}

// recordBothEndings runs a trial, and if that left an object behind a refusal, once more with no retry.
func (s *Sweep) recordBothEndings(tally *Tally, t trial) *outcome {
	o := s.record(tally, t)
	if o.changes && o.refused && !o.ruling.Verdict.Bad() {
		t.abandon = true
		s.record(tally, t)
	}
	return o
}

// record runs a trial, and adds what it found to the tally. If the lab cannot go on, the outcome is empty.
func (s *Sweep) record(tally *Tally, t trial) *outcome {
	defer func(began time.Time) { tally.Seconds += time.Since(began).Seconds() }(time.Now())
	// A library may rightly keep what it allocates once, but not again and again.
	const heapTrials = 3
	t.tally = tally
	for trials := 1; s.err == nil; trials++ {
		o, err := s.run(t)
		if err != nil {
			s.err = err
			break
		}
		suspect := o.heap > 0 && !o.excused && !o.endedEarly()
		if suspect && trials == heapTrials {
			leak := report.NewFinding(report.LeakFinding, heapLeak, "",
				fmt.Sprintf("blocks left by each of %d trials: %d", trials, o.heap))
			leak.Leaked = int64(o.heap)
			o.observed.Findings = append(o.observed.Findings, leak)
		}
		o.observed = o.blame(o.observed)
		o.ruling, s.trials[o.inspection.Number] = s.Rule(o.observed), o
		// What it has seen counts, whatever the next one sees.
		tally.addFindings(o.ruling.Findings, o)
		if !suspect || trials == heapTrials || o.ruling.Verdict.Bad() {
			tally.add(o)
			s.OnTrial()
			return o
		}
		t.warm = o.inspection.Replaced
	}
	tally.halted = true
	return &outcome{}
}

// findLeakedMemory reruns the trials of guests that died unscanned, for as long as that leaves fewer. In a
// new guest a trial may hit its neighbour's point, and so a crash.
func (s *Sweep) findLeakedMemory() (others []report.Finding, err error) {
	for left := math.MaxInt; s.err == nil; {
		if slices.Contains(s.info.Stack.Monitors, agentpb.Kmemleak) {
			s.OnStep("Scanning for leaked memory")
		}
		scan := s.Lab.Leaks().ScanMemory()
		unload := s.Rule(scan.Unload)
		others = append(others, unload.Findings...)
		// They come oldest first, so the control's are there for the others.
		for _, leak := range scan.Leaks {
			leaked := judge.Observation{Findings: []report.Finding{leak.Finding}}
			if o := s.trials[leak.Inspection]; o == nil {
				others = append(others, s.Rule(leaked).Findings...)
			} else if !o.excused {
				leaked = o.blame(leaked)
				o.observed.Findings = append(o.observed.Findings, leaked.Findings...)
				o.tally.addFindings(s.Rule(leaked).Findings, o)
			}
		}
		switch {
		case unload.Verdict == report.Error:
			return others, errors.New(unload.Reason)
		case len(scan.Unscanned) == 0:
			return others, nil
		case len(scan.Unscanned) >= left:
			return others, errors.New("guests kept dying before they could be scanned for leaks")
		}
		left = len(scan.Unscanned)
		s.OnStep(fmt.Sprintf("Rerunning %d trials, whose guest died before it was scanned", left))
		for _, unscanned := range scan.Unscanned {
			if o := s.trials[unscanned.Inspection]; o != nil && (!o.isDryRun() || o == o.tally.control) {
				s.record(o.tally, o.trial)
			}
		}
	}
	return others, s.err
}
