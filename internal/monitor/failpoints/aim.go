package failpoints

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// An Aim is a point that can be failed whoever passes it: a call that leaves the RDMA modules, or a device's command.
type Aim struct {
	Point *wire.Point
	// ID is our module's for a call, and 0 for a command.
	ID uint64
	// Round is the passage to fail, counted from 1. Of one that is only listed, it is the last.
	Round uint32
	// ByKernel says that only the kernel's own threads have passed it, which they may do for nobody.
	ByKernel bool
	// Verb is the sweep's family of verbs that it lies in, or the interface if there is no such verb.
	Verb string
}

// Key is equal for two aims that fail the same.
func (a Aim) Key() string {
	if a.Point.GetKind() == wire.Point_COMMAND {
		return fmt.Sprint(Key(a.Point), " ", a.Round)
	}
	return fmt.Sprint(a.ID, " ", a.Round)
}

// Label is what --point takes: a command's name, or a digest of the functions in modules. An edit that keeps those
// keeps the label.
func (a Aim) Label() string {
	if a.Point.GetKind() == wire.Point_COMMAND {
		return Key(a.Point)
	}
	functions := lists.Map(lists.Keep(a.Point.GetStack(), InModule), function)
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(strings.Join(functions, " "))))
}

// Matches reports whether a name is its label, or that of a function on its stack.
func (a Aim) Matches(name string) bool {
	return name == a.Label() || slices.Contains(lists.Map(a.Point.GetStack(), function), name)
}

// Passes reports whether a module is on its stack.
func (a Aim) Passes(module string) bool {
	return slices.ContainsFunc(a.Point.GetStack(), func(f string) bool { return strings.HasSuffix(f, " ["+module+"]") })
}

var injectors = map[string]wire.Point_Kind{
	"failslab": wire.Point_SLAB, "fail_page_alloc": wire.Point_PAGE, "fail_usercopy": wire.Point_USER_COPY,
}

// ParseCalls reads the list of our module, and reports whether that has failed a call.
func ParseCalls(list string) (aims []Aim, failed bool, err error) {
	for line := range strings.Lines(list) {
		if frame, isFrame := strings.CutPrefix(strings.TrimSuffix(line, "\n"), " "); isFrame && len(aims) > 0 {
			if point := aims[len(aims)-1].Point; point.Stack != nil || !strings.Contains(frame, "should_fail") {
				point.Stack = append(point.Stack, strings.ToValidUTF8(frame, "?"))
			}
			continue
		}
		aim := Aim{Point: &wire.Point{}}
		var injector, by, fate string
		if _, err := fmt.Sscanf(line, "%x %d %s %s %s", &aim.ID, &aim.Round, &injector, &by, &fate); err != nil {
			return nil, false, fmt.Errorf("the list of calls has the line %q: %w", line, err)
		}
		aim.Point.Kind, aim.ByKernel, failed = injectors[injector], by == "kernel", failed || fate == "failed"
		// The kernel may have injectors that are not about memory.
		if aims = append(aims, aim); aim.Point.GetKind() == wire.Point_MALLOC {
			aims[len(aims)-1].Round = 0
		}
	}
	aims = lists.Keep(aims, func(a Aim) bool { return a.Round > 0 })
	for i := range aims {
		aims[i].Verb = verbAround(aims[i].Point)
	}
	return aims, failed, nil
}

// OfCommands has an aim for each name in a device's log, and reports whether that has refused a command.
func OfCommands(log []*wire.Command) (aims []Aim, refused bool) {
	for _, command := range log {
		fresh := Aim{Point: &wire.Point{Kind: wire.Point_COMMAND, Stack: []string{command.GetName()}},
			Verb: verbOf(command)}
		lists.FindOrAdd(&aims, fresh, func(a Aim) bool { return Key(a.Point) == command.GetName() }).Round++
		refused = refused || command.GetRefused()
	}
	return aims, refused
}
