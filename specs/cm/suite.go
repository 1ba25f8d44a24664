// Package cm says how rdma_cm must make connections and end them.
package cm

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the rules of the connection manager.
func Suite() harness.Suite {
	return harness.Suite{
		Name:    "cm",
		Summary: "Connections through rdma_cm on InfiniBand and RoCE: how they are made, refused and ended.",
		Needs:   []string{wire.FeatureCM},
		Rules:   rules.Sorted(),
	}
}
