package sweep

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
)

// A path is the points that one call passed, in order.
type path []*wire.Point

// A pointID tells a point from others. A loop passes one call site several times, and
// unwinds differently after its first, second and last round.
type pointID struct {
	callSite string
	round    int
}

const lastRound = -1

var onSocket = regexp.MustCompile(`^(socket|bind|connect|[gs]etsock(opt|name)|send(to|msg)|recv(from|msg))$`)

// callSite is equal for points whose failures are alike. A provider that asks netlink for a neighbour passes
// hundreds in the network stack, and can tell only which of its calls has failed.
func callSite(point *wire.Point) string {
	if call := failpoints.SystemCall(point); failpoints.Origin(point) == call && onSocket.MatchString(call) {
		return call
	}
	return failpoints.Key(point)
}

// moduleCall is equal for the points that the driver sees as one failure, such as each page of one
// vmalloc. It is empty for a point that no module is behind.
func moduleCall(point *wire.Point) string {
	switch {
	case point.GetKind() == wire.Point_COMMAND:
		return failpoints.Key(point)
	case worthFailing(point):
		return failpoints.ModuleCall(point)
	}
	return ""
}

// idAt returns false for a round of a loop that is like another.
func (p path) idAt(index int) (id pointID, distinct bool) {
	id.callSite = callSite(p[index])
	same := func(point *wire.Point) bool { return callSite(point) == id.callSite }
	id.round = len(lists.Keep(p[:index], same))
	if id.round > 1 && !slices.ContainsFunc(p[index+1:], same) {
		id.round = lastRound
	}
	return id, id.round <= 1
}

// nearest finds a point that was expected at index, since the numbers shift from call to call.
func (p path) nearest(point *wire.Point, index int) (int, bool) {
	wanted := callSite(point)
	for distance := range max(len(p), index+1) {
		for _, i := range []int{index - distance, index + distance} {
			if i >= 0 && i < len(p) && callSite(p[i]) == wanted {
				return i, true
			}
		}
	}
	return 0, false
}

// like returns the places that a point of another boot may have on the path. Another
// build has other offsets, and then each point of the same functions may be the one.
func (p path) like(point *wire.Point, index int) (places []int) {
	if i, ok := p.nearest(point, index); ok {
		return []int{i}
	}
	for _, alike := range []func(*wire.Point) string{failpoints.Functions, failpoints.Origin} {
		for i, other := range p {
			_, distinct := p.idAt(i)
			if distinct && other.GetKind() == point.GetKind() && alike(other) == alike(point) && worthFailing(other) {
				places = append(places, i)
			}
		}
		if len(places) > 0 {
			break
		}
	}
	return places
}

// A stackFilter has the kernel count only the points below a frame, of which so many come before the one to fail.
// Two calls of a verb need not pass the same points: an object's number decides how many nodes its
// XArray takes, and whether its chunk is there. That shifts the number of each later point.
type stackFilter struct {
	frame  string
	before uint32
}

// filterFor is zero for a point with no frame in a module that the kernel would look at.
func (p path) filterFor(index int) (best stackFilter) {
	// The injector has frames of its own, which count too.
	const reach = agentpb.FilterDepth - 6
	point := p[index]
	for _, frame := range point.GetStack()[:min(reach, len(point.GetStack()))] {
		before := uint32(len(lists.Keep(p[:index], func(earlier *wire.Point) bool {
			return earlier.GetKind() == point.GetKind() && slices.Contains(earlier.GetStack(), frame)
		})))
		if failpoints.InModule(frame) && (best.frame == "" || before < best.before) {
			best = stackFilter{frame, before}
		}
	}
	return best
}

func isBookkeeping(frame string) bool {
	return slices.ContainsFunc(agentpb.Bookkeeping, func(start string) bool {
		return strings.HasPrefix(strings.TrimLeft(frame, "_"), start)
	})
}

// worthFailing leaves out the points whose failure no driver or library can see or handle.
func worthFailing(point *wire.Point) bool {
	stack := point.GetStack()
	inModel := len(stack) > 0 && strings.HasSuffix(stack[0], "[model]")
	if point.GetKind() == wire.Point_MALLOC || point.GetKind() == wire.Point_COMMAND || inModel {
		return true
	}
	call := failpoints.SystemCall(point)
	return call != "" && call != "munmap" && call != "brk" && !slices.ContainsFunc(stack, isBookkeeping)
}

var pageTables = regexp.MustCompile(`^_*(pte|pmd|pud|p4d)_alloc`)

// mayBeFirstUse leaves out what comes and goes with the process's address space.
func mayBeFirstUse(point *wire.Point) bool {
	return failpoints.Origin(point) != failpoints.SystemCall(point) &&
		!slices.ContainsFunc(point.GetStack(), pageTables.MatchString)
}
