// Package peer plays the other end of a software driver's wire, packet by packet.
package peer

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the PEER rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name: "peer",
		Summary: "What a software driver of RoCE sends and answers, seen by a peer that the spec plays packet by " +
			"packet.",
		Disrupts: true,
		Rules:    rules.Sorted(),
	}
}
