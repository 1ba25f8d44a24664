package faults

import (
	"flag"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
)

type rings struct{ disrupter }

func (rings) Name() string { return "rings" }

func (rings) Summary() string {
	return "has a process beside each spec or program write nonsense into its rings and doorbell records, and use them"
}

func (rings) Configure(*flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	return func(lab *harness.Lab) harness.Disturbance {
		rogue, racing := scenario.NewRogue(lab), lab.Rand().IntN(2) == 0
		return endEarly(lab, func() uint64 { return rogue.Strike(racing) })
	}
}
