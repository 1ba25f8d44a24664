// Package rings says that a process can hurt only itself through the memory that it shares with a driver.
package rings

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the RING rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "rings",
		Summary:  "Nonsense in the rings and doorbell records that a process shares with the driver.",
		Disrupts: true,
		Rules:    rules.Sorted(),
	}
}
