package ibverbs

// #cgo CFLAGS: -D_GNU_SOURCE
// #cgo LDFLAGS: -ldl -static-libgcc
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	_ "github.com/rdmacheck/rdmacheck/internal/ops/ctext" // So that a change to its header builds this package anew.
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

var load = sync.OnceValue(func() error {
	if cause := C.load_libibverbs(); cause != nil {
		return errors.New(C.GoString(cause))
	}
	return nil
})

// An object is anything that a handle names.
type object interface {
	destroy() *wire.Result
}

type stack struct {
	direct  direct.Verbs
	mutex   sync.RWMutex
	objects map[wire.Handle]object
	// device is the one last opened, to which the rdma cgroup's limit applies.
	device string
	// lost follows [wire.Op.DeviceLost].
	lost atomic.Bool
}

// New returns the stack of this machine. The library is opened at the first Open.
func New(verbs direct.Verbs) executor.Stack {
	return &stack{direct: verbs, objects: map[wire.Handle]object{}}
}

// A call is one op in progress.
type call struct {
	*stack
	handle wire.Handle
}

type cases = []ops.Case[*call, *wire.Result]

var verbs = ops.NewTable(contextVerbs, domainVerbs, memoryVerbs, cqVerbs, srqVerbs, qpVerbs, postVerbs, eventVerbs,
	addressVerbs, windowVerbs, pageVerbs, cmVerbs, ringVerbs, cases{ops.On((*call).destroy), ops.On((*call).queryDCA),
		ops.On((*call).readMembers)})

func (s *stack) Do(op *wire.Op) (result *wire.Result, err error) {
	err = executor.Catch(func() {
		executor.RequireFree(op, s.inUse)
		s.noteLoss(op)
		ioctls, watch := C.ioctls_so_far(), C.watch()
		blocks := watch.blocks
		watch.locks, watch.stall_ns = 0, C.long(op.GetStallNs())
		watch.finds_rings = op.GetOpen() == nil
		result = executor.Dispatch(verbs, &call{s, op.GetHandle()}, op)
		result.Ioctls, result.HeapBlocks = uint32(C.ioctls_so_far()-ioctls), int32(watch.blocks-blocks)
		result.LocksHeld, watch.stall_ns = int32(watch.locks), 0
	})
	return result, err
}

func (s *stack) noteLoss(op *wire.Op) {
	if lost := op.GetDeviceLost(); (lost || op.GetOpen() != nil) && s.lost.Swap(lost) != lost && load() == nil {
		C.allow_destroy_after_loss(C.bool(lost))
	}
}

func (s *stack) lookup(handle wire.Handle) object {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.objects[handle]
}

func (s *stack) inUse(handle wire.Handle) bool { return s.lookup(handle) != nil }

func (s *stack) keep(handle wire.Handle, o object) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.objects[handle] = o
}

func (s *stack) forget(handle wire.Handle) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.objects, handle)
}

// find returns the object of kind T that handle must name.
func find[T object](c *call, handle wire.Handle) T {
	found, ok := c.lookup(handle).(T)
	if !ok {
		executor.Refuse(fmt.Errorf("#%d is no %s", handle, reflect.TypeFor[T]()))
	}
	return found
}

// findOptional takes handle 0 for no object.
func findOptional[T object](c *call, handle wire.Handle) (found T) {
	if handle == 0 {
		return found
	}
	return find[T](c, handle)
}

func (c *call) destroy(destroy *wire.Destroy) *wire.Result {
	if destroy.GetIfPresent() && !c.inUse(c.handle) {
		return &wire.Result{}
	}
	result := find[object](c, c.handle).destroy()
	if !result.Failed() {
		c.forget(c.handle)
	}
	return result
}

// status is the result of a call that returns a number.
func status(returned C.int, err error) *wire.Result {
	result := &wire.Result{Returned: int32(returned)}
	if errno, ok := errors.AsType[syscall.Errno](err); ok && returned != 0 {
		result.Errno = wire.Errno(errno)
	}
	return result
}

// null is the result of a call that returned NULL.
func null(err error) *wire.Result { return status(-1, err) }

// flag is a bit of a mask if it is set, and otherwise 0.
func flag[T ~int32 | ~uint32 | ~uint8](set bool, bit T) T {
	if set {
		return bit
	}
	return 0
}
