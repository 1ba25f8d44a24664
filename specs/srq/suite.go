// Package srq says how a shared receive queue must behave.
package srq

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Suite returns the rules SRQ-1 to SRQ-25.
func Suite() harness.Suite {
	return harness.Suite{
		Name:     "srq",
		Summary:  "Shared receive queues, as the verbs API and the InfiniBand transport define them.",
		Needs:    []string{wire.FeatureSRQ},
		Responds: true,
		Rules: []harness.Rule{
			grantedSizes, deviceLimits, limitAtCreate, fullQueue, chains, scatterEntries,
			limitEvent, limitFiresOnce, atomicModify, resize, resizeKeepsReceives,
			busyDestroy, destroyAwaitsAcks, lastWQE, teardown, errorIsolation, emptyQueue, consumers,
			postRecvOnAttached, attachedQPs, datagramOffset, busyPD, separatePDs, xrc, failedCreate,
		},
	}
}

const (
	rc = wire.QpType_RC
	ud = wire.QpType_UD
)
