package faults

import (
	"flag"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
)

type deviceReset struct{ disrupter }

func (deviceReset) Name() string { return "device-reset" }

func (deviceReset) Summary() string {
	return "resets, removes or unbinds the device under the objects of each spec or program"
}

func (deviceReset) Configure(flags *flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	kinds := kindOption(flags, scenario.Resets...)
	return func(lab *harness.Lab) harness.Disturbance {
		// A driver may take seconds to act on these two.
		blow := draw(lab, kinds(lab), wire.Disruption_FATAL_ERROR, wire.Disruption_SURPRISE_REMOVAL)
		lose := []func(*harness.Lab, kind){scenario.LoseIdle, scenario.LoseBusy}[lab.Rand().IntN(2)]
		return newDisruption(lab, nil, blow, func() uint64 {
			lose(lab, blow)
			return 1
		})
	}
}
