// Package sharedhost keeps a run within bounds on a real machine, where others may be at work:
// how much it takes, where it sends, and which of the kernel's reports are its own.
package sharedhost

import (
	"cmp"
	"fmt"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// The caps on a machine that is not dedicated.
const (
	// MaxQPs is for all processes together.
	MaxQPs = 4096
	// MaxLockable is for each process, and the kernel enforces it.
	MaxLockable = 256 << 20
)

// A LimitError says that a batch has met a limit of ours, or of the user's.
type LimitError string

func (e LimitError) Error() string { return string(e) }

// GRPCStatus has a spec be skipped.
func (e LimitError) GRPCStatus() *status.Status { return status.New(codes.Unimplemented, string(e)) }

// trackers has one for each process.
type trackers[S any] map[string]*ops.Tracker[S]

func (t *trackers[S]) of(process string) *ops.Tracker[S] {
	if *t == nil {
		*t = trackers[S]{}
	}
	if (*t)[process] == nil {
		(*t)[process] = &ops.Tracker[S]{}
	}
	return (*t)[process]
}

// Limits keeps a spec within those of one machine, and keeps the driver from being blamed when one is met.
type Limits struct {
	// QPs and Lockable are 0 for no limit, and Lift says what raises the second.
	QPs      int
	Lockable uint64
	Lift     string
	Device   *wire.Device
	// The state of an object is the most bytes that it may pin.
	processes trackers[uint64]
}

// Admit refuses a batch that would take too many QPs.
func (l *Limits) Admit(batch []*wire.Op) error {
	qps := mostNewQPs(batch...)
	if l.QPs == 0 || qps == 0 {
		return nil
	}
	for _, objects := range l.processes {
		for o := range objects.All() {
			qps += mostNewQPs(o.Op)
		}
	}
	if qps > l.QPs {
		return LimitError(fmt.Sprintf("more than %d QPs need --dedicated", l.QPs))
	}
	return nil
}

func mostNewQPs(batch ...*wire.Op) (most int) {
	made, inTasks := map[wire.Handle]bool{}, 0
	for _, op := range batch {
		switch d := ops.Of(op); {
		case d.GetMakes() == wire.Object_QP:
			made[op.GetHandle()] = true
		case d.GetDestroys() != wire.Object_NONE:
			delete(made, op.GetHandle())
		case d.GetMakes() == wire.Object_TASK:
			inTasks += mostNewQPs(op.GetStart().GetOps()...)
		}
		most = max(most, len(made)+inTasks)
	}
	return most
}

// Record enters what a batch did. It is an error if the limit on pinned memory may have refused an op.
func (l *Limits) Record(process string, batch []*wire.Op, results []*wire.Result) error {
	objects := l.processes.of(process)
	for i, result := range results {
		if task := objects.Get(batch[i].GetHandle()); task != nil && result.GetTask().GetDone() {
			task.State = 0 // Its ops now count for themselves.
		}
		for op, result := range objects.Expand(batch[i], result) {
			bytes := l.mostPinnedBy(objects, op)
			if result.Cause() == wire.Errno_ENOMEM && op.GetShortage() == nil && l.mayOverrun(objects, bytes) {
				return LimitError(fmt.Sprintf("pinning more than %d MiB needs %s", l.Lockable>>20, l.Lift))
			}
			objects.Enter(op, result)
			switch o := objects.Get(op.GetHandle()); {
			case o == nil || result.Failed():
			case o.Retired || op.GetPoolDestroy() != nil:
				o.State = 0
			case o.Kind == wire.Object_MR && bytes > 0:
				o.State = bytes // A region lets go of the memory that it had.
			default:
				o.State += bytes
			}
		}
	}
	return nil
}

func (l *Limits) mayOverrun(objects *ops.Tracker[uint64], bytes uint64) bool {
	if l.Lockable == 0 || bytes == 0 {
		return false
	}
	for o := range objects.All() {
		bytes += o.State
	}
	return bytes > l.Lockable
}

// mostPinnedBy allows for a driver that rounds both the depth and the size of an entry up to a
// power of two. It is 0 for a request that the device must refuse anyway.
func (l *Limits) mostPinnedBy(objects *ops.Tracker[uint64], op *wire.Op) (bytes uint64) {
	const header, scatterEntry, roundings = 128, 16, 4
	// Memory that does not start at a page's edge may reach into two more.
	edges, d := 2*uint64(l.Device.GetPageBytes()), l.Device
	queue := func(depth, entries, mostDepth, mostEntries uint32) uint64 {
		if depth > mostDepth || entries > mostEntries {
			return 0
		}
		return roundings*(uint64(depth)+1)*(header+scatterEntry*uint64(entries)) + edges
	}
	srq := func(attr *wire.SrqAttr) uint64 {
		return queue(attr.GetMaxWr(), attr.GetMaxSge(), d.GetMaxSrqWr(), d.GetMaxSrqSge())
	}
	switch verb := op.GetVerb().(type) {
	case *wire.Op_CreateCq:
		return queue(verb.CreateCq.GetEntries(), 0, math.MaxUint32, 0)
	case *wire.Op_ResizeCq:
		return queue(verb.ResizeCq.GetEntries(), 0, math.MaxUint32, 0)
	case *wire.Op_CreateSrq:
		return srq(verb.CreateSrq.GetAttr())
	case *wire.Op_PoolInit:
		return uint64(len(verb.PoolInit.GetSrqs())) * srq(verb.PoolInit.GetAttr())
	case *wire.Op_CreateQp:
		c := verb.CreateQp.GetCap()
		if send := queue(c.GetMaxSendWr(), c.GetMaxSendSge(), d.GetMaxQpWr(), d.GetMaxSge()); send > 0 {
			return send + queue(c.GetMaxRecvWr(), c.GetMaxRecvSge(), d.GetMaxQpWr(), d.GetMaxSge())
		}
	case *wire.Op_Start:
		for _, inner := range verb.Start.GetOps() {
			bytes += l.mostPinnedBy(objects, inner)
		}
	default:
		if length, registers := memoryOf(objects, op); registers {
			return length + edges
		}
	}
	return bytes
}

// memoryOf serves any op that has a field which holds MEMORY, even if that is left unset for memory
// of the op's own. It takes as much as its field "length" says, or without one all that it holds.
func memoryOf(objects *ops.Tracker[uint64], op *wire.Op) (length uint64, registers bool) {
	if d := ops.Of(op); cmp.Or(d.GetMakes(), d.GetChanges()) == wire.Object_NONE {
		return 0, false
	}
	verb := ops.Verb(op).(proto.Message).ProtoReflect()
	fields := verb.Descriptor().Fields()
	for i := range fields.Len() {
		if proto.GetExtension(fields.Get(i).Options(), wire.E_Holds) != wire.Object_MEMORY {
			continue
		}
		if sized := fields.ByName("length"); sized != nil {
			return verb.Get(sized).Uint(), true
		}
		if held := objects.Get(wire.Handle(verb.Get(fields.Get(i)).Uint())); held != nil {
			return held.Op.GetMapMemory().GetLength(), true
		}
	}
	return 0, false
}

// Forget is for a process that has been killed.
func (l *Limits) Forget(process string) { delete(l.processes, process) }

// Clear is for when all objects have gone.
func (l *Limits) Clear() { clear(l.processes) }
