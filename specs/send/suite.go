// Package send says what a send queue must do with each kind of request.
package send

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the SEND rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "send",
		Summary:  "Send requests of each opcode and flag, on each transport.",
		BothAPIs: true,
		Rules:    rules.Sorted(),
	}
}
