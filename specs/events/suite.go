// Package events says where a driver must take each asynchronous event.
package events

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the EVENT rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "events",
		Summary:  "Each asynchronous event, and those that come as their object is created or destroyed.",
		Disrupts: true,
		Rules:    rules.Sorted(),
	}
}
