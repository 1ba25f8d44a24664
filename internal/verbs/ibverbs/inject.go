package ibverbs

// #include <stdlib.h>
// #include "watch.h"
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

func failMalloc(successes uint32, traced bool) executor.Restore {
	watch := C.watch()
	watch.nth_malloc = C.ulong(successes) + 1
	if traced {
		watch.trace = (*C.struct_malloc_trace)(C.calloc(1, C.sizeof_struct_malloc_trace))
	}
	return func(result *wire.Result) error {
		trace := watch.trace
		defer C.free(unsafe.Pointer(trace))
		result.Struck, watch.nth_malloc, watch.trace = watch.nth_malloc == 0, 0, nil
		for i := 0; trace != nil && i < int(trace.count); i++ {
			result.Points = append(result.Points, mallocPoint(trace.stacks[i][:]))
		}
		return nil
	}
}

func mallocPoint(addresses []unsafe.Pointer) *wire.Point {
	point := &wire.Point{Kind: wire.Point_MALLOC}
	for _, address := range addresses {
		var offset C.ulong
		if name := C.name_address(address, &offset); name != nil {
			point.Stack = append(point.Stack, fmt.Sprintf("%s+%#x", C.GoString(name), offset))
		}
	}
	return point
}

func failInKernel(successes uint32) (executor.Restore, error) {
	file, err := unix.Open("/proc/thread-self/fail-nth", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil, fmt.Errorf("on a kernel without fault injection, failing its operations is %w",
			executor.ErrUnsupported)
	} else if err != nil {
		return nil, err
	}
	watch := C.watch()
	watch.fail_nth, watch.nth_in_kernel = C.int(file), C.ulong(min(successes, wire.Never))+1
	return func(result *wire.Result) error {
		result.Struck, watch.nth_in_kernel = watch.nth_in_kernel == 0, 0
		return unix.Close(file)
	}, nil
}
