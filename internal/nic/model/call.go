package model

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// A Call is one op in progress.
type Call struct {
	*Process
	Op *wire.Op
	// Ioctls counts its trips into the kernel.
	Ioctls uint32
	// err is the first misuse, so that a verb can look up all that it needs and check once.
	err error
}

// stack is a process as the executor sees it.
type stack struct{ *Process }

func (s stack) Do(op *wire.Op) (*wire.Result, error) {
	if op.Creates() && (op.GetHandle() == 0 || s.objects[op.GetHandle()] != nil) {
		return nil, errors.New("the handle is not free")
	}
	c := &Call{Process: s.Process, Op: op}
	result := c.Verb(c)
	if c.err != nil {
		return nil, c.err
	}
	result.Ioctls = c.Ioctls
	return result, nil
}

func (c *Call) dispatch() *wire.Result {
	switch verb := c.Op.GetVerb().(type) {
	case *wire.Op_Open:
		return c.open(verb.Open)
	case *wire.Op_AllocPd:
		return c.allocDomain(KindPD, verb.AllocPd.GetContext())
	case *wire.Op_OpenXrcd:
		return c.allocDomain(KindXRCD, verb.OpenXrcd.GetContext())
	case *wire.Op_CreateAh:
		return c.createAH(verb.CreateAh)
	case *wire.Op_CreateCq:
		return c.createCQ(verb.CreateCq)
	case *wire.Op_ResizeCq:
		return c.resizeCQ(verb.ResizeCq)
	case *wire.Op_RegMr:
		return c.regMR(verb.RegMr)
	case *wire.Op_CreateSrq:
		return c.createSRQ(verb.CreateSrq)
	case *wire.Op_CreateQp:
		return c.createQP(verb.CreateQp)
	case *wire.Op_Destroy:
		return c.destroy(verb.Destroy)
	case *wire.Op_DeregMr:
		return c.deregMR()
	case *wire.Op_ModifySrq:
		return c.modifySRQ(verb.ModifySrq)
	case *wire.Op_QuerySrq:
		return c.querySRQ()
	case *wire.Op_ModifyQp:
		return c.modifyQP(verb.ModifyQp)
	case *wire.Op_QueryQp:
		return c.queryQP()
	case *wire.Op_QueryPinned:
		return &wire.Result{Value: &wire.Result_PinnedBytes{PinnedBytes: c.Pinned}}
	case *wire.Op_QueryDca:
		return c.queryDCA(verb.QueryDca)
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
	}
	result, err := c.onMemory()
	c.refuse(err)
	return result
}

func (c *Call) refuse(err error) *wire.Result {
	if c.err == nil {
		c.err = err
	}
	return nil
}

// needs refuses an op that uses an extension which this vendor's library has never heard of.
func (c *Call) needs(feature string, used bool) {
	if used && !slices.Contains(c.Personality.Features, feature) {
		c.refuse(fmt.Errorf("%s is %w", feature, executor.ErrUnsupported))
	}
}

// Lookup returns the object that a handle names, or nil if it names none of type T.
func Lookup[T object](c *Call, handle wire.Handle) T {
	found, _ := c.objects[handle].(T)
	return found
}

// find is Lookup for a handle that must name a T.
func find[T object](c *Call, handle wire.Handle) T {
	found, ok := c.objects[handle].(T)
	if !ok {
		c.refuse(fmt.Errorf("#%d is no %T", handle, found))
	} else if o := found.common(); o.removed && o.Kind != KindMR {
		// A region keeps its handle after it is deregistered.
		c.refuse(fmt.Errorf("#%d is being destroyed", handle))
	}
	return found
}

// findOptional takes handle 0 for no object.
func findOptional[T object](c *Call, handle wire.Handle) (found T) {
	if handle == 0 {
		return found
	}
	return find[T](c, handle)
}

// Null is the result of a create that failed.
func Null(errno wire.Errno) *wire.Result { return &wire.Result{Returned: -1, Errno: errno} }

// Status is the result of a verb that returns an error number.
func Status(errno wire.Errno) *wire.Result { return &wire.Result{Returned: int32(errno)} }
