// Package memory says what a key gives access to, and when.
package memory

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the MEM rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "memory",
		Summary:  "Regions and windows: their rights, their bounds and the pages behind them.",
		Responds: true,
		BothAPIs: true,
		Rules:    rules.Sorted(),
	}
}
