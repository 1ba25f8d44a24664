// Package sweep fails, in turn, each allocation, user copy and device command of each verb, and checks
// what the driver and its library are left with. A verb's case is in the file of its subject, such as mr.go.
// A program, a probe and a removal are no op, and exercise.go sweeps those.
package sweep

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// Rule is the one that all results of a sweep have.
const Rule = "SWEEP"

// These are for a kernel that cannot be swept, on a device that cannot either.
var (
	ErrNoInjection = errors.New(
		"the kernel has no fault injection; a sweep needs debug, a source tree, or a kernel built like them")
	ErrNoInjector = errors.New("a program or a probe is swept by a module of rdmacheck's; give debug or a source tree")
)

// A Sweep deals its verbs out to labs of one kind. It calls its functions one at a time.
type Sweep struct {
	Context context.Context
	// Labs work side by side. The first is ready, and each other starts when there is work for it.
	Labs []lab.Lab
	// Origin is the stack as a replay file names it.
	Origin *replayfile.Stack
	Seed   uint64
	// Points, if any, are the only ones to fail in a program or a probe. See [failpoints.Aim.Matches].
	Points []string
	// Reset, unless it is NONE, strikes at each command, and nothing else is injected.
	Reset wire.Disruption_Kind
	// Rule is the judge's, and Judge is given what has come of making a lab ready.
	Rule  func(judge.Observation) judge.Ruling
	Judge func([]report.Finding, error) error
	// Repeat gives the command that fails the point with this label again.
	Repeat func(verb Verb, label string) string
	// OnBegin gets each verb's tally, which changes with each trial. OnVerb is told when that verb's
	// first sweep has ended, and OnStep of what takes long after those.
	OnBegin, OnTrial, OnVerb func(*Tally)
	OnStep                   func(string)

	// info is that of the first lab.
	info lab.Info
	// belowLibrary has the layers in which the labs can inject there.
	belowLibrary []layer

	// mutex is held by the one worker that is not waiting for its lab, and covers the tallies too.
	mutex sync.Mutex
	// changed is for a worker that has nothing to do, and may yet be of help.
	changed sync.Cond
	tallies []*Tally
	// begun counts the tallies that a worker has taken.
	begun int
	// stepwise says that the plugin has refused an op that runs only after a refusal.
	stepwise bool
	// said has the steps that OnStep has been told of.
	said []string
	// others are the findings of no verb.
	others []report.Finding
	// err says that a lab cannot go on. No trial starts after it.
	err error
}

// Run returns the findings of no verb.
func (s *Sweep) Run(verbs []Verb) (others []report.Finding, err error) {
	s.info, s.changed.L = s.Labs[0].Info(), &s.mutex
	if err := s.chooseLayers(verbs); err != nil {
		return nil, err
	}
	s.tallies = newTallies(verbs)
	var workers sync.WaitGroup
	// The first takes the first verb, since its lab is ready.
	s.mutex.Lock()
	for _, l := range s.Labs[1:] {
		workers.Go(func() {
			s.mutex.Lock()
			defer s.mutex.Unlock()
			newWorker(s, l).work()
		})
	}
	newWorker(s, s.Labs[0]).work()
	s.mutex.Unlock()
	workers.Wait()
	return s.others, s.err
}

func (s *Sweep) chooseLayers(verbs []Verb) error {
	if s.Reset != wire.Disruption_NONE {
		return nil
	}
	inKernelToo, lack := s.info.FailNth, ErrNoInjection
	if s.info.Node != nil && inKernelToo && !s.info.Injector && slices.ContainsFunc(verbs, Verb.IsExercise) {
		inKernelToo, lack = false, ErrNoInjector
	}
	switch {
	case !inKernelToo && s.info.SoftDevice == nil:
		return lack
	case !s.info.FailNth && s.info.Stack.InKernel:
		s.say("This kernel has no fault injection, so only the device's commands are failed")
	case !s.info.FailNth:
		s.say("This kernel has no fault injection, so only the device's commands are failed, " +
			"and in a verb the library's allocations")
	case !inKernelToo:
		s.say("This kernel was not built here, so in a program or a probe only the device's commands are failed")
	}
	if s.info.FailNth {
		s.belowLibrary = []layer{inKernel}
	}
	if s.info.SoftDevice != nil {
		s.belowLibrary = append(s.belowLibrary, inDevice)
	}
	return nil
}

// say tells of a step once, however many labs take it.
func (s *Sweep) say(step string) {
	if !slices.Contains(s.said, step) {
		s.said = append(s.said, step)
		s.OnStep(step)
	}
}
