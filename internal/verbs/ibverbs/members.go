package ibverbs

// #include "shim.h"
import "C"

import (
	"math"
	"unsafe"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// handleOf follows no pointer, since one that the library has left unset may be to anything.
func (s *stack) handleOf(pointer unsafe.Pointer) wire.Handle {
	if pointer == nil {
		return 0
	}
	s.mutex.RLock()
	defer s.mutex.RUnlock()
	for handle, o := range s.objects {
		if pointerOf(o) == pointer {
			return handle
		}
	}
	return math.MaxUint32
}

// pointerOf is nil for what no member points to.
func pointerOf(o object) unsafe.Pointer {
	switch o := o.(type) {
	case *context:
		return unsafe.Pointer(o.ptr)
	case pd:
		return unsafe.Pointer(o.ptr)
	case cq:
		return unsafe.Pointer(o.ptr)
	case srq:
		return unsafe.Pointer(o.ptr)
	case channel:
		return unsafe.Pointer(o.ptr)
	}
	return nil
}

func (c *call) readMembers(*wire.ReadMembers) *wire.Result {
	m := &wire.Members{}
	in := func(x *C.struct_ibv_context, p *C.struct_ibv_pd) {
		m.Context, m.Pd = c.handleOf(unsafe.Pointer(x)), c.handleOf(unsafe.Pointer(p))
	}
	switch o := find[object](c, c.handle).(type) {
	case pd:
		in(o.ptr.context, nil)
	case channel:
		in(o.ptr.context, nil)
	case ah:
		in(o.ptr.context, o.ptr.pd)
	case mw:
		in(o.ptr.context, o.ptr.pd)
	case srq:
		in(o.ptr.context, o.ptr.pd)
	case mr:
		if o.ptr != nil {
			in(o.ptr.context, o.ptr.pd)
			m.Address, m.Size = uint64(uintptr(o.ptr.addr)), uint64(o.ptr.length)
		}
	case cq:
		in(o.ptr.context, nil)
		m.Channel, m.Size = c.handleOf(unsafe.Pointer(o.ptr.channel)), uint64(o.ptr.cqe)
	case qp:
		in(o.ptr.context, o.ptr.pd)
		m.SendCq, m.RecvCq = c.handleOf(unsafe.Pointer(o.ptr.send_cq)), c.handleOf(unsafe.Pointer(o.ptr.recv_cq))
		m.Srq = c.handleOf(unsafe.Pointer(o.ptr.srq))
		m.QpType, m.QpState = wire.QpType(o.ptr.qp_type), wire.QpState(o.ptr.state)
	}
	return &wire.Result{Value: &wire.Result_Members{Members: m}}
}
