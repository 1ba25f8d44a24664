// Package storage runs the kernel's own storage targets and hosts on a driver.
package storage

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the STORE rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name: "storage",
		Summary: "The kernel's NVMe and SRP targets, with its own hosts, connected through rdma_cm on one port. They " +
			"use a driver's own post, poll and fast registration, which no user verb enters. All I/O is direct and " +
			"verified: it writes a seeded pattern, compares it with what the target has stored, and reads it back.",
		Needs:    []string{wire.FeatureRC},
		Responds: true,
		Rules:    rules.Sorted(),
	}
}
