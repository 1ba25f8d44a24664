// Package srqpool says how a pool of shared receive queues must behave.
package srqpool

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Suite returns the rules POOL-1 to POOL-12.
func Suite() harness.Suite {
	// The pool's rules are about SRQs. Those of nvmet-rdma include a device without them.
	rules := []harness.Rule{initialise, get, order, put, failedInit, destroy, busySRQ, busyPD, concurrency,
		nvmetSizing, nvmetSpread}
	for i := range rules {
		rules[i].Needs = []string{wire.FeatureSRQ}
	}
	return harness.Suite{
		Name: "srqpool",
		Summary: "Pools of SRQs. The kernel's pool API was posted in 2017 and 2020 and never merged, so POOL-1 to 9 " +
			"judge the plugin's pool " +
			"(by default the SDK's) together with the driver under it, and those decided by the reference judge that " +
			"pool alone. " +
			"POOL-10 to 12 judge the kernel alone, through nvmet-rdma, the one form that was merged.",
		Responds: true,
		Rules:    append(rules, nvmetFallback),
	}
}

const postings = "Max Gurtovoy's SRQ pool postings to linux-rdma, March 2020"
