package main

import (
	"log"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
)

// reset compares the time from a blow to a device that is ready for the next spec with that of a new guest.
func (b bench) reset() {
	for _, plugin := range drivers {
		log.Printf("Resets and reboots of %s, in turn", plugin)
		b.resetsOf(plugin)
	}
}

func (b bench) resetsOf(plugin string) {
	const rounds = 5
	vm, _ := b.stockGuest(plugin)
	l := lab.New(b.ctx, vm)
	defer l.Close()
	must(l.Ready())
	stack := l.Info().Stack
	stack.Plugin, stack.Target = plugin, "vm"
	printHeading(stack.Describe())
	for _, kind := range scenario.Resets {
		// These two cost what the driver waits for an answer that never comes.
		if kind == wire.Disruption_FATAL_ERROR || kind == wire.Disruption_SURPRISE_REMOVAL ||
			l.Info().WhyNot(kind) != "" {
			continue
		}
		var resets, reboots []float64
		for seed := range uint64(rounds) {
			reboots = append(reboots, secondsOf(func() {
				l.Inspect(lab.Unknown)
				must(l.Ready())
			}))
			check(l.Begin(seed, nil))
			resets = append(resets, secondsOf(func() { resetOnce(l, &wire.Disruption{Kind: kind, Seed: seed}) }))
		}
		comparePairs(kind.Name(), "%8.3f s", resets, reboots, "0.33")
	}
}

func resetOnce(l lab.Lab, reset *wire.Disruption) {
	check(l.Faults().Disruptions.Start(reset))
	must(l.Faults().Disruptions.End(reset.GetKind()))
	if seen := l.Inspect(lab.Nothing); seen.Replaced {
		failf("%s has cost the guest: %v", reset.GetKind().Name(), seen.Findings)
	}
	must(l.Ready())
}
