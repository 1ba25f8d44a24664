package sweep

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor/points"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// recording leaves out the teardown, unless that is what went wrong. A replay makes its own.
func (o *outcome) recording(finding report.Finding) []byte {
	file := replayfile.New(finding, o.inspection.KernelLog, o.origin.GetStack(), o.origin.GetSeed())
	file.Trial = &replayfile.Trial{Title: finding.Headline(), Point: o.point}
	for _, call := range o.calls {
		step := proto.CloneOf(call)
		step.Cause = step.GetCause() || (call.GetOp() != nil && call.GetOp() == o.call)
		witnessed := call.GetOp() != nil && call.GetOp() == o.witness.op && finding.Kind == report.CheckFinding
		if file.Steps = append(file.Steps, step); witnessed {
			step.Symptom = &wire.Result{Returned: o.witness.result.GetReturned(), Errno: o.witness.result.GetErrno(),
				Value: o.witness.result.GetValue()}
			break
		}
	}
	for last := len(file.Steps) - 1; last >= 0 && file.Steps[last].GetOp().GetDestroy() != nil &&
		!file.Steps[last].GetCause() && file.Steps[last].GetSymptom() == nil; last-- {
		file.Steps = file.Steps[:last]
	}
	encoded, _ := file.Encode() // Its ops have been sent, and its text is printable.
	return encoded
}

// Replay plays the trial of a file. It aims anew, since the points of a verb shift from boot to boot.
func Replay(l lab.Lab, ready func() error, file *replayfile.File) *replay.Outcome {
	file = proto.CloneOf(file)
	i := slices.IndexFunc(file.GetSteps(), func(step *replayfile.Step) bool {
		return step.GetCause() && step.GetOp().GetShortage() != nil
	})
	point := file.GetTrial().GetPoint()
	if i < 0 || point == nil {
		result, _ := playSteps(l, ready, file, trial{})
		return result
	}
	op := file.GetSteps()[i].GetOp()
	shortage, index := inKernel, op.GetShortage().GetKernelOperations()
	switch of := op.GetShortage().GetOf().(type) {
	case *wire.Shortage_Mallocs:
		shortage, index = inLibrary, of.Mallocs
	case *wire.Shortage_Command:
		shortage, index = inDevice, of.Command.GetAfter()
	}
	for aims := 1; ; aims++ {
		op.Shortage = shortage(wire.Never)
		result, survey := playSteps(l, ready, file.With(file.GetSteps()[:i+1]), trial{})
		candidates := route(survey.route).like(point, int(index))
		if len(candidates) == 0 {
			// The call may not have come so far, and what else is wrong with it may be the finding.
			op.Shortage = shortage(index)
			result, _ = playSteps(l, ready, file, trial{})
		}
		struck, gaps := len(candidates) > 0, []judge.Gap(nil)
		for _, candidate := range candidates {
			op.Shortage = shortage(uint32(candidate))
			var played *outcome
			if result, played = playSteps(l, ready, file,
				passage{survey.route, candidate, shortage}.trial(Verb{}, aims > 1)); result.Has(file) {
				return result
			}
			struck, gaps = struck && siteOf(played.point) == siteOf(survey.route[candidate]),
				append(gaps, result.Gaps...)
		}
		if !struck {
			gaps = append(gaps, judge.Gap{Reason: "its point was not hit: " + points.Name(point)})
		}
		if result.Gaps = gaps; struck || aims == maxAims || result.Has(file) {
			return result
		}
	}
}

// Control returns the file without what its trial did to the call. That must not show the finding.
func Control(file *replayfile.File) *replayfile.File {
	file = proto.CloneOf(file)
	file.Steps = slices.DeleteFunc(file.Steps, func(step *replayfile.Step) bool {
		return step.GetCause() && step.GetOp().GetShortage() == nil
	})
	for _, step := range file.GetSteps() {
		if step.GetCause() {
			step.GetOp().Shortage, step.Cause = nil, false
		}
	}
	return file
}

// A replayer skips each op that names what is not there, so that any subset of the steps can be played.
type replayer struct {
	*script
	outcome
	title  string
	played []*replayfile.Step
	exist  map[wire.Handle]bool
}

// playSteps takes only the aim and the sight of t.
func playSteps(l lab.Lab, ready func() error, file *replayfile.File, t trial) (*replay.Outcome, *outcome) {
	if err := ready(); err != nil {
		return replay.Broken(err), &outcome{}
	}
	r := &replayer{script: &script{lab: l}, outcome: outcome{trial: trial{aim: t.aim, sight: t.sight}, mayHide: true},
		title: file.GetTrial().GetTitle(), exist: map[wire.Handle]bool{}}
	r.err = l.Begin(file.GetSeed(), nil)
	for steps := file.GetSteps(); len(steps) > 0; {
		steps = r.playSome(steps)
	}
	inspection := l.Inspect(r.tearDown(&stage{script: r.script}))
	result := &replay.Outcome{Steps: r.played, Observation: inspection.Observation(r.err),
		KernelLog: inspection.KernelLog, Ops: r.trace()}
	if r.symptom != "" {
		result.EndAt(r.symptom, "")
	} else if r.script.heap > 0 && r.title == heapLeak {
		result.Findings = append(result.Findings, report.NewFinding(report.LeakFinding, heapLeak, "", ""))
	}
	r.identify(l.Faults().Injected())
	return result, &r.outcome
}

// playSome plays the first step, or all that are under it, and returns the rest.
func (r *replayer) playSome(steps []*replayfile.Step) []*replayfile.Step {
	step, rest := steps[0], steps[1:]
	if step.GetOp() != nil {
		r.playOp(step)
		return rest
	}
	if r.flush(); r.troubled() {
		return nil
	}
	r.played = append(r.played, step)
	reloads := step.GetReload() != nil && len(r.exist) == 0
	switch {
	case r.lab.Faults().Kernel == nil && (reloads || step.GetStarve() > 0):
		r.err = status.Error(codes.Unimplemented, "the model has no kernel")
	case reloads:
		r.err = r.lab.Faults().Kernel.Reload()
	case step.GetStarve() > 0:
		err := r.lab.Faults().Kernel.FailSlab(step.GetStarve(), func() {
			for ; len(rest) > 0 && rest[0].GetOp() != nil; rest = rest[1:] {
				r.playOp(rest[0])
			}
			r.flush()
		})
		r.err = cmp.Or(r.err, err)
	}
	return rest
}

func (r *replayer) playOp(step *replayfile.Step) {
	op, whole := step.GetOp(), true
	makes := op.Creates() || op.GetCreatePool() != nil
	ops.Rename(op, func(handle wire.Handle) wire.Handle {
		whole = whole && r.exist[handle] != (makes && handle == op.GetHandle())
		return handle
	})
	if !whole || r.troubled() {
		return
	}
	r.played = append(r.played, step)
	var result *wire.Result
	switch {
	case step.GetCause():
		r.shortage = op.GetShortage()
		if never := uint32(wire.Never); !slices.Contains([]uint32{r.shortage.GetKernelOperations(),
			r.shortage.GetMallocs(), r.shortage.GetCommand().GetAfter()}, never) {
			r.aim = cmp.Or(r.aim, &wire.Point{})
		}
		result = r.attempt(&stage{script: r.script}, op)
	case step.GetSymptom() != nil, !op.GetStopOnFailure():
		result = r.try(op)
	default:
		r.must(op)
	}
	if step.GetSymptom() != nil && result != nil && gist(result) == gist(step.GetSymptom()) {
		r.symptom = r.title
	}
	if !result.Failed() && (makes || op.GetDestroy() != nil) {
		r.exist[op.GetHandle()] = makes
	}
	for _, srq := range op.GetPoolInit().GetSrqs() {
		r.exist[srq] = !result.Failed()
	}
}

// gist leaves out of a result what differs from run to run.
func gist(result *wire.Result) string {
	var completions []string
	for _, c := range result.GetCompletions().GetEntries() {
		completions = append(completions, fmt.Sprint(c.GetId(), c.GetStatus(), c.GetLength()))
	}
	slices.Sort(completions)
	srq, pool := result.GetSrq(), result.GetPool()
	return fmt.Sprint(result.Failed(), result.Cause(), completions, result.GetEvent() != nil, result.GetEvent().
		GetType(), result.GetBorrowed(), result.GetComparison().GetDifferingBytes() > 0, result.GetQp().GetState(),
		srq.GetMaxWr(), srq.GetLimit(), pool.GetFree(), pool.GetBorrowed())
}
