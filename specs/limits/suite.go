// Package limits says what a driver must do at and beyond the limits that it reports.
package limits

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the LIMIT rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "limits",
		Summary:  "The limits that a device reports, and values near 2^31 and 2^32.",
		BothAPIs: true,
		Rules:    rules.Sorted(),
	}
}
