// Package faults holds the faults under which every spec is run.
package faults

import "github.com/rdmacheck/rdmacheck/harness"

// All returns the faults, in the order of their passes.
func All() []harness.Fault { return []harness.Fault{memoryPressure{}, qpChurn{}} }
