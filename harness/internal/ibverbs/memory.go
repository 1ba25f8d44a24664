package ibverbs

// #include "shim.h"
import "C"

import (
	"fmt"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/internal/pattern"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

type mr struct {
	ptr    *C.struct_ibv_mr
	memory []byte
}

func (m mr) destroy() *wire.Result {
	returned, err := C.ibv_dereg_mr(m.ptr)
	if returned == 0 {
		_ = unix.Munmap(m.memory) // It fails only for memory that we did not map.
	}
	return status(returned, err)
}

func (c *call) regMR(reg *wire.RegMr) *wire.Result {
	p := find[pd](c, reg.GetPd())
	if c.err != nil {
		return nil
	}
	memory, err := unix.Mmap(-1, 0, int(reg.GetLength()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return c.refuse(fmt.Errorf("map %d bytes: %w", reg.GetLength(), err))
	}
	ptr, err := C.reg_mr(p.ptr, unsafe.Pointer(&memory[0]), C.size_t(len(memory)), C.int(reg.GetAccess()))
	if ptr == nil {
		c.refuse(unix.Munmap(memory))
		return null(err)
	}
	c.keep(c.handle, mr{ptr, memory})
	return &wire.Result{}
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
		lkey:   m.ptr.lkey ^ C.uint32_t(span.GetKeyFlip()),
	}
}

func (m mr) address(span *wire.Span) C.uint64_t {
	return C.uint64_t(uintptr(m.ptr.addr)) + C.uint64_t(span.GetOffset())
}

func (c *call) bytes(span *wire.Span) []byte {
	memory := find[mr](c, span.GetMr()).memory
	size, offset, length := uint64(len(memory)), span.GetOffset(), uint64(span.GetLength())
	if offset > size || length > size-offset {
		c.refuse(fmt.Errorf("%d bytes at %d are outside the %d of #%d", length, offset, size, span.GetMr()))
		return nil
	}
	return memory[offset:][:length]
}

func (c *call) fill(fill *wire.Fill) *wire.Result {
	pattern.Fill(c.bytes(fill.GetSpan()), fill.GetSeed())
	return &wire.Result{}
}

func (c *call) compare(compare *wire.Compare) *wire.Result {
	var gathered []byte
	for _, span := range compare.GetSpans() {
		gathered = append(gathered, c.bytes(span)...)
	}
	differing, first := pattern.Compare(gathered, compare.GetSeed())
	return &wire.Result{Value: &wire.Result_Comparison{Comparison: &wire.Comparison{DifferingBytes: differing, FirstDifference: first}}}
}

func (c *call) read(read *wire.Read) *wire.Result {
	return &wire.Result{Value: &wire.Result_Data{Data: slices.Clone(c.bytes(read.GetSpan()))}}
}
