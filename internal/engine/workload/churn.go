package workload

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

const churner = "churn of a workload"

// startChurn keeps one object of each kind alive, while QPs come and go beside them. Unlike the fault's, its verbs may
// fail, since a case may take the device away from it.
func startChurn(l lab.Lab) (stop func() error, err error) {
	const context, pd, cq, mr, srq, standing, passing, task = 1, 2, 3, 4, 5, 6, 7, 8
	info := l.Info()
	path := harness.Path{Type: wire.QpType_RC, Address: info.Device.GetAddress(), MTU: info.Device.GetMtu(),
		RNRRetry: ops.RNRForever, AckTimeout: ops.AmpleAckTimeout}
	connected := func(qp wire.Handle) []*wire.Op {
		return append([]*wire.Op{wire.On(qp, &wire.CreateQp{Pd: pd, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq,
			Cap: &wire.QpCap{MaxSendWr: 1, MaxRecvWr: 1, MaxSendSge: 1, MaxRecvSge: 1}})}, path.Connect(qp, qp)...)
	}
	batch := []*wire.Op{wire.On(context, &wire.Open{Device: info.Device.GetName()}),
		wire.On(pd, &wire.AllocPd{Context: context}), wire.On(cq, &wire.CreateCq{Context: context, Entries: 1}),
		wire.On(mr, &wire.RegMr{Pd: pd, Length: 1})}
	if info.Device.Advertises(wire.FeatureSRQ) {
		batch = append(batch, wire.On(srq, &wire.CreateSrq{Pd: pd, Attr: &wire.SrqAttr{MaxWr: 1, MaxSge: 1}}))
	}
	round := wire.StopOnFailure(append(connected(passing), wire.On(passing, &wire.Destroy{}))...)
	start := &wire.Start{Ops: round, Repeat: true, IntervalNs: int64(info.Scale(10 * time.Millisecond))}
	batch = append(slices.Concat(batch, connected(standing)), wire.On(task, start))
	succeeds := func(batch []*wire.Op) (bool, error) {
		results, err := l.Execute(churner, wire.StopOnFailure(batch...))
		return err == nil && !results[len(results)-1].Failed(), err
	}
	started, err := succeeds(batch)
	return func() error {
		batch := []*wire.Op{wire.On(task, &wire.Await{Stop: true, TimeoutNs: int64(info.Scale(time.Second))})}
		for handle := wire.Handle(passing); handle >= context; handle-- {
			batch = append(batch, wire.On(handle, &wire.Destroy{IfPresent: true}))
		}
		ended, err := false, error(nil)
		if started {
			ended, err = succeeds(batch)
		}
		if !ended && err == nil {
			l.Faults().Kill(churner)()
		}
		return err
	}, err
}
