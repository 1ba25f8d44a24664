// Package cq says how a completion queue must keep completions and announce them.
package cq

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the CQ rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "cq",
		Summary:  "Completion queues and their channels.",
		Responds: true,
		BothAPIs: true,
		Rules:    rules.Sorted(),
	}
}
