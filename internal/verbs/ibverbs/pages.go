package ibverbs

// #include "shim.h"
import "C"

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// These act on the process's memory, and call no verb.
var pageVerbs = cases{ops.On((*call).mapMemory), ops.On((*call).dropPages), ops.On((*call).fork),
	ops.On((*call).queryPinned)}

// A memory is unmapped when the last of its handle and its regions goes.
type memory struct {
	bytes []byte
	users atomic.Int32
}

func newMemory(asked *wire.MapMemory) (*memory, error) {
	start, err := C.map_pages(C.size_t(asked.GetLength()), C.bool(asked.GetHuge()), C.size_t(asked.GetPeriod()))
	if start == nil {
		return nil, fmt.Errorf("map %d bytes: %w", asked.GetLength(), err)
	}
	m := &memory{bytes: unsafe.Slice((*byte)(unsafe.Pointer(start)), asked.GetLength())}
	m.users.Add(1)
	return m, nil
}

func plainMemory(length uint64) *memory {
	m, err := newMemory(&wire.MapMemory{Length: length})
	executor.Refuse(err)
	return m
}

func (m *memory) destroy() *wire.Result {
	if m.users.Add(-1) == 0 {
		C.munmap(unsafe.Pointer(&m.bytes[0]), C.size_t(len(m.bytes)))
	}
	return &wire.Result{}
}

func (c *call) mapMemory(asked *wire.MapMemory) *wire.Result {
	m, err := newMemory(asked)
	if err != nil && asked.GetHuge() {
		return null(err)
	}
	executor.Refuse(err)
	c.keep(c.handle, m)
	return &wire.Result{}
}

func (c *call) dropPages(drop *wire.DropPages) *wire.Result {
	executor.Refuse(unix.Madvise(c.bytesOf(drop.GetSpan()), unix.MADV_DONTNEED))
	return &wire.Result{}
}

type child struct{ ptr *C.struct_child }

func (p child) destroy() *wire.Result { return status(C.end_child(p.ptr), nil) }

func (c *call) fork(*wire.Fork) *wire.Result {
	ptr, err := C.fork_child()
	if ptr == nil {
		return null(err)
	}
	c.keep(c.handle, child{ptr})
	return &wire.Result{}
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
