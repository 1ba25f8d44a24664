package stress

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// The faults, as the report names them.
const (
	memoryPressure = "memory-pressure"
	qpChurn        = "qp-churn"
	deviceRefusal  = "device-refusal"
	deviceDelay    = "device-delay"
	packetMishap   = "packet-mishap"
	kill           = "kill"
	oomKill        = "oom-kill"
)

func canFire(l lab.Lab, fault string) bool {
	switch fault {
	case deviceRefusal:
		return l.Info().SoftDevice != nil
	case packetMishap:
		return l.Info().SoftDevice != nil && l.Info().Device.Advertises(wire.FeatureRC)
	case deviceDelay:
		return l.Info().SoftDevice != nil && l.Info().Node != nil
	case oomKill:
		return l.Info().Cgroups
	}
	return true
}

// tryShort makes an op during one of the phase's shortages, unless a sweep has shown that error path to be faulty.
func (g *generator) tryShort(op *wire.Op) {
	if g.phase.shortage == nil || g.thread != 0 || !g.oneIn(2) {
		return
	}
	op.Shortage = g.phase.shortage(g)
	if sparing, spared := g.faulty.Spares(op, op.GetShortage()); !spared {
		g.op(op)
	} else if g.p.canCause(op.GetShortage()) {
		g.p.totals.Uninjected = report.AddSparings(g.p.totals.Uninjected, sparing)
	}
}

func (g *generator) memoryShortage() *wire.Shortage {
	return choose(g,
		&wire.Shortage{Of: &wire.Shortage_Objects{Objects: choose[uint32](g, 0, 0, 1)}},
		&wire.Shortage{Of: &wire.Shortage_LockableBytes{LockableBytes: 1}},
		&wire.Shortage{Of: &wire.Shortage_Mallocs{Mallocs: g.Uint32N(4)}},
		&wire.Shortage{Of: &wire.Shortage_KernelOperations{KernelOperations: g.Uint32N(4 << g.IntN(4))}},
	)
}

func (g *generator) commandShortage() *wire.Shortage {
	// A command that undoes something is left alone: what it was to free could not be held against the driver.
	action := choose(g, wire.Command_CREATE, wire.Command_CREATE, wire.Command_LEND, wire.Command_REMAP)
	return &wire.Shortage{Of: &wire.Shortage_Command{Command: &wire.Refusal{Action: action,
		After: g.Uint32N(2) * g.Uint32N(2)}}}
}

func (g *generator) delayCommand() {
	delay := &wire.Refusal{After: g.Uint32N(4),
		DelayNs: int64(20*time.Millisecond) + g.Int64N(int64(60*time.Millisecond))}
	if g.step(&replayfile.Step{Act: &replayfile.Step_Delay{Delay: delay}}) {
		g.race()
	}
}

// mishap loses, repeats or delays packets of a link, and has it carry some.
func (g *generator) mishap() {
	q := g.linked()
	if q == nil {
		return
	}
	const late, all = int64(time.Millisecond), 1 << 20
	mishap := choose(g,
		&wire.Mishap{After: g.Uint32N(8), LateNs: []int64{late}},
		&wire.Mishap{After: g.Uint32N(8), LateNs: []int64{0, late}, More: g.Uint32N(4)},
		&wire.Mishap{LateNs: []int64{late, late}, More: all},
		&wire.Mishap{LateNs: []int64{late}, More: all},
		&wire.Mishap{After: g.Uint32N(8)},
	)
	mishap.SourceQp = choose(g, q, q.peer).handle
	if g.step(&replayfile.Step{Act: &replayfile.Step_Mishap{Mishap: mishap}}) {
		g.exchangeOn(q)
		g.exchangeOn(q)
		g.settle()
	}
}

// killInFlight ends a process while its threads work.
func (g *generator) killInFlight() {
	g.together(func() { g.repeat(3, g.exchange) }, func() { g.repeat(3, g.cycle) })
	g.step(&replayfile.Step{Act: &replayfile.Step_Kill{Kill: &replayfile.Kill{ByOomKiller: g.phase.oom}}})
}
