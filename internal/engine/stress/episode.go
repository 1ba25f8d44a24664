package stress

import (
	"context"
	"errors"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/shared"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// An Episode takes a lab from nothing through some steps, and back to nothing.
type Episode struct {
	Seed     uint64
	Settings *wire.DeviceSettings
	replay.Outcome
	// Ruling is set by a run, and not by a replay.
	Ruling judge.Ruling
	// ByReference says that its check which has failed is of the plugin's pool, and not of the driver.
	ByReference bool
	// Abandoned says why the episode ended early, and shows nothing.
	Abandoned string

	inspection int
	// replaced says that it cost the guest.
	replaced bool
}

// Replay plays a file's steps on a lab that is ready.
func Replay(ctx context.Context, l lab.Lab, file *replayfile.File) *Episode {
	e := &Episode{Seed: file.GetSeed(), Settings: file.GetSettings()}
	squeezed := slices.ContainsFunc(file.GetSteps(), (*replayfile.Step).GetSqueeze)
	e.run(ctx, caller{lab: l, totals: NewTotals(), onTrip: func() {}}, file.GetSpared(), squeezed, func(p *player) {
		for _, step := range file.GetSteps() {
			p.play(step)
		}
	})
	if e.Abandoned != "" {
		e.Gaps = append(e.Gaps, judge.Gap{Reason: "it ended early: " + e.Abandoned})
	}
	return e
}

func (e *Episode) run(ctx context.Context, c caller, spared []string, squeezed bool, steps func(*player)) {
	l := c.lab
	p := &player{
		caller: c, ctx: ctx, settings: e.Settings, spared: spared, shared: isShared(l),
		objects: map[wire.Handle]thing{},
		traffic: traffic{sends: map[uint64]*send{}, receives: map[uint64]*receive{}, finished: map[uint64]bool{}},
	}
	// Filling memory takes seconds, so it stays full from one such episode to the next.
	if p.err = l.Begin(e.Seed, e.Settings); p.err == nil && !squeezed {
		p.err = l.Faults().Pressure.Set(false)
	}
	steps(p)
	inspection := l.Inspect(p.tearDown())
	e.Steps, e.KernelLog, e.inspection, e.replaced = p.played, inspection.KernelLog, inspection.Number,
		inspection.Replaced

	if e.Abandoned = p.abandoned; errors.As(p.err, new(shared.LimitError)) {
		e.Abandoned, p.err = p.err.Error(), nil
	}
	if e.Observation = inspection.Observation(p.err); p.symptom != "" {
		e.EndAt(p.symptom, p.detail)
		e.ByReference = p.byReference
	}
	if len(e.Findings)+len(e.Gaps) > 0 {
		e.Ops = p.trace()
	}
}
