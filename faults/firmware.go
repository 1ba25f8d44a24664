package faults

import (
	"flag"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
)

type firmware struct{ disrupter }

func (firmware) Name() string { return "firmware" }

func (firmware) Summary() string {
	return "has an emulated device answer commands late or after their timeout, and interrupt late, twice or for " +
		"nothing"
}

func (firmware) Configure(flags *flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	const timeout = wire.Disruption_COMMAND_TIMEOUT
	kinds := kindOption(flags, wire.Disruption_SLOW_COMMANDS, wire.Disruption_STRAY_INTERRUPTS,
		wire.Disruption_MEMORY_ERROR, timeout)
	return func(lab *harness.Lab) harness.Disturbance {
		// A timeout takes a quarter of a minute.
		const timeoutOdds = 100
		lasting := kinds(lab)
		timesOut := slices.Contains(lasting, timeout) && (len(lasting) == 1 || lab.Rand().IntN(timeoutOdds) == 0)
		lasting = slices.DeleteFunc(lasting, func(k kind) bool { return k == timeout })
		if !timesOut {
			return newDisruption(lab, lasting, wire.Disruption_NONE, nil)
		}
		return newDisruption(lab, lasting, timeout, func() uint64 { return scenario.TimeOut(lab) })
	}
}
