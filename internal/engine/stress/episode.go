package stress

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/aftermath"
	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/runner"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/sharedhost"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// An Episode takes a lab from nothing through some steps, and back to nothing.
type Episode struct {
	Seed     uint64
	Settings *wire.DeviceSettings
	replay.Outcome
	// Ruling is set by a run, and not by a replay.
	Ruling judge.Ruling
	// Verdict is the checker's. An episode is also abandoned at a limit of a shared machine.
	checker.Verdict

	inspection lab.Inspection
}

// Replay plays a file's steps on a lab that is ready.
func Replay(ctx context.Context, l lab.Lab, file *replayfile.File) *Episode {
	e, totals := &Episode{Seed: file.GetSeed(), Settings: file.GetSettings()}, NewTotals()
	totals.Spared = file.GetSpared()
	p := e.begin(ctx, l, totals, slices.ContainsFunc(file.GetSteps(), (*replayfile.Step).GetSqueeze), func() {})
	if slices.ContainsFunc(file.GetSteps(), func(s *replayfile.Step) bool {
		return s.GetDisruption() != nil || s.GetKill().GetScribble() != nil
	}) {
		p.followHoldings()
	}
	for _, step := range file.GetSteps() {
		p.play(step)
	}
	e.end(p)
	if e.Abandoned != "" {
		e.Gaps = append(e.Gaps, judge.Gap{Reason: "it ended early: " + e.Abandoned})
	}
	return e
}

func (e *Episode) begin(ctx context.Context, l lab.Lab, totals *Totals, lowMemory bool, onTrip func()) *player {
	err := l.Begin(e.Seed, e.Settings)
	// Filling memory takes seconds, so it stays full from one such episode to the next.
	if err == nil && !lowMemory {
		err = l.Faults().Pressure.Set(false)
	}
	info := l.Info()
	p := &player{ctx: ctx, target: target{Info: info, lab: l, onTrip: onTrip}, tally: tally{Totals: totals}}
	p.State = checker.New(&history.Setup{
		Device: info.Device, Profile: info.Profile, Settings: e.Settings, Spared: totals.Spared,
		Shared:     slices.ContainsFunc(info.Stack.Machines, func(m report.Machine) bool { return !m.Dedicated }),
		PatienceNs: int64(info.Scale(3 * time.Second)),
	})
	p.runner = runner.New(p.target, p.record)
	p.runner.Err = err
	return p
}

// followHoldings comes before the first step.
func (p *player) followHoldings() {
	p.target.holdings = aftermath.Holdings{}
	err := p.runner.Err
	p.runner = runner.New(p.target, p.record)
	p.runner.Err = err
}

func (e *Episode) end(p *player) {
	left := p.tearDown()
	// A disruption may have done harm that no monitor sees.
	if left != lab.Nothing && p.target.holdings != nil && p.target.Node != nil {
		left = lab.InKernel
	}
	e.inspection = p.target.lab.Inspect(left)
	e.Steps, e.KernelLog, e.Verdict = p.played, e.inspection.KernelLog, p.Verdict
	err := p.runner.Err
	if errors.As(err, new(sharedhost.LimitError)) {
		e.Abandoned = err.Error()
	}
	if e.Abandoned != "" || p.Ended() {
		err = nil
	}
	e.Observation = e.inspection.Observation(err)
	if p.Symptom != "" {
		e.EndAt(p.Symptom, p.Detail)
	}
	if len(e.Findings)+len(e.Gaps) > 0 {
		e.Ops = p.tally.trace()
	}
}
