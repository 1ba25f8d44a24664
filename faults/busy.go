package faults

import (
	"github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const (
	// busyDepth makes a send queue longer than a page.
	busyDepth = 128
	busyBytes = 8 << 10
)

// makeBusy gives a process pinned memory, queues, and work in flight that never ends.
func makeBusy(lab *harness.Lab, process *harness.Process) {
	var pool *wire.DcaPool
	if lab.Device().Advertises(wire.FeatureDCA) {
		// With so small a unit, the pool grows by chunks of several.
		pool = &wire.DcaPool{UnitBytes: new(lab.Device().GetPageBytes())}
	}
	endpoint := process.OpenWithPool(pool)
	// The spec may have switched a feature off.
	dca := pool != nil && endpoint.Advertises(wire.FeatureDCA)
	cq := endpoint.Create(&wire.CreateCq{Context: endpoint.Context, Entries: cqEntries})
	source, target := endpoint.Buffer(busyBytes), endpoint.Buffer(busyBytes)
	// Each QP is its own peer, so that nothing can reach a QP of the spec's.
	loop := func(srq wire.Handle) wire.Handle {
		qp := endpoint.Create(&wire.CreateQp{
			Pd: endpoint.PD, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq, Srq: srq, Dca: dca,
			Cap: &wire.QpCap{MaxSendWr: busyDepth, MaxRecvWr: 1, MaxSendSge: 1, MaxRecvSge: 1},
		})
		endpoint.MustAll(lab.Path(wire.QpType_RC).Connect(qp, qp)...)
		return qp
	}
	post := func(opcode wire.Opcode) *wire.PostSend {
		return &wire.PostSend{Requests: []*wire.SendRequest{{Opcode: opcode, Gather: []*wire.Span{source},
			Remote: target, Signaled: true}}}
	}

	// This send finds no receive, and is retried for ever.
	endpoint.Must(loop(0), post(wire.Opcode_SEND))

	var srq wire.Handle
	if endpoint.Advertises(wire.FeatureSRQ) {
		srq = endpoint.Create(&wire.CreateSrq{Pd: endpoint.PD, Attr: &wire.SrqAttr{MaxWr: 1, MaxSge: 1}})
		endpoint.Must(srq, &wire.PostRecv{Requests: []*wire.RecvRequest{{Scatter: []*wire.Span{target}}}})
	}
	// Writes take no receive, so that one stays posted.
	writes := wire.StopOnFailure(wire.On(loop(srq), post(wire.Opcode_RDMA_WRITE)),
		wire.On(cq, &wire.Poll{Count: 1, TimeoutNs: int64(lab.Patience())}))
	first := endpoint.MustAll(writes...)
	endpoint.Must(endpoint.NewHandle(), &wire.Start{Ops: writes, Repeat: true, IntervalNs: int64(lab.Quiet())})
	// Nobody will see the task's results, so this is the proof that the process has work.
	lab.Require("the first completions of the busy process", first.Result().GetCompletions().GetEntries()).
		To(gomega.HaveExactElements(gomega.HaveField("Status", wire.Status_SUCCESS)))
}
