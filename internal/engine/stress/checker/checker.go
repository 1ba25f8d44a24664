// Package checker judges a history of stress. It is pure: no lab, no clock and no I/O.
//
// A [State] is what the records so far say of the target, and only [State.Add] changes it. A call that has to
// succeed takes effect when it is recorded, so that more can be queued behind it. Whoever makes a history reads the
// state to learn which calls could be judged, and what is still to be observed.
package checker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
)

// A Verdict is the first thing that went wrong, after which the state of the target is unknown. Zero is a pass.
type Verdict struct {
	// Symptom is the check that failed, in words that are the same from run to run.
	Symptom, Detail string
	// ByReference says that the check is of the plugin's pool, and not of the driver.
	ByReference bool
	// Abandoned says that something failed which cannot be held against the driver.
	Abandoned string
}

// A State is what a history has shown so far.
type State struct {
	*history.Setup
	Verdict
	objects
	traffic
	// Mishaps are armed in the device, and add to the time that a request may take.
	Mishaps []*wire.Mishap
	// Filled counts the objects of the present row of creates, and room is the longest row of each kind.
	Filled int
	room   map[wire.Object_Kind]int

	// pending are the calls that have not returned, and wanted those that should be made next.
	pending []*Call
	wanted  []*history.Record
	// These have the claims of the present race, and count the receives that it gives each SRQ.
	raceClaims   map[aspect][]claim
	raceReceives map[*SRQ]int
	// admitted saves asking a rule again, if its call is the next record.
	admitted *Call
	// destroying is the destroy that waits for its object's events to be acknowledged.
	destroying *Call
	// slept is how long no call has been made but sleeps and looks at a DCA pool.
	slept     time.Duration
	lowMemory bool
}

// Check judges a whole history.
func Check(h *history.History) Verdict {
	s := New(h.GetSetup())
	for _, record := range h.GetRecords() {
		s.Add(record)
	}
	return s.Verdict
}

// New returns the state before the first record.
func New(setup *history.Setup) *State {
	return &State{
		Setup: setup, room: map[wire.Object_Kind]int{}, raceClaims: map[aspect][]claim{}, raceReceives: map[*SRQ]int{},
		objects: objects{byHandle: map[wire.Handle]Any{}, numbered: map[uint32]*QP{}},
		traffic: traffic{sends: map[uint64]*send{}, receives: map[uint64]*receive{}, finished: map[uint64]bool{},
			comparing: map[uint64]string{}},
	}
}

// Add takes the next record, and returns the calls that it ends.
func (s *State) Add(r *history.Record) []*Call {
	c := s.admitted
	if r.Op != nil && (c == nil || c.Record != r || c.admittedOn != r.Thread) {
		c = s.Admit(r)
	}
	s.admitted = nil
	switch {
	case s.Ended():
	case r.Op != nil:
		s.begin(r, c)
	case r.Returns != nil:
		return s.end(r.GetReturns())
	case r.GetKill() != history.Kill_NONE:
		for _, o := range s.Live(func(o *Object) bool { return o.Process == r.GetProcess() }) {
			s.remove(o)
		}
	case r.GetMemoryPressure():
		s.lowMemory = true
	case r.Mishap != nil:
		s.Mishaps = append(s.Mishaps, r.GetMishap())
	case r.View != nil:
		s.checkView(r.GetView())
	case r.Packets != nil:
		s.checkPackets(r.GetPackets())
	case r.Aftermath != nil:
		s.endBlow(r.GetAftermath())
	case r.GetDrained():
		s.dropEnded()
	}
	return nil
}

func (s *State) begin(r *history.Record, c *Call) {
	if c == nil || len(c.Stop) > 0 || (c.Drain && len(s.ended) > 0) || c.Conflicts() || (c.Alone && r.Thread != 0) {
		s.Abandoned = "a call cannot be judged: " + r.GetOp().Name()
		return
	}
	if r.Op.GetSleep() == nil && r.Op.GetQueryDca() == nil {
		s.slept = 0
	}
	s.pending = append(s.pending, c)
	c.holdClaims()
	for memory, used := range c.used {
		memory.used = used
	}
	if !c.waitsForSuccess() {
		c.apply()
	}
}

func (s *State) end(returns *history.Returns) []*Call {
	calls := s.pending[:min(len(returns.GetCalls()), len(s.pending))]
	s.pending = s.pending[len(calls):]
	if len(s.pending) == 0 {
		clear(s.raceClaims)
		clear(s.raceReceives)
	}
	for i, c := range calls {
		c.Result = returns.GetCalls()[i].GetResult()
	}
	s.require(returns.GetBroken() || returns.GetStuckNs() == 0, "a verb on one of several threads does not return",
		"its thread was given %s", time.Duration(returns.GetStuckNs()))
	if returns.GetBroken() || s.Ended() {
		return calls
	}
	calls = slices.DeleteFunc(calls, func(c *Call) bool { return c.Result == nil })
	// In a race, a poll may see what a call did that was recorded after it.
	observes := func(c *Call) bool { return c.Thread != 0 && (c.Op.GetPoll() != nil || c.Op.GetGetEvent() != nil) }
	late := lists.Keep(calls, observes)
	calls = append(slices.DeleteFunc(calls, observes), late...)
	for i, c := range calls {
		c.judge(c.Result)
		if s.Ended() {
			return calls[:i+1]
		}
	}
	return calls
}

// Wanted hands over the probes that the results so far call for. They have to come before any other call.
func (s *State) Wanted() []*history.Record {
	wanted := s.wanted
	s.wanted = nil
	slices.SortStableFunc(wanted, func(a, b *history.Record) int { return cmp.Compare(a.Process, b.Process) })
	return wanted
}

// Probe is the record of a call that prepares or observes.
func Probe(process string, handle wire.Handle, verb wire.Verb) *history.Record {
	op := wire.On(handle, verb)
	op.StopOnFailure = true
	return &history.Record{Process: process, Purpose: history.Purpose_PROBE, Op: op}
}

// Ended reports whether there is a verdict other than a pass.
func (s *State) Ended() bool { return s.Symptom != "" || s.Abandoned != "" }

// ExtendedAPI can be spared as a rule can.
const ExtendedAPI = "the extended API"

// Spares reports whether a rule is not checked.
func (s *State) Spares(rule string) bool { return slices.Contains(s.Spared, rule) }

func (s *State) inKernel() bool { return s.Device.Advertises(wire.FeatureKernelVerbs) }

// Patience is how long nothing may happen before that is a symptom.
func (s *State) Patience() time.Duration { return time.Duration(s.PatienceNs) }

// require notes the symptom unless the condition holds.
func (s *State) require(holds bool, symptom, format string, arguments ...any) bool {
	if !holds && !s.Ended() {
		s.Symptom, s.Detail = symptom, fmt.Sprintf(format, arguments...)
	}
	return holds
}
