// Package session is one spec's use of the lab: its ops, checks and faults. Its
// methods end the spec through Ginkgo, and are called from the spec's goroutine.
package session

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onsi/ginkgo/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Slot holds the session of the spec that is running. Spec bodies are built
// before any session exists, and close over the slot.
type Slot struct{ current *Session }

// Current returns the running spec's session.
func (s *Slot) Current() *Session {
	if s.current == nil {
		panic("the lab is there only while a spec runs, not while specs are being declared")
	}
	return s.current
}

// Config is what a session starts from.
type Config struct {
	Lab     lab.Lab
	Profile *wire.Profile
	Known   known.List
	// Strict says that what is known fails too.
	Strict bool
	// Required lists the features whose lack is a failure.
	Required []string
	Rule     string
	// LendsSRQs and LendsDCAPools say which of the spec's objects a fault may use.
	LendsSRQs, LendsDCAPools bool
	// API is as a result has it. NoTraffic says that the rule has claimed to need only one.
	API       string
	NoTraffic bool
	Rand      *rand.Rand
	// FarDevice is nil unless a peer has one end of the connections. Responds says that the spec's own end is the
	// responder.
	FarDevice *wire.Device
	Responds  bool
}

// A Disturbance is a fault at work on one spec.
type Disturbance interface {
	Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result
	Pause()
	Resume()
	Stop() (fired uint64, active time.Duration)
}

type activeFault struct {
	name string
	// disrupts says that it is stopped last.
	disrupts bool
	Disturbance
}

// Session is one spec under one fault.
type Session struct {
	Config
	// NearReclaim says that a fault wants the target kept close to reclaim.
	NearReclaim bool

	processes []*Process
	ends      ends
	faults    []activeFault
	paused    bool
	// begun says that the lab has started the spec.
	begun bool
	// unsure says that the trackers may be wrong.
	unsure   bool
	fixtures []func()
	// disruptions are under way.
	disruptions []wire.Disruption_Kind
	// wasSpoiled says that one of them may have done harm that no monitor sees.
	wasSpoiled bool
	trace      []step
	outcome    Outcome
	left       lab.Leftovers
}

// An Outcome is what a session has to say of its spec.
type Outcome struct {
	Checks []report.Check
	Faults []report.Fault
	Spared []report.Sparing
	// NotRun is Unsupported or Skipped, if the spec was ended as such. Why is set if it was not ended for that.
	NotRun report.Verdict
	Why    string
	// Findings and Gaps are those of a program.
	Findings []report.Finding
	Gaps     []judge.Gap
	// Broken is set if the lab, and no check, ended the spec.
	Broken error
}

// Begin makes a new session the current one.
func (s *Slot) Begin(config Config) *Session {
	s.current = &Session{Config: config, left: lab.InProcesses}
	s.current.ends = ends{session: s.current, owners: map[wire.Handle]*Process{}, made: map[wire.Handle]*Pending{}}
	return s.current
}

// Start has the lab begin the spec, on a device with these settings if there are any.
func (s *Session) Start(settings *wire.DeviceSettings) {
	// A driver may crash as it is reloaded for these settings, which Inspect must see.
	err := s.Lab.Begin(s.Rand.Uint64(), settings)
	s.begun = status.Code(err) != codes.Unimplemented
	s.BreakOn(err)
}

// Need ends the spec unless the device advertises the features.
func (s *Session) Need(features ...string) { s.needOf("the device", s.Lab.Info().Device, features) }

func (s *Session) needOf(name string, device *wire.Device, features []string) {
	missing := slices.DeleteFunc(slices.Clone(features), device.Advertises)
	for _, feature := range missing {
		if slices.Contains(s.Required, feature) {
			ginkgo.Fail(fmt.Sprintf("%s does not advertise %s, which --require demands%s", name, feature,
				lab.WhyLacking(device, feature)))
		}
	}
	if len(missing) > 0 {
		s.NotRun(report.Unsupported, name+" does not advertise "+missing[0]+lab.WhyLacking(device, missing[0]))
	}
}

// Inspect ends the spec, and returns what the monitors saw of it.
func (s *Session) Inspect() lab.Inspection {
	if !s.begun {
		return lab.Inspection{}
	}
	switch wentWrong := func(c report.Check) bool { return c.Verdict != report.Pass }; {
	case s.wasSpoiled && s.left == lab.InProcesses:
		s.left = lab.InKernel
	case s.wasSpoiled && s.left == lab.Nothing && slices.ContainsFunc(s.outcome.Checks, wentWrong):
		s.left = lab.Unknown
	}
	return s.Lab.Inspect(s.left)
}

// LeaveAsIs has Inspect spare the spec's processes and objects, which then go with the guest.
func (s *Session) LeaveAsIs() { s.left = lab.InKernel }

// FailsAsStrict reports whether the spec has gone on past a known deviation that is to fail it.
func (s *Session) FailsAsStrict() bool {
	return s.Strict && slices.ContainsFunc(s.outcome.Checks, func(c report.Check) bool {
		return c.Verdict == report.Deviation
	})
}

// Outcome returns what is known so far.
func (s *Session) Outcome() Outcome { return s.outcome }

// Patience is how long to wait for what must happen.
func (s *Session) Patience() time.Duration { return s.Lab.Info().Scale(time.Second) }

// PatienceFor is far shorter if a known list expects the check to observe that its wait was in vain.
func (s *Session) PatienceFor(check, inVain string) time.Duration {
	if _, expected := s.Known.Deviation(s.Rule, s.API, check, inVain); expected && !s.Strict {
		return s.Patience() / 20
	}
	return s.Patience()
}

// Quiet is how long to watch for what must not happen.
func (s *Session) Quiet() time.Duration { return s.Lab.Info().Scale(5 * time.Millisecond) }

// Disturb puts a fault to work until TearDown.
func (s *Session) Disturb(name string, disrupts bool, disturbance Disturbance) {
	s.faults = append(s.faults, activeFault{name, disrupts, disturbance})
}

// Spares reports whether a known list keeps an op from a shortage, and counts that.
func (s *Session) Spares(op *wire.Op, shortage *wire.Shortage) bool {
	sparing, spared := s.Known.Spares(op, shortage)
	if !spared || s.Strict {
		return false
	}
	s.outcome.Spared = report.AddSparings(s.outcome.Spared, sparing)
	return true
}

// Faults counts those that are at work.
func (s *Session) Faults() int { return len(s.faults) }

// Quietly runs body with every fault paused.
func (s *Session) Quietly(body func()) {
	if s.paused {
		body()
		return
	}
	s.Flush()
	s.paused = true
	for _, fault := range s.faults {
		fault.Pause()
	}
	body()
	s.Flush()
	for _, fault := range s.faults {
		fault.Resume()
	}
	s.paused = false
}

// Flush runs the ops that wait in any process's queue.
func (s *Session) Flush() {
	for _, process := range s.processes {
		process.flush()
	}
}

// AddFixture notes that something of the spec's runs in the kernel until stop is called.
func (s *Session) AddFixture(stop func()) {
	s.fixtures, s.left = append(s.fixtures, stop), lab.InKernel
}

// TearDown stops the faults and destroys what is left. Every destroy must succeed.
func (s *Session) TearDown() {
	if s.unsure || !s.begun {
		return
	}
	s.Flush()
	s.paused = true
	s.stopFaults(false)
	for _, stop := range slices.Backward(s.fixtures) {
		stop()
	}
	s.stopFaults(true)
	if slices.ContainsFunc(s.disruptions, wire.Disruption_Kind.LosesDevice) {
		s.DestroyAll()
	}
	for _, kind := range slices.Backward(slices.Clone(s.disruptions)) {
		s.Recover(kind)
	}
	for _, process := range s.processes {
		process.destroyObjects()
	}
	s.BreakOn(s.Lab.Leaks().CheckObjects())
	for _, process := range s.processes {
		process.closeContexts()
	}
	if s.left = lab.Nothing; len(s.outcome.Findings)+len(s.outcome.Gaps) > 0 {
		s.left = lab.Unknown
	}
}

func (s *Session) stopFaults(disrupters bool) {
	for _, fault := range slices.Backward(s.faults) {
		if fault.disrupts == disrupters {
			fired, active := fault.Stop()
			s.outcome.Faults = append(s.outcome.Faults,
				report.Fault{Name: fault.name, Fired: fired, Seconds: active.Seconds()})
		}
	}
}

// NotRun ends the spec as Unsupported or Skipped.
func (s *Session) NotRun(verdict report.Verdict, reason string) {
	s.outcome.NotRun = verdict
	ginkgo.Skip(reason, 1)
}

// BreakOn ends the spec if a call into the lab failed.
func (s *Session) BreakOn(err error) {
	if err == nil {
		return
	}
	if status.Code(err) == codes.Unimplemented {
		s.NotRun(report.Skipped, status.Convert(err).Message())
	}
	if s.outcome.Broken == nil {
		s.outcome.Broken = err
	}
	ginkgo.Fail(fmt.Sprint("the lab broke: ", err), 1)
}
