package ibverbs

// #include "shim.h"
import "C"

import (
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pattern"
)

type mr struct {
	// ptr is nil once the region has been deregistered.
	ptr        *C.struct_ibv_mr
	lkey, rkey C.uint32_t
	memory     []byte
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
		_ = unix.Munmap(m.memory) // It fails only for memory that we did not map.
	}
	return result
}

func (c *call) deregMR() *wire.Result {
	m := find[mr](c, c.handle)
	if c.err != nil {
		return nil
	}
	result := m.deregister()
	if !result.Failed() {
		m.ptr = nil
		c.keep(c.handle, m)
	}
	return result
}

func (c *call) regMR(reg *wire.RegMr) *wire.Result {
	p := find[pd](c, reg.GetPd())
	if c.err != nil {
		return nil
	}
	memory, err := unix.Mmap(-1, 0, int(reg.GetLength()), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return c.refuse(fmt.Errorf("map %d bytes: %w", reg.GetLength(), err))
	}
	ptr, err := C.reg_mr(p.ptr, unsafe.Pointer(&memory[0]), C.size_t(len(memory)), C.int(reg.GetAccess()))
	if ptr == nil {
		c.refuse(unix.Munmap(memory))
		return null(err)
	}
	m := mr{ptr, ptr.lkey, ptr.rkey, memory}
	c.keep(c.handle, m)
	return &wire.Result{Address: uint64(m.address(nil)), Value: &wire.Result_Key{Key: uint32(ptr.rkey)}}
}

// entry does not check the span's bounds, since a spec may want the device to.
func (c *call) entry(span *wire.Span) C.struct_ibv_sge {
	m := find[mr](c, span.GetMr())
	if c.err != nil {
		return C.struct_ibv_sge{}
	}
	return C.struct_ibv_sge{
		addr:   m.address(span),
		length: C.uint32_t(span.GetLength()),
		lkey:   m.lkey ^ C.uint32_t(span.GetKeyFlip()),
	}
}

func (m mr) address(span *wire.Span) C.uint64_t {
	return C.uint64_t(uintptr(unsafe.Pointer(unsafe.SliceData(m.memory)))) + C.uint64_t(span.GetOffset())
}

func (c *call) onMemory(op *wire.Op) *wire.Result {
	result, err := pattern.Do(op, func(handle wire.Handle) []byte { return find[mr](c, handle).memory })
	c.refuse(err)
	return result
}

func (c *call) queryPinned() *wire.Result {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return c.refuse(err)
	}
	var kib uint64
	_, line, _ := strings.Cut(string(status), "\nVmPin:")
	if _, err := fmt.Sscan(line, &kib); err != nil {
		return c.refuse(fmt.Errorf("read VmPin: %w", err))
	}
	return &wire.Result{Value: &wire.Result_PinnedBytes{PinnedBytes: kib << 10}}
}
