package generator

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

var processes = []string{lab.Main, "second"}

// A Phase is what goes on during an episode, beside the ordinary moves.
type Phase struct {
	Name string
	// Faults have to fire in a run that has the phase.
	Faults []string
	// One move in four is one of the extra ones.
	extra     []func(*Generator)
	shortage  func(*Generator) *wire.Shortage
	LowMemory bool
	// kills ends a process in the middle, and oom leaves that to the OOM killer.
	kills, oom bool
	crowded    bool
	// measures compares the device's capacity before and after, and lacks switches a capability off.
	measures, lacks bool
	// kinds are its disruptions. rarely says that a blow among them falls in few of its episodes.
	kinds  []kind
	rarely bool
}

// Disrupts reports whether it has any. Its name is then that of their fault.
func (ph *Phase) Disrupts() bool { return len(ph.kinds) > 0 }

// Schedule is one round of the chosen phases, or of all. A crowd and a reload take as long as all else, so they are
// rare.
func Schedule(chosen []string) []*Phase {
	type extras = []func(*Generator)
	calm := &Phase{Name: "calm"}
	churn := &Phase{Name: "churn", Faults: []string{qpChurn},
		extra: extras{(*Generator).churn, (*Generator).destroyAgainstTimer}}
	short := &Phase{Name: "pressure", Faults: []string{MemoryPressure}, shortage: (*Generator).memoryShortage,
		extra: extras{(*Generator).newSRQ, (*Generator).destroyPool}}
	full := &Phase{Name: "pressure", shortage: (*Generator).memoryShortage, LowMemory: true}
	device := &Phase{
		Name: "device", Faults: []string{DeviceRefusal, DeviceDelay, PacketMishap},
		shortage: (*Generator).commandShortage, extra: extras{(*Generator).delayCommand, (*Generator).impairLink},
	}
	common := []*Phase{
		calm, churn, short, device, {Name: "kills", Faults: []string{Kill}, kills: true},
		{Name: "kills", Faults: []string{OOMKill}, kills: true, oom: true},
		calm, full, full, device,
	}
	return slices.DeleteFunc(slices.Concat(
		common, []*Phase{{Name: "capacity", measures: true, shortage: (*Generator).commandShortage}},
		common, []*Phase{{Name: "crowd", crowded: true}},
		disruptive, common, disruptive, common, []*Phase{{Name: "device", lacks: true}},
	), func(ph *Phase) bool { return len(chosen) > 0 && !slices.Contains(chosen, ph.Name) })
}

// Settings are for a device that is built on the software NIC.
func (ph *Phase) Settings(device *wire.Device) *wire.DeviceSettings {
	const crowdTables = 4096
	switch {
	case ph.crowded && device.GetMaxQp() < crowdTables:
		return &wire.DeviceSettings{TableEntries: crowdTables}
	case ph.lacks && device.Advertises(wire.FeaturePacketCredits):
		return &wire.DeviceSettings{Without: []string{wire.FeaturePacketCredits}}
	}
	return nil
}

// A move makes a few steps. Its weight says how often it is drawn.
type move struct {
	weight int
	make   func(*Generator)
}

// moves are the ordinary ones. A file adds its own by appending them in an init function.
var moves = []move{
	{8, (*Generator).exchange}, {2, (*Generator).poll}, {3, (*Generator).settle},
	{2, func(g *Generator) { g.connect() }}, {2, (*Generator).failQP}, {2, (*Generator).reconnect},
	{1, (*Generator).destroyQP}, {1, (*Generator).cycle}, {1, func(g *Generator) { g.onQP(&wire.QueryQp{}) }},
	{1, (*Generator).misuseQP}, {1, (*Generator).datagram}, {1, (*Generator).staleKey},
	{2, (*Generator).newSRQ}, {3, (*Generator).arm}, {2, (*Generator).resizeSRQ}, {2, (*Generator).querySRQ},
	{2, (*Generator).fillSRQ}, {1, (*Generator).destroySRQ}, {1, (*Generator).resizeCQ},
	{2, (*Generator).destroyOther}, {1, (*Generator).readEvent}, {2, (*Generator).holdEvents},
	{1, (*Generator).borrow}, {1, (*Generator).putBack}, {1, (*Generator).destroyPool},
	{3, (*Generator).race}, {1, (*Generator).destroyAgainstTimer}, {1, (*Generator).destroyAgainstEvent},
	{1, (*Generator).resizeAgainstTraffic}, {1, (*Generator).contendForSRQ}, {1, (*Generator).putAgainstGet},
	{4, (*Generator).attachAgainstAgeing}, {2, (*Generator).crossLimit}, {1, (*Generator).reregister},
	{2, (*Generator).notify}, {1, (*Generator).bindWindow}, {1, (*Generator).rarity},
}

func (g *Generator) repeat(times int, body func()) {
	for range times {
		body()
	}
}

// race has threads, of any of the processes, make the moves that need no look at a result.
func (g *Generator) race() {
	lane := func() {
		g.moveOn()
		for range g.upTo(4) {
			choose(g, g.exchange, g.exchange, g.poll, g.cycle, g.failQP, g.destroyQP, g.reconnect, g.arm, g.resizeSRQ,
				g.querySRQ, g.readEvent, g.resizeCQ)()
		}
	}
	g.together(slices.Repeat([]func(){lane}, 2+g.IntN(3))...)
}

func (g *Generator) churn() {
	lane := func() {
		g.moveOn()
		g.repeat(2, g.cycle)
	}
	g.together(lane, lane, lane)
}

// Episode leaves some moves out and favours others. Runs of a few kinds of move reach deeper than an even mix.
func (g *Generator) Episode(crowd int) {
	if g.Phase.LowMemory {
		g.step(&replayfile.Step{Act: &replayfile.Step_Squeeze{Squeeze: true}})
	}
	if g.Phase.measures {
		g.step(&replayfile.Step{Act: &replayfile.Step_Capacity{Capacity: &replayfile.Empty{}}})
	}
	blows := g.startLasting()
	g.longest, g.lastPSN = choose[uint32](g, 0, 0, 64, 3000, 40_000), ops.PSNs-2*checker.PSNRange*g.upTo(3)
	g.open(processes[0])
	if g.Phase.kills || g.oneIn(2) {
		g.open(processes[1])
	} else if g.oneIn(3) {
		g.open(processes[0])
	}
	if g.Phase.crowded {
		g.crowd(crowd)
	}
	var deck []func(*Generator)
	for _, m := range moves {
		deck = append(deck, slices.Repeat([]func(*Generator){m.make}, m.weight*choose(g, 0, 0, 1, 1, 4))...)
	}
	deck = append(deck, (*Generator).exchange, (*Generator).settle)
	if g.Phase.lacks {
		deck = append(deck, slices.Repeat([]func(*Generator){(*Generator).misuseQP}, len(deck))...)
	}
	const draws = 60
	fatal := g.IntN(draws)
	for i := range draws {
		if !g.Going() || !g.moveOn() {
			return
		}
		switch {
		case g.Phase.kills && i == fatal:
			g.killInFlight()
		case len(blows) > 0 && i == fatal:
			g.strike(choose(g, blows...))
		case len(g.Phase.extra) > 0 && g.oneIn(4):
			choose(g, g.Phase.extra...)(g)
		default:
			choose(g, deck...)(g)
		}
	}
}
