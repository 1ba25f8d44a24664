// Package reset says what a driver owes its users when their device goes.
package reset

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the RESET rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "reset",
		Summary:  "Resets, removals and unloads of a device whose users hold objects.",
		Disrupts: true,
		Rules:    rules.Sorted(),
	}
}
