// Package firmware says how a driver must bear firmware that is slow, silent or noisy.
package firmware

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the FW rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "firmware",
		Summary:  "Commands that are slow or time out, stray interrupts, and errors in the device's memory.",
		Disrupts: true,
		Rules:    rules.Sorted(),
	}
}
