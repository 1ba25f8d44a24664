package ibverbs

// #cgo LDFLAGS: -ldl -static-libgcc
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"syscall"

	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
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
}

// New returns the stack of this machine. The library is opened at the first Open.
func New(verbs direct.Verbs) executor.Stack {
	return &stack{direct: verbs, objects: map[wire.Handle]object{}}
}

// A call is one op in progress. It keeps the first misuse of a handle, so that
// a verb can look up all that it needs and then check once.
type call struct {
	*stack
	handle wire.Handle
	err    error
}

func (s *stack) Do(op *wire.Op) (*wire.Result, error) {
	c := &call{stack: s, handle: op.GetHandle()}
	if op.Creates() && !s.free(c.handle) {
		return nil, errors.New("the handle is not free")
	}
	ioctls, blocks := C.ioctls_so_far(), C.watch().blocks
	result := c.dispatch(op)
	if c.err != nil {
		return nil, c.err
	}
	result.Ioctls, result.HeapBlocks = uint32(C.ioctls_so_far()-ioctls), int32(C.watch().blocks-blocks)
	return result, nil
}

func (c *call) dispatch(op *wire.Op) *wire.Result {
	switch verb := op.GetVerb().(type) {
	case *wire.Op_Open:
		return c.open(verb.Open)
	case *wire.Op_AllocPd:
		return c.allocPD(verb.AllocPd)
	case *wire.Op_OpenXrcd:
		return c.openXRCD(verb.OpenXrcd)
	case *wire.Op_CreateCq:
		return c.createCQ(verb.CreateCq)
	case *wire.Op_ResizeCq:
		return c.resizeCQ(verb.ResizeCq)
	case *wire.Op_RegMr:
		return c.regMR(verb.RegMr)
	case *wire.Op_CreateAh:
		return c.createAH(verb.CreateAh)
	case *wire.Op_CreateSrq:
		return c.createSRQ(verb.CreateSrq)
	case *wire.Op_CreateQp:
		return c.createQP(verb.CreateQp)
	case *wire.Op_Destroy:
		return c.destroy(verb.Destroy)
	case *wire.Op_ModifySrq:
		return c.modifySRQ(verb.ModifySrq)
	case *wire.Op_QuerySrq:
		return c.querySRQ()
	case *wire.Op_ModifyQp:
		return c.modifyQP(verb.ModifyQp)
	case *wire.Op_QueryQp:
		return c.queryQP()
	case *wire.Op_PostRecv:
		return c.postRecv(verb.PostRecv)
	case *wire.Op_PostSend:
		return c.postSend(verb.PostSend)
	case *wire.Op_Poll:
		return c.poll(verb.Poll)
	case *wire.Op_GetEvent:
		return c.getEvent(verb.GetEvent)
	case *wire.Op_AckEvent:
		return c.ackEvent()
	case *wire.Op_DeregMr:
		return c.deregMR()
	case *wire.Op_QueryPinned:
		return c.queryPinned()
	case *wire.Op_QueryDca:
		return c.queryDCA(verb.QueryDca)
	}
	return c.onMemory(op)
}

func (c *call) refuse(err error) *wire.Result {
	if c.err == nil {
		c.err = err
	}
	return nil
}

func (s *stack) lookup(handle wire.Handle) object {
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	return s.objects[handle]
}

func (s *stack) free(handle wire.Handle) bool { return handle != 0 && s.lookup(handle) == nil }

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

// find returns the object of kind T that handle names, or else sets c.err.
func find[T object](c *call, handle wire.Handle) T {
	found, ok := c.lookup(handle).(T)
	if !ok {
		c.refuse(fmt.Errorf("#%d is no %T", handle, found))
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
	o := c.lookup(c.handle)
	if o == nil {
		if destroy.GetIfPresent() {
			return &wire.Result{}
		}
		return c.refuse(errors.New("no such object"))
	}
	result := o.destroy()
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
