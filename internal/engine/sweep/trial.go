package sweep

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A trial takes a new context through one call of a tally's verb, and back to nothing.
type trial struct {
	tally *Tally
	// The call meets a shortage, or has the bad argument of this name.
	shortage    *wire.Shortage
	badArgument string
	// afterBytes stands in for the shortage if the verb is a work request.
	afterBytes uint32
	// expected is the point that the shortage is meant to fail. A dry run has none.
	expected *wire.Point
	filter   stackFilter
	// reset stands in for the shortage if the device is to be reset there.
	reset *wire.Disruption
	// abandon goes from the call straight to the teardown. A retry may repair what a destroy would trip over.
	abandon bool
	// fresh reloads the driver first.
	fresh bool
	// newProcess kills the plugin's first, since the kernel sets some things up once for each process.
	newProcess bool
	// warm has a new process call the verb once before, so that the library has what it keeps for good.
	warm bool
	// stepwise waits for the call's result before it goes on.
	stepwise bool

	// The rest is for an exercise. aim is nil in a run with no failure, and repeat is the command that fails it again.
	aim    *failpoints.Aim
	repeat string
	// usual is the tally's.
	usual workload.Outcome
	// isControl is set for the first run of all, and for its second chance, which convicts.
	isControl bool
	// checksAgain runs the program with no failure before and after. If it then fails only after, that replaces the
	// guest, and is a finding if the trial convicts.
	checksAgain, convicts bool
}

func (t trial) isDryRun() bool { return t.shortage != nil && t.expected == nil }

// An outcome is how a trial went.
type outcome struct {
	trial
	*script
	// call is the op under test, and badArguments names those that it can have.
	call         *wire.Op
	badArguments []string
	// queued is the call, if what follows it is in the same batch.
	queued *ops.Call
	// path is what a dry run passed, and point what has failed.
	path  path
	point *wire.Point
	// passed is what an exercise has passed, unless its aim has struck, and program is how that has ended.
	passed  []failpoints.Aim
	program workload.Outcome
	// failsAgain is what checksAgain has seen.
	failsAgain bool
	// returned says that the call came back at all.
	returned, refused bool
	// lacking is set if the driver lacks the verb, and inDoubt if its refusal may as well be a bug.
	lacking string
	inDoubt bool
	// changes says that the call works on an object that outlives a refusal.
	changes bool
	// mayHide says that closing the context could hide what the call has left.
	mayHide bool
	// excused says that we made a destroy fail, of which only a bug in the kernel is a finding.
	excused bool
	// closes says that the call is a context's close, which has nobody to tell of a failure.
	closes bool

	inspection lab.Inspection
	observed   judge.Observation
	ruling     judge.Ruling
	// recorded has the stack, the seed and all steps, for a replay file.
	recorded *replayfile.File
}

// mayLeakAlone is false of a run with no failure that is only like its verb's first.
func (o *outcome) mayLeakAlone() bool {
	return o == o.tally.control || !o.isDryRun() && (!o.tally.Verb.IsExercise() || o.aim != nil)
}

// endedEarly reports whether a check or the lab has cut the trial short.
func (o *outcome) endedEarly() bool { return o.ended() || o.inspection.Broken != nil }

func (o *outcome) evidence() *report.Failure {
	lines := slices.Collect(strings.Lines(o.program.Explain()))
	return &report.Failure{Ops: append(o.trace(), lists.Map(lines, strings.TrimSpace)...),
		KernelLog: o.inspection.KernelLog, Rerun: o.repeat}
}

// run returns an error only if the lab cannot go on.
func (w *worker) run(t trial) (o *outcome, err error) {
	// A guest that --keep has stopped at must not be replaced.
	if err := context.Cause(w.Context); err != nil {
		return nil, err
	}
	var findings []report.Finding
	w.meanwhile(func() { findings, err = w.lab.Ready() })
	if err := w.Judge(findings, err); err != nil {
		return nil, err
	}
	t.stepwise = w.stepwise
	began := time.Now()
	w.meanwhile(func() { o = w.try(t) })
	if w.atRisk += time.Since(began); o.inspection.Replaced {
		w.atRisk = 0
	}
	if o.queued != nil && status.Code(o.Err) == codes.Unimplemented {
		w.stepwise = true
		return w.run(t)
	}
	return o, w.Context.Err()
}

func (w *worker) try(t trial) *outcome {
	recorder := &replay.Recorder{Lab: w.lab}
	o := &outcome{trial: t, script: newScript(recorder)}
	var settings *wire.DeviceSettings
	if c := t.tally.Verb.Case; c != nil {
		settings = c.Settings()
	}
	o.Err = w.lab.Begin(w.Seed, settings)
	if o.Err == nil && t.warm && t.tally.Verb.prepare != nil {
		warmUp := &outcome{trial: trial{tally: t.tally, shortage: inLibrary(wire.Never)}, script: newScript(w.lab)}
		warmUp.play(w.lab, w.Seed)
		o.Err = warmUp.Err
	}
	if o.Err == nil && t.newProcess {
		w.lab.Faults().Kill(lab.Main)()
	}
	if o.Err == nil && t.fresh {
		o.Err = recorder.Faults().Kernel.Reload()
	}
	o.inspection = w.lab.Inspect(o.play(w.lab, w.Seed))
	o.recorded = &replayfile.File{Stack: w.Origin, Seed: w.Seed, Steps: recorder.Calls}
	if o.queued != nil && o.queued.Result == nil {
		o.noteResult(nil, false)
	}
	o.identifyPoint()
	o.observe(w.info.Profile)
	test := cover.Test{Group: t.tally.Verb.Name, Name: t.tally.Verb.Name}
	if cause := o.cause(); cause.Failure != report.NoFailure {
		test.Name = cause.String()
	}
	w.lab.Info().Cover.Credit(test)
	return o
}

func (o *outcome) play(plain lab.Lab, seed uint64) lab.Leftovers {
	verb := o.tally.Verb
	f := newFixture(o.script, verb.qp, seed)
	switch {
	case verb.IsExercise() && o.Err != nil:
	case verb.Case != nil:
		return o.playCase(*verb.Case)
	case verb.reload != nil:
		o.playReload(*verb.reload, seed)
	case verb.request != nil:
		o.playTraffic(f, *verb.request)
	case o.reset != nil:
		o.playReset(plain, verb.prepare(f), seed)
	default:
		o.playCall(f, verb.prepare(f))
	}
	return o.tearDown()
}

func (o *outcome) identifyPoint() {
	o.point = cmp.Or(o.lab.Faults().Injected(), o.point)
	o.excused = o.excused || o.inMunmap()
}

// inMunmap is of a failure about which nothing can be done, and whose mapping keeps the context open.
func (o *outcome) inMunmap() bool { return failpoints.SystemCall(o.point) == "munmap" }

// tearDown counts objects before it closes the context, if that could hide a leak.
func (o *outcome) tearDown() lab.Leftovers {
	if o.mayHide {
		o.destroy(func(each *object) bool { return each.Kind != wire.Object_CONTEXT })
		o.Flush()
		if !o.ended() {
			o.Err = o.lab.Leaks().CheckObjects()
		}
		o.identifyPoint()
		if o.inMunmap() {
			return lab.InProcesses
		}
	}
	o.destroy(func(*object) bool { return true })
	o.Flush()
	if o.ended() {
		return lab.InProcesses
	}
	return lab.Nothing
}
