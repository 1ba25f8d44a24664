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

var inRDMACore = regexp.MustCompile(` \[(ib_core|ib_uverbs\w*|ib_cm|iw_cm|rdma_cm)\]$`)

// callers are the frames in modules that do more than allocate or copy, innermost first. They end with the first
// that is a driver's: what the RDMA core's helpers do for that function is its own, and nothing further out is.
func callers(point *wire.Point) (frames []string) {
	for _, frame := range point.GetStack() {
		if InModule(frame) && !kernellog.IsPlumbing(function(frame), true) {
			if frames = append(frames, frame); !inRDMACore.MatchString(frame) {
				break
			}
		}
	}
	return frames
}

// caller is the driver's innermost frame, or else the RDMA core's, or else empty.
func caller(point *wire.Point) string {
	frames := callers(point)
	if len(frames) == 0 {
		return ""
	}
	if last := frames[len(frames)-1]; !inRDMACore.MatchString(last) {
		return last
	}
	return frames[0]
}

// Aliases are the other functions by which a known list may name a failure's [Origin].
func Aliases(point *wire.Point) []string {
	functions := lists.Map(callers(point), function)
	if origin := slices.Index(functions, Origin(point)); origin >= 0 {
		return slices.Delete(functions, origin, origin+1)
	}
	return nil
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
