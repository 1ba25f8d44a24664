// Package dca says how dynamic context attachment must behave: QPs that borrow
// their work-request buffers from a pool, and only while they have work.
package dca

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Suite returns the rules DCA-1 to DCA-24.
func Suite() harness.Suite {
	return harness.Suite{
		Name: "dca",
		Summary: "Dynamic context attachment, as the library of rdma-core pull request 1046 and the driver of " +
			"openEuler OLK-6.6 have it. " +
			"B is the size of one QP's whole buffer, and a chunk is one pinned piece of the pool.",
		Needs: []string{wire.FeatureDCA},
		Rules: []harness.Rule{
			optIn, transports, fallback, unitSize, bounds, primeQPs, lazyAttach, checkOrder, wholeBuffers, growth,
			failedAttach, noEviction,
			release, idleWithoutRQ, releaseTrigger, ageing, sharedTimer, immediateRelease, ringIndices,
			shrinking, shrinkPoints,
			sharedReceives, deviceView, closing,
		},
	}
}

const (
	rc = wire.QpType_RC

	ordinary = wire.DcaQp_ORDINARY
	detached = wire.DcaQp_DETACHED
	attached = wire.DcaQp_ATTACHED
)
