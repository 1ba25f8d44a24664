package ibverbs

/*
#include "shim.h"

POINTER(struct ibv_mr, ibv_reg_mr, (struct ibv_pd *pd, void *address, size_t length, int access),
	(pd, address, length, access))
STATUS(ibv_rereg_mr, (struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length, int access),
	(mr, flags, pd, address, length, access))
POINTER(struct ibv_mr, ibv_reg_mr_iova2,
	(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, unsigned int access),
	(pd, address, length, iova, access))
INLINE_VERB(int, advise_mr,
	(struct ibv_pd *pd, unsigned int advice, uint32_t flags, struct ibv_sge *list, uint32_t count),
	(pd, advice, flags, list, count))
STATUS(ibv_dereg_mr, (struct ibv_mr *mr), (mr))

static inline struct ibv_mr *reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	return (ibv_reg_mr)(pd, address, length, access);
}

static inline struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, void *address, size_t length, uint64_t *iova, int access)
{
	void *verb = unwatched_dlsym("ibv_reg_mr_ex");
	WATCHED;
	return register_extended(verb, pd, address, length, iova, access);
}
*/
import "C"

import (
	"cmp"
	"errors"
	"runtime"
	"unsafe"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pattern"
)

var memoryVerbs = append(pattern.Cases((*call).bytesOf),
	ops.On((*call).regMR), ops.On((*call).reregMR), ops.On((*call).deregMR), ops.On((*call).adviseMR))

var errDeregistered = errors.New("the region has been deregistered")

type mr struct {
	// ptr is nil once the region has been deregistered.
	ptr        *C.struct_ibv_mr
	lkey, rkey C.uint32_t
	// bytes is its part of the memory.
	memory *memory
	bytes  []byte
	// iova is nil if requests name it by its place in the process.
	iova *uint64
}

func (c *call) bytesOf(span *wire.Span) []byte {
	all := find[mr](c, span.GetMr()).bytes
	pattern.CheckBounds(span.GetOffset(), uint64(span.GetLength()), uint64(len(all)))
	return all[span.GetOffset():][:span.GetLength()]
}

// over returns a region that is not registered yet, as one more user of the memory. Handle 0 is for new memory.
func (c *call) over(handle wire.Handle, offset, length uint64) mr {
	if handle == 0 {
		own := plainMemory(length)
		return mr{memory: own, bytes: own.bytes}
	}
	m := find[*memory](c, handle)
	pattern.CheckBounds(offset, length, uint64(len(m.bytes)))
	m.users.Add(1)
	return mr{memory: m, bytes: m.bytes[offset:][:length]}
}

func (m mr) start() unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(m.bytes)) }

func (c *call) regMR(reg *wire.RegMr) *wire.Result {
	p := find[pd](c, reg.GetPd())
	m := c.over(reg.GetMemory(), reg.GetOffset(), reg.GetLength())
	length := C.size_t(cmp.Or(reg.GetClaimedLength(), reg.GetLength()))
	var ptr *C.struct_ibv_mr
	var err error
	switch m.iova = reg.Iova; {
	case reg.GetExtended():
		ptr, err = C.reg_mr_ex(p.ptr, m.start(), length, (*C.uint64_t)(m.iova), C.int(reg.GetAccess()))
	case m.iova == nil:
		ptr, err = C.reg_mr(p.ptr, m.start(), length, C.int(reg.GetAccess()))
	default:
		ptr, err = C.ibv_reg_mr_iova2(p.ptr, m.start(), length, C.uint64_t(*m.iova), C.uint(reg.GetAccess()))
	}
	if ptr == nil {
		m.memory.destroy()
		return null(err)
	}
	return c.registered(m, ptr)
}

func (c *call) reregMR(rereg *wire.ReregMr) *wire.Result {
	old, p := find[mr](c, c.handle), findOptional[pd](c, rereg.GetPd())
	if old.ptr == nil {
		executor.Refuse(errDeregistered)
	}
	var access C.uint
	flags := set(&access, rereg.Access, C.IBV_REREG_MR_CHANGE_ACCESS)
	if p.ptr != nil {
		flags |= C.IBV_REREG_MR_CHANGE_PD
	}
	var moved mr
	if rereg.GetMemory() != 0 {
		flags |= C.IBV_REREG_MR_CHANGE_TRANSLATION
		moved = c.over(rereg.GetMemory(), rereg.GetOffset(), rereg.GetLength())
		// The side that the region is not on afterwards loses a user.
		defer func() { moved.memory.destroy() }()
	}
	returned, err := C.ibv_rereg_mr(old.ptr, flags, p.ptr, moved.start(), C.size_t(len(moved.bytes)), C.int(access))
	if returned != 0 {
		return null(err)
	}
	now := old
	if moved.memory != nil {
		now, moved = moved, old
	}
	return c.registered(now, old.ptr)
}

func (c *call) registered(m mr, ptr *C.struct_ibv_mr) *wire.Result {
	m.ptr, m.lkey, m.rkey = ptr, ptr.lkey, ptr.rkey
	c.keep(c.handle, m)
	return &wire.Result{Address: uint64(m.address(nil)), Value: &wire.Result_Key{Key: uint32(ptr.rkey)}}
}

func (m mr) deregister() *wire.Result {
	if m.ptr == nil {
		return &wire.Result{}
	}
	returned, err := C.ibv_dereg_mr(m.ptr)
	return status(returned, err)
}

func (m mr) destroy() *wire.Result {
	result := m.deregister()
	if !result.Failed() {
		m.memory.destroy()
	}
	return result
}

func (c *call) deregMR(*wire.DeregMr) *wire.Result {
	m := find[mr](c, c.handle)
	result := m.deregister()
	if !result.Failed() {
		m.ptr = nil
		c.keep(c.handle, m)
	}
	return result
}

// entry does not check the span's bounds, since a spec may want the device to.
func (c *call) entry(span *wire.Span) C.struct_ibv_sge {
	m := find[mr](c, span.GetMr())
	return C.struct_ibv_sge{
		addr:   m.address(span),
		length: C.uint32_t(span.GetLength()),
		lkey:   m.lkey ^ C.uint32_t(span.GetKeyFlip()),
	}
}

func (m mr) address(span *wire.Span) C.uint64_t {
	if m.iova != nil {
		return C.uint64_t(*m.iova + span.GetOffset())
	}
	return C.uint64_t(uintptr(m.start())) + C.uint64_t(span.GetOffset())
}

func (c *call) adviseMR(advise *wire.AdviseMr) *wire.Result {
	var pins runtime.Pinner
	defer pins.Unpin()
	list, count := c.entries(advise.GetSpans(), false, &pins)
	returned, err := C.advise_mr(find[pd](c, c.handle).ptr,
		flag[C.uint](advise.GetForWriting(), C.IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE),
		flag[C.uint](advise.GetFlush(), C.IBV_ADVISE_MR_FLAG_FLUSH), list, C.uint(count))
	return status(returned, err)
}
