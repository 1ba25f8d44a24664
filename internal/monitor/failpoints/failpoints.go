// Package failpoints names the places at which an operation can be made to fail.
package failpoints

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
)

// Key is equal for points with equal stacks.
func Key(point *wire.Point) string { return strings.Join(point.GetStack(), "\n") }

// Functions is equal for points whose stacks differ only in their offsets.
func Functions(point *wire.Point) string {
	return strings.Join(lists.Map(point.GetStack(), function), "\n")
}

// KindName is a kind as reports spell it, such as "user-copy".
func KindName(kind wire.Point_Kind) string {
	return strings.ToLower(strings.ReplaceAll(kind.String(), "_", "-"))
}

// function leaves out the offset, the module, and what the compiler adds after a dot.
func function(frame string) string {
	name, _, _ := strings.Cut(frame, "+")
	name, _, _ = strings.Cut(name, ".")
	return name
}

// InModule is true of a frame such as "rxe_queue_init+0x1a3 [rdma_rxe]".
func InModule(frame string) bool { return strings.HasSuffix(frame, "]") }

// SplitFrame takes one of a module. The symbol has what the compiler adds.
func SplitFrame(frame string) (module, symbol string, offset uint64) {
	place, module, _ := strings.Cut(strings.TrimSuffix(frame, "]"), " [")
	symbol, hexadecimal, _ := strings.Cut(place, "+")
	offset, _ = strconv.ParseUint(hexadecimal, 0, 64)
	return module, symbol, offset
}

// ModuleCall is the stack from its innermost frame in a module outwards, or else empty.
func ModuleCall(point *wire.Point) string {
	if i := slices.IndexFunc(point.GetStack(), InModule); i >= 0 {
		return strings.Join(point.GetStack()[i:], "\n")
	}
	return ""
}

var systemCall = regexp.MustCompile(`^__x64_sys_(\w+)`)

// SystemCall is empty for a point that is in none, such as a page fault of the library's.
func SystemCall(point *wire.Point) string {
	for _, frame := range point.GetStack() {
		if call := systemCall.FindStringSubmatch(frame); call != nil {
			return call[1]
		}
	}
	return ""
}

// caller is the innermost frame in a module that does more than allocate or copy, or else empty.
func caller(point *wire.Point) string {
	for _, frame := range point.GetStack() {
		if InModule(frame) && !kernellog.IsPlumbing(function(frame), true) {
			return frame
		}
	}
	return ""
}

// Origin says where a failure came from, in words that an edit elsewhere does not change.
func Origin(point *wire.Point) string {
	switch frame := caller(point); {
	case point.GetKind() == wire.Point_MALLOC:
		return "malloc"
	case point.GetKind() == wire.Point_COMMAND:
		return Key(point)
	case SystemCall(point) == "mmap":
		// Whether a driver's part of it needs a new page table is chance.
		return "mmap"
	case frame != "":
		return function(frame)
	case SystemCall(point) != "":
		return SystemCall(point)
	}
	return "the kernel"
}

// Name reads like "page in __vmalloc_node_range+0x4d2, from rxe_queue_init+0x1a3 [rdma_rxe]".
func Name(point *wire.Point) string {
	name, stack := KindName(point.GetKind()), point.GetStack()
	if len(stack) == 0 {
		return name
	}
	if point.GetKind() == wire.Point_COMMAND {
		return name + " " + Key(point)
	}
	place := stack[max(0, slices.IndexFunc(stack, func(frame string) bool {
		return !kernellog.IsPlumbing(function(frame), InModule(frame))
	}))]
	name += " in " + place
	switch {
	case caller(point) == place:
	case caller(point) != "":
		name += ", from " + caller(point)
	case SystemCall(point) != "":
		name += ", from " + SystemCall(point)
	}
	return name
}
