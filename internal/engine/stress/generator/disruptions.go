package generator

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

type kind = wire.Disruption_Kind

// Rings is the fault of a process that spoils its queues.
const Rings = "rings"

// Packets is the fault of a wire that loses, repeats and delays them.
const Packets = "packets"

// disruptive has the phases that are named for their fault, and the kinds of each. One that takes a driver seconds
// stands once, and the others more often.
var disruptive = []*Phase{
	{Name: "device-reset", kinds: slices.Concat([]kind{wire.Disruption_FATAL_ERROR, wire.Disruption_SURPRISE_REMOVAL},
		slices.Repeat([]kind{wire.Disruption_FUNCTION_RESET, wire.Disruption_FIRMWARE_RESET,
			wire.Disruption_GLOBAL_RESET, wire.Disruption_UNBIND, wire.Disruption_UNLOAD}, 3))},
	{Name: "firmware", kinds: []kind{wire.Disruption_SLOW_COMMANDS, wire.Disruption_STRAY_INTERRUPTS,
		wire.Disruption_MEMORY_ERROR, wire.Disruption_COMMAND_TIMEOUT}, rarely: true},
	{Name: "events", kinds: []kind{wire.Disruption_EVENTS_AT_CREATE, wire.Disruption_EVENTS_AT_DESTROY,
		wire.Disruption_EVENTS_AT_DESTROY}},
	{Name: "link", kinds: []kind{wire.Disruption_ADDRESS_CHURN, wire.Disruption_CARRIER_LOSS,
		wire.Disruption_INTERFACE_DOWN, wire.Disruption_ADDRESS_LOSS, wire.Disruption_MAC_CHANGE,
		wire.Disruption_MTU_CHANGE, wire.Disruption_NETDEV_DELETION, wire.Disruption_NAMESPACE_DELETION}},
	{Name: Packets, kinds: []kind{wire.Disruption_PACKET_NOISE}},
	{Name: Rings, kinds: []kind{wire.Disruption_CORRUPT_RINGS}, kills: true},
}

// FaultOf is empty for a kind that stress does not play.
func FaultOf(k kind) string {
	if i := slices.IndexFunc(disruptive, func(ph *Phase) bool { return slices.Contains(ph.kinds, k) }); i >= 0 {
		return disruptive[i].Name
	}
	return ""
}

// WhyNot says why a target can have none of the phase's disruptions, and is empty if it can or there are none.
func (ph *Phase) WhyNot(whyNot func(kind) string) string {
	reasons := lists.Map(ph.kinds, whyNot)
	if len(reasons) == 0 || slices.Contains(reasons, "") {
		return ""
	}
	return reasons[0]
}

func (g *Generator) disrupt(d *wire.Disruption) bool {
	d.Seed = uint64(g.Uint32())
	return g.step(&replayfile.Step{Act: &replayfile.Step_Disruption{Disruption: d}})
}

// startLasting starts those of the phase's kinds that every call has to survive, and returns the others.
func (g *Generator) startLasting() (blows []kind) {
	const rarity = 8
	for _, k := range g.Phase.kinds {
		if !checker.IsBlow(k) {
			g.disrupt(&wire.Disruption{Kind: k})
		} else if g.Can(k) {
			blows = append(blows, k)
		}
	}
	if g.Phase.rarely && !g.oneIn(rarity) {
		return nil
	}
	return blows
}

// strike has a blow fall while threads work, and goes on in a new context.
func (g *Generator) strike(k kind) {
	lane := func(move func()) func() {
		return func() {
			g.repeat(3, func() {
				g.sleepUpTo(20 * time.Millisecond)
				move()
			})
		}
	}
	g.together(lane(g.exchange), lane(g.cycle), lane(g.cycle))
	d := &wire.Disruption{Kind: k}
	switch {
	case k == wire.Disruption_COMMAND_TIMEOUT:
		d.At = &wire.Refusal{Action: wire.Command_CREATE}
	case k.IsOwnReset() && g.oneIn(2):
		d.At = &wire.Refusal{After: g.Uint32N(16)}
	}
	g.linkWasHit = FaultOf(k) == "link" && !k.LosesDevice()
	if g.disrupt(d) && g.Going() && g.moveOn() {
		g.exchange()
		g.settle()
	}
}
