package stress

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

var processes = []string{lab.Main, "second"}

// A phase is what goes on during an episode, beside the ordinary moves.
type phase struct {
	name string
	// faults have to fire in a run that has the phase.
	faults []string
	// One move in four is one of the extra ones.
	extra    []func(*generator)
	shortage func(*generator) *wire.Shortage
	squeezed bool
	// kills ends a process in the middle, and oom leaves that to the OOM killer.
	kills, oom bool
	crowded    bool
	// measures compares the device's capacity before and after, and lacks switches a capability off.
	measures, lacks bool
}

// Phases are the names that can be chosen.
func Phases() []string {
	return []string{"calm", "churn", "pressure", "device", "kills", "capacity", "crowd"}
}

// schedule is one round of the chosen phases, or of all. A crowd and a reload take as long as all else, so they are
// rare.
func schedule(chosen []string) []*phase {
	type moves = []func(*generator)
	calm := &phase{name: "calm"}
	churn := &phase{name: "churn", faults: []string{qpChurn},
		extra: moves{(*generator).churn, (*generator).destroyAgainstTimer}}
	short := &phase{name: "pressure", faults: []string{memoryPressure}, shortage: (*generator).memoryShortage,
		extra: moves{(*generator).newSRQ, (*generator).destroyPool}}
	squeeze := &phase{name: "pressure", shortage: (*generator).memoryShortage, squeezed: true}
	device := &phase{
		name: "device", faults: []string{deviceRefusal, deviceDelay, packetMishap},
		shortage: (*generator).commandShortage, extra: moves{(*generator).delayCommand, (*generator).mishap},
	}
	common := []*phase{
		calm, churn, short, device, {name: "kills", faults: []string{kill}, kills: true},
		{name: "kills", faults: []string{oomKill}, kills: true, oom: true},
		calm, squeeze, squeeze, device,
	}
	return slices.DeleteFunc(slices.Concat(
		common, []*phase{{name: "capacity", measures: true, shortage: (*generator).commandShortage}},
		common, []*phase{{name: "crowd", crowded: true}},
		common, common, []*phase{{name: "device", lacks: true}},
	), func(ph *phase) bool { return len(chosen) > 0 && !slices.Contains(chosen, ph.name) })
}

func (ph *phase) settings(l lab.Lab) *wire.DeviceSettings {
	const crowdTables = 4096
	switch device := l.Info().Device; {
	case l.Info().SoftDevice == nil:
	case ph.crowded && device.GetMaxQp() < crowdTables:
		return &wire.DeviceSettings{TableEntries: crowdTables}
	case ph.lacks && device.Advertises(wire.FeaturePacketCredits):
		return &wire.DeviceSettings{Without: []string{wire.FeaturePacketCredits}}
	}
	return nil
}

type move struct {
	weight int
	make   func(*generator)
}

func ordinaryMoves() []move {
	return []move{
		{8, (*generator).exchange}, {2, (*generator).poll}, {3, (*generator).settle},
		{2, func(g *generator) { g.connect() }},
		{2, (*generator).failQP}, {2, (*generator).reconnect}, {1, (*generator).destroyQP}, {1, (*generator).cycle},
		{1, func(g *generator) {
			g.onQP(&wire.QueryQp{})
		}}, {1, (*generator).misuseQP}, {1, (*generator).datagram}, {1, (*generator).staleKey},
		{2, (*generator).newSRQ}, {3, (*generator).arm}, {2, (*generator).resizeSRQ}, {2, (*generator).querySRQ},
		{2, (*generator).fillSRQ},
		{1, (*generator).destroySRQ}, {1, (*generator).resizeCQ}, {2, (*generator).destroyOther},
		{1, (*generator).readEvent}, {2, (*generator).holdEvents},
		{1, (*generator).borrow}, {1, (*generator).putBack}, {1, (*generator).destroyPool},
		{3, (*generator).race}, {1, (*generator).destroyAgainstTimer}, {1, (*generator).destroyAgainstEvent},
		{1, (*generator).resizeAgainstTraffic},
		{1, (*generator).stampede}, {1, (*generator).putAgainstGet}, {4, (*generator).attachAgainstAgeing},
		{2, (*generator).crossLimit},
	}
}

func (g *generator) repeat(times int, body func()) {
	for range times {
		body()
	}
}

// race has threads, of any of the processes, make the moves that need no look at a result.
func (g *generator) race() {
	lane := func() {
		g.moveOn()
		for range g.upTo(4) {
			choose(g, g.exchange, g.exchange, g.poll, g.cycle, g.failQP, g.destroyQP, g.reconnect, g.arm, g.resizeSRQ,
				g.querySRQ, g.readEvent, g.resizeCQ)()
		}
	}
	g.together(slices.Repeat([]func(){lane}, 2+g.IntN(3))...)
}

func (g *generator) churn() {
	lane := func() {
		g.moveOn()
		g.repeat(2, g.cycle)
	}
	g.together(lane, lane, lane)
}

func (g *generator) going() bool { return !g.p.ended() && time.Now().Before(g.deadline) }

// episode leaves some moves out and favours others. Runs of a few kinds of move reach deeper than an even mix.
func (g *generator) episode(crowd int) {
	if g.phase.squeezed {
		g.step(&replayfile.Step{Act: &replayfile.Step_Squeeze{Squeeze: true}})
	}
	if g.phase.measures {
		g.step(&replayfile.Step{Act: &replayfile.Step_Capacity{Capacity: &replayfile.Empty{}}})
	}
	g.longest, g.lastPSN = choose[uint32](g, 0, 0, 64, 3000, 40_000), lab.PSNs-2*psnRange*g.upTo(3)
	g.open(processes[0])
	if g.phase.kills || g.oneIn(2) {
		g.open(processes[1])
	} else if g.oneIn(3) {
		g.open(processes[0])
	}
	if g.phase.crowded {
		g.gather(crowd)
	}
	var deck []func(*generator)
	for _, m := range ordinaryMoves() {
		deck = append(deck, slices.Repeat([]func(*generator){m.make}, m.weight*choose(g, 0, 0, 1, 1, 4))...)
	}
	deck = append(deck, (*generator).exchange, (*generator).settle)
	if g.phase.lacks {
		deck = append(deck, slices.Repeat([]func(*generator){(*generator).misuseQP}, len(deck))...)
	}
	const moves = 60
	fatal := g.IntN(moves)
	for i := range moves {
		if !g.going() || !g.moveOn() {
			return
		}
		if g.phase.kills && i == fatal {
			g.killInFlight()
			continue
		}
		if len(g.phase.extra) > 0 && g.oneIn(4) {
			choose(g, g.phase.extra...)(g)
		} else {
			choose(g, deck...)(g)
		}
	}
}
