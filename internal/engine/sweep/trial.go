package sweep

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor/points"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A trial takes a new context through one call of a verb, and back to nothing.
type trial struct {
	verb Verb
	// The call meets a shortage, or has its arguments spoilt by the named misuse.
	shortage *wire.Shortage
	misuse   string
	// afterBytes stands in for the shortage if the verb is a work request.
	afterBytes uint32
	// aim is the point that the shortage is expected to strike. A survey has none.
	aim *wire.Point
	// sight, unless it is zero, narrows the aim.
	sight sight
	// abandon goes from the call straight to the teardown. A retry may repair what
	// a destroy would trip over.
	abandon bool
	// fresh reloads the driver first.
	fresh bool
	// warm has a new process call the verb once before, so that the library has what it keeps for good.
	warm bool
}

func (t trial) isSurvey() bool { return t.shortage != nil && t.aim == nil }

// An outcome is how a trial went.
type outcome struct {
	trial
	// route is what a survey passed, and point what a shortage struck.
	route []*wire.Point
	point *wire.Point
	// returned says that the call came back at all.
	returned, refused bool
	// lacking is set if the driver refused an optional verb that met no failure.
	lacking string
	// inDoubt says that this refusal may as well be a bug.
	inDoubt bool
	// changes says that the call works on an object that outlives a refusal.
	changes bool
	// mayHide says that closing the context could hide what the call has left. An object
	// that belongs to a PD cannot hide, since the PD would not go.
	mayHide bool
	misuses []string
	// excused says that we made a destroy fail, of which only a bug in the kernel is a finding.
	excused bool
	// closes says that the call is a context's close, which has nobody to tell of a failure.
	closes bool
	heap   int32
	// endedEarly says that a check or the lab has ended the trial early.
	endedEarly bool

	observed   judge.Observation
	ruling     judge.Ruling
	inspection lab.Inspection
	ops        func() []string
	// origin, calls and the rest are for a replay file. call is the op that was tried.
	origin  *replayfile.File
	calls   []*replayfile.Step
	call    *wire.Op
	witness exchange
}

// run returns an error only if the lab cannot go on.
func (s *Sweep) run(t trial) (*outcome, error) {
	if err := s.Ready(); err != nil {
		return nil, err
	}
	recorder := &replay.Recorder{Lab: s.Lab}
	begun := s.Lab.Begin(s.Seed, nil)
	if begun == nil && t.warm && t.verb.request == nil {
		st, o := s.newStage(s.Lab, t), &outcome{trial: trial{verb: t.verb, shortage: inLibrary(wire.Never)}}
		o.play(st)
		o.tearDown(st)
		begun = st.err
	}
	st := s.newStage(recorder, t)
	if st.err = begun; st.err == nil && t.fresh {
		st.err = recorder.Faults().Kernel.Reload()
	}
	o := &outcome{trial: t, ops: st.trace, origin: &replayfile.File{Stack: s.Origin, Seed: s.Seed}}
	if t.verb.request != nil {
		o.playTraffic(st)
	} else {
		o.play(st)
	}
	left := o.tearDown(st)
	o.inspection = s.Lab.Inspect(left)
	if o.heap, o.calls, o.witness = st.heap, recorder.Calls, st.witness; o.witness.op == nil && len(st.history) > 0 {
		o.witness = st.history[len(st.history)-1]
	}
	o.identify(s.Lab.Faults().Injected())
	o.observe(st)
	return o, s.Context.Err()
}

// newStage draws the same for each trial, so that one can be rerun alone.
func (s *Sweep) newStage(l lab.Lab, t trial) *stage {
	return &stage{script: &script{lab: l}, shape: t.verb.shape, random: rand.New(rand.NewPCG(s.Seed, 0))}
}

func (o *outcome) play(s *stage) {
	c := o.verb.prepare(s)
	destroys := c.op.GetDestroy() != nil || c.op.GetPoolDestroy() != nil
	o.closes = destroys && c.op.GetHandle() == s.context
	o.changes = c.op.GetModifyQp() != nil || c.op.GetModifySrq() != nil || c.op.GetResizeCq() != nil
	o.mayHide = destroys || c.op.GetModifySrq() != nil || c.op.GetAllocPd() != nil || c.op.GetCreateCq() != nil ||
		c.op.GetResizeCq() != nil || c.op.GetOpenXrcd() != nil || s.isXRC()
	op, forbidden := proto.CloneOf(c.op), false
	for _, misuse := range c.misuses {
		if o.misuses = append(o.misuses, misuse.name); misuse.name == o.misuse {
			misuse.spoil(op)
			forbidden = misuse.forbidden
		}
	}
	op.Shortage, o.call = o.shortage, op
	result := o.attempt(s, op)
	if result == nil {
		o.excused = destroys && o.point != nil
		return
	}

	switch o.returned, o.refused = true, result.Failed(); {
	case !o.refused && forbidden:
		s.symptom = o.misuse + " is accepted"
	case !o.refused && o.misuse != "":
		return // We cannot tell what the driver has made of it.
	case !o.refused:
	case o.misuse == "" && !result.GetStruck():
		s.symptom = fmt.Sprintf("%s fails with %s", op.Name(), result.Cause())
	case result.Cause() == wire.Errno_OK:
		s.symptom = "no error is set"
	case o.abandon:
	default:
		if o.excused = destroys; c.intact != nil {
			c.intact()
		}
		s.check("the retry", c.op, nil)
	}
	switch {
	case o.abandon:
	case c.use != nil:
		c.use()
	default:
		s.carry()
	}
}

// attempt makes the call, and notes the points that it passed or struck.
func (o *outcome) attempt(s *stage, op *wire.Op) (result *wire.Result) {
	if _, inKernel := o.shortage.GetOf().(*wire.Shortage_KernelOperations); inKernel && o.isSurvey() &&
		s.lab.Faults().Kernel != nil {
		if s.flush(); s.troubled() {
			return nil
		}
		route, err := s.lab.Faults().Kernel.DryRun(func() { result = s.try(op) })
		o.route, s.err = route, cmp.Or(s.err, err)
	} else if o.sight.frame != "" {
		result = s.trySighted(op, o.aim.GetKind(), o.sight)
	} else {
		result = s.try(op)
	}
	passed := result.GetPoints()
	switch {
	case o.isSurvey():
		o.route = append(o.route, passed...)
	case result.GetStruck() && len(passed) > 0:
		o.point = passed[len(passed)-1]
	case result.GetStruck(), s.err != nil:
		// Unless the lab knows better.
		o.point = o.aim
	}
	return result
}

func (o *outcome) identify(struck *wire.Point) {
	o.point = cmp.Or(struck, o.point)
	// Nothing can be done about an munmap that fails, and its mapping keeps the context open.
	o.excused = o.excused || points.SystemCall(o.point) == "munmap"
}

// tearDown counts objects before it closes the context, if that could hide a leak.
func (o *outcome) tearDown(s *stage) lab.Leftovers {
	if o.mayHide {
		s.destroyDownTo(1)
		if s.flush(); !s.troubled() {
			s.err = s.lab.Leaks().CheckObjects()
		}
		if o.identify(s.lab.Faults().Injected()); points.SystemCall(o.point) == "munmap" {
			return lab.InProcesses
		}
	}
	s.destroyDownTo(0)
	if s.flush(); s.troubled() {
		return lab.InProcesses
	}
	return lab.Nothing
}
