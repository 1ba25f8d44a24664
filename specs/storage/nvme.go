package storage

import (
	. "github.com/onsi/ginkgo/v2"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

func serveNVMe(lab *harness.Lab, useSRQ bool) *target {
	// The smallest, so that the I/O needs each receive to be posted again.
	const srqSize = 256
	t := serve(lab, harness.StorageTarget{Protocol: harness.NVMe, UseSRQ: useSRQ, SRQSize: srqSize})
	t.adminQueues = 1
	if useSRQ {
		t.srqs = int(min(lab.Device().GetCompletionVectors(), lab.Device().GetMaxSrq()))
	}
	return t
}

var _ = rules.Add(harness.Rule{
	ID: "STORE-1",
	Statement: "NVMe over RDMA stores and returns exactly the bytes that were written, from many threads over the " +
		"queues of several controllers, at any length, and with buffers that are unaligned and apart. With use_srq " +
		"all the target's QPs are on SRQs, and without it there is none. Deleting the controllers frees all they took.",
	Source: "plain safety; implementation: nvmet_rdma_alloc_queue",
}, func(lab *harness.Lab) {
	DescribeTable("carries verified I/O over many queues", harness.ByDriver, func(useSRQ bool) {
		t := serveNVMe(lab, useSRQ)
		all := traffic.Times(3, t.connect)
		t.carries(4, all...)
		for _, connection := range all {
			t.delete(connection)
		}
		t.returnsTo(t.idle)
	}, modes)
})

var _ = rules.Add(harness.Rule{
	ID: "STORE-2",
	Statement: "I/O through one NVMe controller goes on unharmed while another is made, reset and deleted. That " +
		"one's own I/O survives the reset. At the deletion it fails, with no hang and no wrong data, and nothing of " +
		"that controller is left.",
	Source: "plain safety; implementation: nvme_rdma_reset_ctrl_work, nvmet_rdma_free_queue",
}, func(lab *harness.Lab) {
	DescribeTable("goes on through a reset and a deletion", harness.ByDriver, func(useSRQ bool) {
		t := serveNVMe(lab, useSRQ)
		first := t.connect()
		t.outlasts(first, t.Objects())
	}, modes)
})
