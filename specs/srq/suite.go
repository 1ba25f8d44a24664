// Package srq says how a shared receive queue must behave.
package srq

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the SRQ rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "srq",
		Summary:  "Shared receive queues, as the verbs API and the InfiniBand transport define them.",
		Needs:    []string{wire.FeatureSRQ},
		Responds: true,
		BothAPIs: true,
		Rules:    rules.Sorted(),
	}
}

const (
	rc = wire.QpType_RC
	ud = wire.QpType_UD

	limitReached = wire.EventType_SRQ_LIMIT_REACHED
)

var resizable = harness.Needs(wire.FeatureSRQResize)

// freshSRQ returns an SRQ of the usual size that is made anew before each of a rule's specs.
func freshSRQ(lab *harness.Lab) *traffic.SRQ {
	return traffic.Fresh(lab, func(*harness.Lab) traffic.SRQ { return *traffic.Open(lab).NewSRQ() })
}
