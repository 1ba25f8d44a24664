// Package packets says what must hold over a link that loses, repeats and delays.
package packets

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the PKT rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "packets",
		Summary:  "Reliable connections over a link that loses, repeats, reorders and delays packets.",
		Disrupts: true,
		Rules:    rules.Sorted(),
	}
}
