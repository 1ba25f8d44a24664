// Package sweep fails, in turn, each allocation, user copy and device command of each verb, and checks
// what the driver and its library are left with.
package sweep

import (
	"context"
	"errors"
	"fmt"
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

// ErrNoInjection is for a kernel that cannot be swept, on a device that cannot either.
var ErrNoInjection = errors.New(
	"the kernel has no fault injection; a sweep needs debug, a source tree, or a kernel built like them")

// A Sweep runs on one lab.
type Sweep struct {
	Context context.Context
	Lab     lab.Lab
	Stack   report.Stack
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

	// belowLibrary has the shortages that this lab can cause there.
	belowLibrary []func(successes uint32) *wire.Shortage
	// costly has the points that have cost a reboot or a reload. One variant of a verb pays for all.
	costly map[familySpot]bool
	// failed has the calls out of a module that a trial has made fail.
	failed map[familyCall]bool
	// trials are keyed by the number of their inspection.
	trials map[int]pastTrial
}

type familySpot struct {
	family string
	spot
}

type pastTrial struct {
	*outcome
	tally *Tally
}

const heapLeak = "leak: library heap"

const (
	// A point that comes and goes is aimed at so often, and then counts as missed.
	maxAims = 4
	// maxPasses ends the sweep of a verb whose every call brings a new stack.
	maxPasses = 12
	// maxBreakdowns ends that of a verb during which the lab keeps breaking.
	maxBreakdowns = 3
)

// Run returns the findings of no verb.
func (s *Sweep) Run(verbs []Verb) (others []report.Finding, err error) {
	if s.Lab.Info().FailNth {
		s.belowLibrary = append(s.belowLibrary, inKernel)
	}
	if s.Lab.Info().SoftDevice != nil {
		s.belowLibrary = append(s.belowLibrary, inDevice)
	}
	if len(s.belowLibrary) == 0 {
		return nil, ErrNoInjection
	}
	if !s.Lab.Info().FailNth {
		s.OnStep("This kernel has no fault injection, so only the library's allocations and the device's commands " +
			"are failed")
	}
	s.trials, s.costly, s.failed = map[int]pastTrial{}, map[familySpot]bool{}, map[familyCall]bool{}
	var tallies []*Tally
	for _, verb := range verbs {
		tally := newTally(verb)
		tallies = append(tallies, tally)
		s.OnBegin(tally)
		if err := s.sweepVerb(tally); err != nil {
			return nil, err
		}
		s.OnVerb()
	}
	if s.Stack.Evidence != report.ModelEvidence {
		s.OnStep("Sweeping first use, on a driver that has just been loaded")
		for _, shortage := range s.belowLibrary {
			if err := s.sweepFirstUse(tallies, shortage); err != nil {
				return nil, err
			}
		}
	}
	for _, tally := range tallies {
		if err := s.insist(tally); err != nil {
			return nil, err
		}
	}
	return s.findLeakedMemory()
}

func inKernel(successes uint32) *wire.Shortage {
	return &wire.Shortage{Of: &wire.Shortage_KernelOperations{KernelOperations: successes}, Trace: true}
}

func inDevice(successes uint32) *wire.Shortage {
	return &wire.Shortage{Of: &wire.Shortage_Command{Command: &wire.Refusal{After: successes}}, Trace: true}
}

func inLibrary(successes uint32) *wire.Shortage {
	return &wire.Shortage{Of: &wire.Shortage_Mallocs{Mallocs: successes}, Trace: true}
}

func (s *Sweep) sweepVerb(tally *Tally) error {
	verb := tally.Verb
	for _, feature := range verb.needs {
		if !s.Lab.Info().Device.Advertises(feature) {
			tally.Unsupported = "the device does not advertise " + feature
			return nil
		}
	}
	if verb.request != nil {
		return s.sweepTraffic(tally)
	}
	control, err := s.control(tally, trial{verb: verb, shortage: inLibrary(wire.Never)})
	if tally.halted {
		return err
	}
	for _, misuse := range control.misuses {
		if err := s.recordEndings(tally, trial{verb: verb, misuse: misuse},
			func(*outcome) { tally.Misuses++ }); err != nil {
			return err
		}
	}
	// The control was a survey too.
	aimed, err := s.strikeNewPoints(tally, control.route, inLibrary, false)
	if err == nil && aimed {
		err = s.sweepPoints(tally, inLibrary, false)
	}
	for _, shortage := range s.belowLibrary {
		if err == nil {
			err = s.sweepPoints(tally, shortage, false)
		}
	}
	return err
}

// control calls the verb with no failure. What is new then, or ends the trial, would do so again at every point.
func (s *Sweep) control(tally *Tally, t trial) (*outcome, error) {
	o, err := s.record(tally, t)
	if tally.halted = err != nil || o.ruling.Verdict.Bad() || o.endedEarly || o.lacking != ""; err == nil {
		tally.control = o
		if o.lacking != "" {
			tally.Unsupported = o.lacking
		}
	}
	return o, err
}

// sweepPoints surveys the call and strikes each new point, until a survey finds none.
func (s *Sweep) sweepPoints(tally *Tally, shortage func(uint32) *wire.Shortage, fresh bool) error {
	for pass := 0; pass < maxPasses && !tally.halted; pass++ {
		survey, err := s.record(tally,
			trial{verb: tally.Verb, shortage: shortage(wire.Never), abandon: true, fresh: fresh})
		if err != nil {
			return err
		}
		if aimed, err := s.strikeNewPoints(tally, survey.route, shortage, fresh); err != nil || !aimed {
			return err
		}
	}
	return nil
}

// strikeNewPoints is one pass.
func (s *Sweep) strikeNewPoints(tally *Tally, route route, shortage func(uint32) *wire.Shortage,
	fresh bool) (aimed bool, err error) {
	tally.Passes++
	for index := range route {
		p := passage{route, index, shortage}
		tally.notePassage(p)
		at, wanted := tally.wants(route, index, fresh)
		if !wanted || tally.halted || s.costly[familySpot{tally.Verb.Family(), at}] {
			continue
		}
		// Either way of aiming may fail where the other does not. A sight takes seconds after a reload.
		t := p.trial(tally.Verb, (tally.aims[at]%2 == 0) != fresh)
		t.fresh, aimed = fresh, true
		tally.aims[at]++
		if err := s.strike(tally, p, t); err != nil {
			return aimed, err
		}
	}
	return aimed, nil
}

// recordEndings runs a trial, and if that left an object behind a refusal, once more with no retry.
func (s *Sweep) recordEndings(tally *Tally, t trial, count func(*outcome)) error {
	o, err := s.record(tally, t)
	if err != nil {
		return err
	}
	if count(o); o.changes && o.refused && !o.ruling.Verdict.Bad() {
		t.abandon = true
		_, err = s.record(tally, t)
	}
	return err
}

// record runs a trial, and adds what it found to the tally.
func (s *Sweep) record(tally *Tally, t trial) (*outcome, error) {
	defer func(began time.Time) { tally.Seconds += time.Since(began).Seconds() }(time.Now())
	// A library may rightly keep what it allocates once, but not again and again.
	const heapTrials = 3
	for trials := 1; ; trials++ {
		o, err := s.run(t)
		if err != nil {
			return nil, err
		}
		suspect := o.heap > 0 && !o.excused && !o.endedEarly
		if suspect && trials == heapTrials {
			leak := report.NewFinding(report.LeakFinding, heapLeak, "",
				fmt.Sprintf("blocks left by each of %d trials: %d", trials, o.heap))
			leak.Leaked = int64(o.heap)
			o.observed.Findings = append(o.observed.Findings, leak)
		}
		o.observed = o.blameAll(o.observed, tally.control)
		o.ruling, s.trials[o.inspection.Number] = s.Rule(o.observed), pastTrial{o, tally}
		if !suspect || trials == heapTrials || o.ruling.Verdict.Bad() {
			tally.add(o)
			s.OnTrial()
			return o, nil
		}
		// What it has seen counts, whatever the next one sees.
		tally.addFindings(o.ruling.Findings, o)
		t.warm = o.inspection.Replaced
	}
}

// sweepFirstUse surveys all verbs after one reload. A reload takes seconds, so only a
// verb that then shows a new point is swept with one before each trial.
func (s *Sweep) sweepFirstUse(tallies []*Tally, shortage func(uint32) *wire.Shortage) error {
	fresh := true
	for _, tally := range tallies {
		if tally.halted || tally.Unsupported != "" {
			continue
		}
		survey, err := s.record(tally,
			trial{verb: tally.Verb, shortage: shortage(wire.Never), abandon: true, fresh: fresh})
		if err != nil {
			return err
		}
		fresh = false
		for index := range survey.route {
			tally.notePassage(passage{survey.route, index, shortage})
		}
		for index := range survey.route {
			if _, wanted := tally.wants(survey.route, index, true); wanted {
				if err := s.sweepPoints(tally, shortage, true); err != nil {
					return err
				}
				break
			}
		}
	}
	return nil
}

// findLeakedMemory scans once, and again after it has rerun the trials of guests that died unscanned.
func (s *Sweep) findLeakedMemory() (others []report.Finding, err error) {
	for rerun := false; ; rerun = true {
		if slices.Contains(s.Stack.Monitors, agentpb.Kmemleak) {
			s.OnStep("Scanning for leaked memory")
		}
		scan := s.Lab.Leaks().ScanMemory()
		unload := s.Rule(scan.Unload)
		others = append(others, unload.Findings...)
		for _, leak := range scan.Leaks {
			leaked := judge.Observation{Findings: []report.Finding{leak.Finding}}
			if past, ok := s.trials[leak.Inspection]; !ok {
				others = append(others, s.Rule(leaked).Findings...)
			} else if !past.excused {
				past.tally.addLeak(leaked, past.outcome, s.Rule)
			}
		}
		if unload.Verdict == report.Error {
			return others, errors.New(unload.Reason)
		}
		if len(scan.Unscanned) == 0 {
			return others, nil
		} else if rerun {
			return others, errors.New("guests kept dying before they could be scanned for leaks")
		}
		s.OnStep(fmt.Sprintf("Rerunning %d trials, whose guest died before it was scanned", len(scan.Unscanned)))
		for _, unscanned := range scan.Unscanned {
			if past, ok := s.trials[unscanned.Inspection]; ok &&
				(!past.isSurvey() || past.outcome == past.tally.control) {
				if _, err := s.record(past.tally, past.trial); err != nil {
					return others, err
				}
			}
		}
	}
}
