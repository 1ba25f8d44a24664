package generator

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// The faults, as the report names them.
const (
	MemoryPressure = "memory-pressure"
	qpChurn        = "qp-churn"
	DeviceRefusal  = "device-refusal"
	DeviceDelay    = "device-delay"
	PacketMishap   = "packet-mishap"
	Kill           = "kill"
	OOMKill        = "oom-kill"
)

// tryShort may make an op during one of the phase's shortages.
func (g *Generator) tryShort(handle wire.Handle, verb wire.Verb) {
	if g.Phase.shortage != nil && g.thread == 0 && g.oneIn(2) {
		op := wire.On(handle, verb)
		op.Shortage = g.Phase.shortage(g)
		g.op(op)
	}
}

func (g *Generator) memoryShortage() *wire.Shortage {
	return choose(g,
		&wire.Shortage{Of: &wire.Shortage_Objects{Objects: choose[uint32](g, 0, 0, 1)}},
		&wire.Shortage{Of: &wire.Shortage_LockableBytes{LockableBytes: 1}},
		&wire.Shortage{Of: &wire.Shortage_Mallocs{Mallocs: g.Uint32N(4)}},
		&wire.Shortage{Of: &wire.Shortage_KernelOperations{KernelOperations: g.Uint32N(4 << g.IntN(4))}},
	)
}

func (g *Generator) commandShortage() *wire.Shortage {
	// A command that undoes something is left alone: what it was to free could not be held against the driver.
	action := choose(g, wire.Command_CREATE, wire.Command_CREATE, wire.Command_LEND, wire.Command_REMAP)
	return &wire.Shortage{Of: &wire.Shortage_Command{Command: &wire.Refusal{Action: action,
		After: g.Uint32N(2) * g.Uint32N(2)}}}
}

func (g *Generator) delayCommand() {
	delay := &wire.Refusal{After: g.Uint32N(4),
		DelayNs: int64(20*time.Millisecond) + g.Int64N(int64(60*time.Millisecond))}
	if g.step(&replayfile.Step{Act: &replayfile.Step_Delay{Delay: delay}}) {
		g.race()
	}
}

// impairLink loses, repeats or delays packets of a link, and has it carry some.
func (g *Generator) impairLink() {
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
	mishap.SourceQp = choose(g, q, q.Peer).Handle
	if g.step(&replayfile.Step{Act: &replayfile.Step_Mishap{Mishap: mishap}}) {
		g.exchangeOn(q)
		g.exchangeOn(q)
		g.settle()
	}
}

// killInFlight ends a process while its threads work.
func (g *Generator) killInFlight() {
	g.together(func() { g.repeat(3, g.exchange) }, func() { g.repeat(3, g.cycle) })
	kill := &replayfile.Kill{ByOomKiller: g.Phase.oom}
	if g.Phase.Name == Rings {
		kill.Scribble = &wire.Scribble{Seed: uint64(g.Uint32()), Words: 8 << g.IntN(5)}
	}
	g.step(&replayfile.Step{Act: &replayfile.Step_Kill{Kill: kill}})
}
