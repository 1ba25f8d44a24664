// Package qp says how a queue pair must go through its states.
package qp

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the QP rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "qp",
		Summary:  "The states and attributes of a QP, address handles, multicast and domains.",
		BothAPIs: true,
		Rules:    rules.Sorted(),
	}
}
