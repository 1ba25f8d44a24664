package lab

import (
	"fmt"
	"maps"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/shared"
)

// The caps on a machine that is shared.
const (
	// sharedLockable is for each process, and the kernel enforces it.
	sharedLockable = 256 << 20
)

// A ration keeps a spec within a machine's limits, and keeps the driver from being
// blamed when one is met.
type ration struct {
	// mostQPs and lockable are 0 for no limit, and lift says what raises the second.
	mostQPs  int
	lockable uint64
	lift     string
	device   *wire.Device
	held     map[owned]holding
}

type owned struct {
	process string
	handle  wire.Handle
}

type holding struct {
	qps int
	// bytes is the most that the object may pin.
	bytes uint64
	// ops are a task's.
	ops []*wire.Op
}

// admit refuses a batch that would take too many QPs.
func (r *ration) admit(ops []*wire.Op) error {
	qps := mostNewQPs(ops)
	if r.mostQPs == 0 || qps == 0 {
		return nil
	}
	for _, h := range r.held {
		qps += h.qps
	}
	if qps > r.mostQPs {
		return shared.LimitError(fmt.Sprintf("more than %d QPs need --dedicated", r.mostQPs))
	}
	return nil
}

func mostNewQPs(ops []*wire.Op) (most int) {
	made, inTasks := map[wire.Handle]bool{}, 0
	for _, op := range ops {
		switch {
		case op.GetCreateQp() != nil:
			made[op.GetHandle()] = true
		case op.GetDestroy() != nil:
			delete(made, op.GetHandle())
		case op.GetStart() != nil:
			inTasks += mostNewQPs(op.GetStart().GetOps())
		}
		most = max(most, len(made)+inTasks)
	}
	return most
}

// account enters what a batch did. It is an error if the limit on pinned memory may have refused an op.
func (r *ration) account(process string, ops []*wire.Op, results []*wire.Result) error {
	for i, result := range results {
		op := ops[i]
		key := owned{process, op.GetHandle()}
		switch {
		case result.Failed():
			if result.Cause() == wire.Errno_ENOMEM && op.GetShortage() == nil && r.mayOverrun(process, op) {
				return shared.LimitError(fmt.Sprintf("pinning more than %d MiB needs %s", r.lockable>>20, r.lift))
			}
		case op.GetDestroy() != nil, op.GetDeregMr() != nil, op.GetPoolDestroy() != nil:
			delete(r.held, key)
		case op.GetStart() != nil:
			r.held[key] = holding{qps: mostNewQPs(op.GetStart().GetOps()), bytes: r.mostPinnedBy(op),
				ops: op.GetStart().GetOps()}
		case result.GetTask().GetDone():
			task := r.held[key]
			delete(r.held, key)
			if err := r.account(process, task.ops,
				result.GetTask().GetResults()[:min(len(task.ops), len(result.GetTask().GetResults()))]); err != nil {
				return err
			}
		case op.Creates():
			r.held[key] = holding{qps: mostNewQPs(ops[i : i+1]), bytes: r.mostPinnedBy(op)}
		case op.GetResizeCq() != nil, op.GetPoolInit() != nil:
			r.held[key] = holding{bytes: r.held[key].bytes + r.mostPinnedBy(op)}
		}
	}
	return nil
}

func (r *ration) mayOverrun(process string, op *wire.Op) bool {
	bytes := r.mostPinnedBy(op)
	if r.lockable == 0 || bytes == 0 {
		return false
	}
	for key, h := range r.held {
		if key.process == process {
			bytes += h.bytes
		}
	}
	return bytes > r.lockable
}

// mostPinnedBy allows for a driver that rounds both the depth and the size of an entry up to a
// power of two. It is 0 for a request that the device must refuse anyway.
func (r *ration) mostPinnedBy(op *wire.Op) uint64 {
	const header, scatterEntry, roundings = 128, 16, 4
	page, d := uint64(r.device.GetPageBytes()), r.device
	queue := func(depth, entries, mostDepth, mostEntries uint32) uint64 {
		if depth > mostDepth || entries > mostEntries {
			return 0
		}
		return roundings*(uint64(depth)+1)*(header+scatterEntry*uint64(entries)) + 2*page
	}
	switch verb := op.GetVerb().(type) {
	case *wire.Op_RegMr:
		return verb.RegMr.GetLength() + page
	case *wire.Op_CreateCq:
		return queue(verb.CreateCq.GetEntries(), 0, verb.CreateCq.GetEntries(), 0)
	case *wire.Op_ResizeCq:
		return queue(verb.ResizeCq.GetEntries(), 0, verb.ResizeCq.GetEntries(), 0)
	case *wire.Op_PoolInit:
		attr := verb.PoolInit.GetAttr()
		return uint64(len(verb.PoolInit.GetSrqs())) * queue(attr.GetMaxWr(), attr.GetMaxSge(), d.GetMaxSrqWr(),
			d.GetMaxSrqSge())
	case *wire.Op_Start:
		var bytes uint64
		for _, inner := range verb.Start.GetOps() {
			bytes += r.mostPinnedBy(inner)
		}
		return bytes
	case *wire.Op_CreateSrq:
		attr := verb.CreateSrq.GetAttr()
		return queue(attr.GetMaxWr(), attr.GetMaxSge(), d.GetMaxSrqWr(), d.GetMaxSrqSge())
	case *wire.Op_CreateQp:
		c := verb.CreateQp.GetCap()
		if send := queue(c.GetMaxSendWr(), c.GetMaxSendSge(), d.GetMaxQpWr(), d.GetMaxSge()); send > 0 {
			return send + queue(c.GetMaxRecvWr(), c.GetMaxRecvSge(), d.GetMaxQpWr(), d.GetMaxSge())
		}
	}
	return 0
}

// forget is for a process that has been killed.
func (r *ration) forget(process string) {
	maps.DeleteFunc(r.held, func(key owned, _ holding) bool { return key.process == process })
}
