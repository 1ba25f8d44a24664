package ibverbs

/*
#include "shim.h"

POINTER(struct ibv_mr, ibv_reg_mr, (struct ibv_pd *pd, void *address, size_t length, int access),
	(pd, address, length, access))
STATUS(ibv_rereg_mr, (struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *address, size_t length, int access),
	(mr, flags, pd, address, length, access))
STATUS(ibv_dereg_mr, (struct ibv_mr *mr), (mr))

static inline struct ibv_mr *reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	return (ibv_reg_mr)(pd, address, length, access);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pattern"
)

var memoryVerbs = append(pattern.Cases(func(c *call, handle wire.Handle) []byte { return find[mr](c, handle).bytes }),
	ops.On((*call).mapMemory), ops.On((*call).regMR), ops.On((*call).reregMR), ops.On((*call).deregMR),
	ops.On((*call).queryPinned))

// A memory is unmapped when the last of its handle and its regions goes.
type memory struct {
	bytes []byte
	users atomic.Int32
}

func newMemory(length uint64) *memory {
	bytes, err := unix.Mmap(-1, 0, int(length), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		executor.Refuse(fmt.Errorf("map %d bytes: %w", length, err))
	}
	m := &memory{bytes: bytes}
	m.users.Add(1)
	return m
}

func (m *memory) destroy() *wire.Result {
	if m.users.Add(-1) == 0 {
		_ = unix.Munmap(m.bytes) // It fails only for memory that we did not map.
	}
	return &wire.Result{}
}

func (c *call) mapMemory(request *wire.MapMemory) *wire.Result {
	c.keep(c.handle, newMemory(request.GetLength()))
	return &wire.Result{}
}

type mr struct {
	// ptr is nil once the region has been deregistered.
	ptr        *C.struct_ibv_mr
	lkey, rkey C.uint32_t
	// bytes is its part of the memory.
	memory *memory
	bytes  []byte
}

// over returns a region that is not registered yet, as one more user of the memory. Handle 0 is for new memory.
func (c *call) over(handle wire.Handle, offset, length uint64) mr {
	if handle == 0 {
		own := newMemory(length)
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
	ptr, err := C.reg_mr(p.ptr, m.start(), C.size_t(len(m.bytes)), C.int(reg.GetAccess()))
	if ptr == nil {
		m.memory.destroy()
		return null(err)
	}
	return c.registered(m, ptr)
}

func (c *call) reregMR(rereg *wire.ReregMr) *wire.Result {
	old, p := find[mr](c, c.handle), findOptional[pd](c, rereg.GetPd())
	if old.ptr == nil {
		executor.Refuse(errors.New("the region has been deregistered"))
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
	return C.uint64_t(uintptr(m.start())) + C.uint64_t(span.GetOffset())
}

func (c *call) queryPinned(*wire.QueryPinned) *wire.Result {
	status, err := os.ReadFile("/proc/self/status")
	executor.Refuse(err)
	var kib uint64
	_, line, _ := strings.Cut(string(status), "\nVmPin:")
	if _, err := fmt.Sscan(line, &kib); err != nil {
		executor.Refuse(fmt.Errorf("read VmPin: %w", err))
	}
	return &wire.Result{Value: &wire.Result_PinnedBytes{PinnedBytes: kib << 10}}
}
