package ibverbs

// #include "cm.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// librdmacm is the one that goes with libibverbs.
var librdmacm = sync.OnceValue(func() string {
	return filepath.Join(filepath.Dir(C.GoString(C.library_file())), "librdmacm.so.1")
})

// A manager is librdmacm while it is loaded. That opens each device for good, and so is unloaded with our context.
type manager struct {
	contexts []*C.struct_ibv_context
	own      *C.struct_ibv_context
	ids      atomic.Int64
}

// managerLoaded keeps a process to one manager.
var managerLoaded atomic.Bool

// blocksOfNew is the heap of a context before its first use. librdmacm's open cannot be counted, since that library
// never frees its own tables. So the close counts for only what it frees beyond this, such as mlx5's doorbell pages.
var blocksOfNew C.long

// openManaged returns librdmacm's context of a device, or nil and an errno.
func openManaged(device *C.struct_ibv_device) (*manager, *C.struct_ibv_context, error) {
	path := C.CString(librdmacm())
	defer C.free(unsafe.Pointer(path))
	if managerLoaded.Swap(true) {
		executor.Refuse(errors.New("rdma_cm's context is open already"))
	}
	if cause := C.load_librdmacm(path); cause != nil {
		managerLoaded.Store(false)
		executor.Lacks(fmt.Sprintf("without its library (%s), rdma_cm", C.GoString(cause)))
	}
	var count C.int
	m := &manager{}
	list, err := C.cm_get_devices(&count)
	if list != nil {
		m.contexts = slices.Clone(unsafe.Slice(list, count))
		C.cm_free_devices(list)
		err = unix.ENODEV
	}
	for _, x := range m.contexts {
		if x.device == device {
			if m.own = x; blocksOfNew == 0 {
				blocksOfNew = C.blocks_of_new_context(device)
			}
			return m, x, nil
		}
	}
	m.close()
	return nil, nil, err
}

func (m *manager) close() *wire.Result {
	if m.ids.Load() > 0 {
		executor.Refuse(errors.New("rdma_cm's context still has ids"))
	}
	path := C.CString(librdmacm())
	defer C.free(unsafe.Pointer(path))
	if !C.unload_librdmacm(path) {
		executor.Lacks("closing the context of a librdmacm that stays loaded")
	}
	defer managerLoaded.Store(false)
	result := &wire.Result{}
	for _, x := range m.contexts {
		var freed C.long
		if returned, err := C.cm_close_device(x, &freed); returned != 0 {
			result = status(returned, err)
		}
		if x == m.own && blocksOfNew > 0 {
			C.watch().blocks -= max(freed-blocksOfNew, 0)
		}
	}
	return result
}

// lackOfCM says what this machine lacks for rdma_cm, if anything.
func lackOfCM() string {
	if _, err := os.Stat(librdmacm()); err != nil {
		return "librdmacm is not installed beside libibverbs"
	} else if _, err := os.Stat("/dev/infiniband/rdma_cm"); err != nil {
		return "the module rdma_ucm is not loaded"
	}
	return ""
}
