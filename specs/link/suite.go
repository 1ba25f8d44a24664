// Package link says how a driver must follow its network interface.
package link

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the LINK rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "link",
		Summary:  "A port that goes down, addresses that come and go, and a network device that is changed or deleted.",
		Disrupts: true,
		Rules:    rules.Sorted(),
	}
}
