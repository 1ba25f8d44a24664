package sweep

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/monitor/points"
)

// A spot tells a point from others. A loop passes one stack several times, and
// unwinds differently after its first, second and last round.
type spot struct {
	stack string
	round int
}

const lastRound = -1

// A route is the points that one call passed, in order.
type route []*wire.Point

var onSocket = regexp.MustCompile(`^(socket|bind|connect|[gs]etsock(opt|name)|send(to|msg)|recv(from|msg))$`)

// siteOf is equal for points whose failures are alike. A provider that asks netlink for a neighbour passes
// hundreds in the network stack, and can tell only which of its calls has failed.
func siteOf(point *wire.Point) string {
	if call := points.SystemCall(point); points.Origin(point) == call && onSocket.MatchString(call) {
		return call
	}
	return points.Key(point)
}

// spotAt returns false for a round of a loop that is like another.
func (r route) spotAt(index int) (at spot, distinct bool) {
	at.stack = siteOf(r[index])
	same := func(point *wire.Point) bool { return siteOf(point) == at.stack }
	for _, earlier := range r[:index] {
		if same(earlier) {
			at.round++
		}
	}
	if at.round > 1 && !slices.ContainsFunc(r[index+1:], same) {
		at.round = lastRound
	}
	return at, at.round <= 1
}

// locate finds where on the route a point was struck, when the aim was at index. The
// numbers shift from call to call, so it is the nearest with that stack.
func (r route) locate(point *wire.Point, index int) (spot, bool) {
	if i, ok := r.nearest(point, index); ok {
		return r.spotAt(i)
	}
	return spot{stack: siteOf(point)}, true
}

func (r route) nearest(point *wire.Point, index int) (int, bool) {
	site := siteOf(point)
	for distance := range max(len(r), index+1) {
		for _, i := range []int{index - distance, index + distance} {
			if i >= 0 && i < len(r) && siteOf(r[i]) == site {
				return i, true
			}
		}
	}
	return 0, false
}

// like returns the places that a point of another boot may have on the route. Another
// build has other offsets, and then each point of the same functions may be the one.
func (r route) like(point *wire.Point, index int) (places []int) {
	if i, ok := r.nearest(point, index); ok {
		return []int{i}
	}
	for _, alike := range []func(*wire.Point) string{points.Functions, points.Origin} {
		for i, other := range r {
			if _, distinct := r.spotAt(i); distinct && other.GetKind() == point.GetKind() &&
				alike(other) == alike(point) && worthStriking(other) {
				places = append(places, i)
			}
		}
		if len(places) > 0 {
			break
		}
	}
	return places
}

// The sanitizers and the slab allocator allocate for their own ends, at times of their own.
var bookkeeping = regexp.MustCompile(
	`^_*(stack_depot_|kasan_|kmemleak_|slab_alloc\b|alloc_slab_obj_exts|memcg_alloc_slab)`)

// worthStriking leaves out the points whose failure no driver or library can see or handle.
func worthStriking(point *wire.Point) bool {
	if point.GetKind() == wire.Point_MALLOC || point.GetKind() == wire.Point_COMMAND || inModel(point) {
		return true
	}
	call := points.SystemCall(point)
	return call != "" && call != "munmap" && call != "brk" &&
		!slices.ContainsFunc(point.GetStack(), bookkeeping.MatchString)
}

func inModel(point *wire.Point) bool {
	return len(point.GetStack()) > 0 && strings.HasSuffix(point.GetStack()[0], "[model]")
}

var pageTables = regexp.MustCompile(`^_*(pte|pmd|pud|p4d)_alloc`)

// mayBeFirstUse leaves out what comes and goes with the process's address space.
func mayBeFirstUse(point *wire.Point) bool {
	return points.Origin(point) != points.SystemCall(point) &&
		!slices.ContainsFunc(point.GetStack(), pageTables.MatchString)
}
