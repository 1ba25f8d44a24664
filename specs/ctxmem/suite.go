// Package ctxmem says how a driver must manage the host memory in which its device
// keeps the contexts of QPs, CQs, MRs and SRQs.
package ctxmem

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Suite returns the rules CTX-1 to CTX-11.
func Suite() harness.Suite {
	return harness.Suite{
		Name: "ctxmem",
		Summary: "Context memory, as the hns driver of Linux 6.12 has it; no user documentation was found. That " +
			"objects work across every boundary, " +
			"that running out is clean and reversible, and that queues get the sizes that they are granted, binds " +
			"every driver. The rest needs the feature context-chunks.",
		Rules: []harness.Rule{firstInChunk, lastInChunk, keptQPChunks, failedCreate, exhaustion, keys, regionTables,
			queueRegions, failedDestroy, sizeLimits, resizedCQ},
	}
}

const rc = wire.QpType_RC

var chunked = harness.Needs(wire.FeatureContextChunks)
