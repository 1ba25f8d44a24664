package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// recording leaves out the teardown, unless that is what went wrong. A replay makes its own.
func (o *outcome) recording(finding report.Finding) []byte {
	file := replayfile.New(finding, o.inspection.KernelLog, o.recorded.GetStack(), o.recorded.GetSeed())
	file.Trial = &replayfile.Trial{Title: finding.Headline(), Point: o.point}
	needed := 0
	for _, recorded := range o.recorded.GetSteps() {
		if last := len(file.Steps) - 2; o.reset != nil && last >= 0 && file.Steps[last].GetDisruption() != nil {
			break // The call is the last step.
		}
		op, step := recorded.GetOp(), proto.CloneOf(recorded)
		step.Cause = step.GetCause() || (op != nil && op == o.call)
		file.Steps = append(file.Steps, step)
		showsIt := op != nil && op == o.last.Op && finding.Kind == report.CheckFinding
		if showsIt || step.GetCause() || op.GetDestroy() == nil {
			needed = len(file.Steps)
		}
		if last := o.last.Result; showsIt {
			step.Symptom = &wire.Result{Returned: last.GetReturned(), Errno: last.GetErrno(), Value: last.GetValue()}
			break
		}
	}
	encoded, _ := file.With(file.Steps[:needed]).Encode() // Its ops have been sent, and its text is printable.
	return encoded
}

// Replay plays the trial of a file. It finds the point anew, since those of a verb shift from boot to boot.
func Replay(l lab.Lab, ready func() error, file *replayfile.File) *replay.Outcome {
	file = proto.CloneOf(file)
	i := slices.IndexFunc(file.GetSteps(), func(step *replayfile.Step) bool {
		return step.GetCause() && step.GetOp().GetShortage() != nil
	})
	point := file.GetTrial().GetPoint()
	if i < 0 || point == nil {
		return playSteps(l, ready, file, trial{}).result
	}
	op := file.GetSteps()[i].GetOp()
	in, index := layerOf(op.GetShortage())
	for attempts := 1; ; attempts++ {
		op.Shortage = in(wire.Never)
		passed := playSteps(l, ready, file.With(file.GetSteps()[:i+1]), trial{}).path
		candidates := passed.like(point, int(index))
		var result *replay.Outcome
		if len(candidates) == 0 {
			// The call may not have come so far, and what else is wrong with it may be the finding.
			op.Shortage = in(index)
			result = playSteps(l, ready, file, trial{}).result
		}
		hit, gaps := len(candidates) > 0, []judge.Gap(nil)
		for _, candidate := range candidates {
			t := injection{passed, candidate, in}.trial(attempts > 1, false)
			op.Shortage = t.shortage
			played := playSteps(l, ready, file, t)
			result = played.result
			if result.Has(file) {
				return result
			}
			hit = hit && callSite(played.point) == callSite(t.expected)
			gaps = append(gaps, result.Gaps...)
		}
		if !hit {
			gaps = append(gaps, judge.Gap{Reason: "its point was not hit: " + failpoints.Name(point)})
		}
		result.Gaps = gaps
		if hit || attempts == maxAttempts || result.Has(file) {
			return result
		}
	}
}

// Control returns the file without what its trial did to the call. That must not show the finding.
func Control(file *replayfile.File) *replayfile.File {
	var steps []*replayfile.Step
	for _, step := range proto.CloneOf(file).GetSteps() {
		if step.GetCause() && step.GetOp().GetShortage() != nil {
			step.GetOp().Shortage, step.Cause = nil, false
		}
		if !step.GetCause() {
			steps = append(steps, step)
		}
	}
	return file.With(steps)
}

// A replayer skips each op that names what is not there, so that any subset of the steps can be played.
type replayer struct {
	outcome
	title  string
	result *replay.Outcome
}

func playSteps(l lab.Lab, ready func() error, file *replayfile.File, t trial) *replayer {
	if err := ready(); err != nil {
		return &replayer{result: replay.Broken(err)}
	}
	result := &replay.Outcome{}
	r := &replayer{outcome{trial: t, script: newScript(l), mayHide: true}, file.GetTrial().GetTitle(), result}
	r.Err = l.Begin(file.GetSeed(), nil)
	readdress(file.GetSteps(), l.Info().Device)
	for steps := r.playOps(file.GetSteps()); len(steps) > 0; {
		steps = r.playOps(r.playFault(steps[0], steps[1:]))
	}
	inspection := l.Inspect(r.tearDown())
	r.identifyPoint()
	result.Observation, result.KernelLog, result.Ops = inspection.Observation(r.Err), inspection.KernelLog, r.trace()
	if r.symptom != "" {
		result.EndAt(r.symptom, "")
	} else if r.heap > 0 && r.title == heapLeak {
		result.Findings = append(result.Findings, report.NewFinding(report.LeakFinding, heapLeak, "", ""))
	}
	return r
}

// readdress lets what was recorded on an InfiniBand port play on one of RoCE. A trial's LID is always its port's own.
func readdress(steps []*replayfile.Step, device *wire.Device) {
	for _, step := range steps {
		to := cmp.Or(step.GetOp().GetModifyQp().GetAddress(), step.GetOp().GetCreateAh().GetAddress())
		if to.GetLid() != 0 && device.GetEthernet() {
			to.Lid, to.Gid = 0, device.GetAddress().GetGid()
		}
	}
}

// playOps returns the steps from the first that is no op.
func (r *replayer) playOps(steps []*replayfile.Step) []*replayfile.Step {
	for ; len(steps) > 0 && steps[0].GetOp() != nil; steps = steps[1:] {
		if r.objects.Fits(steps[0].GetOp()) && !r.ended() {
			r.playOp(steps[0])
		}
	}
	return steps
}

// playFault plays a step that is no op, with any ops that are under it, and returns the rest.
func (r *replayer) playFault(step *replayfile.Step, rest []*replayfile.Step) []*replayfile.Step {
	r.Flush()
	if r.ended() {
		return nil
	}
	r.result.Steps = append(r.result.Steps, step)
	if reset := step.GetDisruption(); reset != nil {
		return r.playUnder(reset, rest)
	}
	switch kernel, reloads := r.lab.Faults().Kernel, step.GetReload() != nil && r.objects.Made == 0; {
	case !reloads && step.GetStarve() == 0:
	case kernel == nil:
		r.Err = errors.New("the model has no kernel")
	case reloads:
		r.Err = kernel.Reload()
	default:
		err := kernel.FailSlab(step.GetStarve(), func() {
			rest = r.playOps(rest)
			r.Flush()
		})
		r.Err = cmp.Or(r.Err, err)
	}
	return rest
}

// playUnder plays ops beside a reset, and then does what follows that in a trial.
func (r *replayer) playUnder(reset *wire.Disruption, rest []*replayfile.Step) []*replayfile.Step {
	r.startReset(reset)
	rest = r.playOps(rest)
	if r.survive(r.lab, reset.GetKind()); !r.ended() {
		newFixture(r.script, qpKind{}, reset.GetSeed()).sendMessage()
	}
	return rest
}

func (r *replayer) playOp(step *replayfile.Step) {
	r.result.Steps = append(r.result.Steps, step)
	var result *wire.Result
	switch op := step.GetOp(); {
	case step.GetCause():
		r.shortage = op.GetShortage()
		if _, successes := layerOf(r.shortage); successes != wire.Never {
			r.expected = cmp.Or(r.expected, &wire.Point{})
		}
		result = r.attempt(op)
		r.notePoints(result)
	case step.GetSymptom() != nil, !op.GetStopOnFailure():
		result = r.try(op)
	case op.GetPoolInit() != nil:
		// Only the result says which SRQs the pool has.
		r.must(op)
		r.Flush()
		r.objects.Enter(op, r.last.Result)
	default:
		r.must(op)
	}
	if step.GetSymptom() != nil && result != nil && gist(result) == gist(step.GetSymptom()) {
		r.symptom = r.title
	}
}

// gist leaves out of a result what differs from run to run.
func gist(result *wire.Result) string {
	completions := lists.Map(result.GetCompletions().GetEntries(),
		func(c *wire.Completion) string { return fmt.Sprint(c.GetId(), c.GetStatus(), c.GetLength()) })
	slices.Sort(completions)
	event, srq, pool := result.GetEvent(), result.GetSrq(), result.GetPool()
	return fmt.Sprint(result.Failed(), result.Cause(), completions, event != nil, event.GetType(),
		result.GetComparison().GetDifferingBytes() > 0, result.GetQp().GetState(),
		srq.GetMaxWr(), srq.GetLimit(), result.GetBorrowed(), pool.GetFree(), pool.GetBorrowed())
}
