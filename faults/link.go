package faults

import (
	"flag"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
)

type link struct{ disrupter }

func (link) Name() string { return "link" }

func (link) Summary() string {
	return "has addresses come and go beside each spec or program, and then takes its link down, changes or deletes it"
}

func (link) Configure(flags *flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	kinds := kindOption(flags, slices.Concat(scenario.LinkChanges, scenario.Deletions,
		[]kind{wire.Disruption_ADDRESS_CHURN})...)
	return func(lab *harness.Lab) harness.Disturbance {
		possible := kinds(lab)
		lasting := lists.Keep(possible, func(k kind) bool { return !k.Spoils() })
		blows := lists.Keep(possible, kind.Spoils)
		if len(blows) == 0 {
			return newDisruption(lab, lasting, wire.Disruption_NONE, nil)
		}
		// A driver may look at its carrier only once a second.
		blow := draw(lab, blows, wire.Disruption_CARRIER_LOSS)
		return newDisruption(lab, lasting, blow, func() uint64 {
			scenario.ChangeLink(lab, blow)
			return 1
		})
	}
}
