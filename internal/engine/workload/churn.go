package workload

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

const churner = "churn of a workload"

// errNoChurn is of a device that an earlier run has left unusable.
var errNoChurn = errors.New("QP churn cannot start beside it")

// startChurn keeps one object of each kind alive and a second QP, while more come and go. Unlike the fault's, its verbs
// may fail, since a case may take the device away from it.
func startChurn(l lab.Lab) (stop func() error, err error) {
	const context, pd, cq, mr, srq, standing, itsTwin, passing, task = 1, 2, 3, 4, 5, 6, 7, 8, 9
	info := l.Info()
	path := harness.NewPath(info.Device, wire.QpType_RC)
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
	batch = append(slices.Concat(batch, connected(standing), connected(itsTwin)), wire.On(task, start))
	execute := func(batch []*wire.Op) ([]*wire.Result, error) { return l.Execute(churner, batch) }
	// attempt ends the process if the device refuses it, and tells of that apart from the lab's errors.
	attempt := func(batch []*wire.Op) (refusal, err error) {
		_, err = target.MustAll(execute, batch...)
		if _, refused := errors.AsType[target.Refusal](err); refused || errors.Is(err, target.ErrRefusedBatch) {
			l.Faults().Kill(churner)()
			return err, nil
		}
		return nil, err
	}
	refusal, err := attempt(batch)
	if refusal != nil {
		return nil, fmt.Errorf("%w: %w", errNoChurn, refusal)
	}
	return func() error {
		batch := []*wire.Op{wire.On(task, &wire.Await{Stop: true, TimeoutNs: int64(info.Scale(time.Second))})}
		for handle := wire.Handle(passing); handle >= context; handle-- {
			batch = append(batch, wire.On(handle, &wire.Destroy{IfPresent: true}))
		}
		_, err := attempt(batch)
		return err
	}, err
}
