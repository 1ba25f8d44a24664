package sweep

import (
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/monitor/points"
)

// Two calls of a verb need not pass the same points: an object's number decides how many nodes its
// XArray takes, and whether its chunk is there. That shifts the number of each later point. So an aim
// has the kernel count only what lies below one of the point's frames.

// A sight is a frame, and how many points below it come before the one that is aimed at.
type sight struct {
	frame  string
	before uint32
}

// sight is zero for a point with no frame in a module that the kernel would look at.
func (r route) sight(index int) (best sight) {
	// The injector has frames of its own, which count too.
	const reach = agentpb.FilterDepth - 6
	point := r[index]
	for _, frame := range point.GetStack()[:min(reach, len(point.GetStack()))] {
		if !points.InModule(frame) {
			continue
		}
		candidate := sight{frame: frame}
		for _, earlier := range r[:index] {
			if earlier.GetKind() == point.GetKind() && slices.Contains(earlier.GetStack(), frame) {
				candidate.before++
			}
		}
		if best.frame == "" || candidate.before < best.before {
			best = candidate
		}
	}
	return best
}

// trySighted makes the call with the kernel confined to a sight. Where that cannot be done, it aims by the number
// alone.
func (s *script) trySighted(op *wire.Op, kind wire.Point_Kind, at sight) (result *wire.Result) {
	if s.flush(); s.troubled() {
		return nil
	}
	kernel := s.lab.Faults().Kernel
	if kernel == nil {
		return s.try(op)
	}
	// A replay file and its program have the plain number.
	plain := op.GetShortage()
	err := kernel.Filter(kind, at.frame, func() {
		op.Shortage = inKernel(at.before)
		result = s.try(op)
		op.Shortage = plain
	})
	if status.Code(err) == codes.Unimplemented {
		return s.try(op)
	}
	if s.err == nil {
		s.err = err
	}
	return result
}

// A passage is where a survey has passed a call of a module's, or a command.
type passage struct {
	route    route
	index    int
	shortage func(uint32) *wire.Shortage
}

// callOf is equal for the points that the driver sees as one failure, such as each page of one
// vmalloc. It is empty for a point that no module is behind.
func callOf(point *wire.Point) string {
	if point.GetKind() == wire.Point_COMMAND {
		return points.Key(point)
	}
	if !worthStriking(point) {
		return ""
	}
	return points.ModuleCall(point)
}

// A familyCall is struck once for all variants of a verb.
type familyCall struct{ family, call string }

const (
	// A call that comes and goes is made with every so many objects, or soon after a reload.
	triesInPlace, triesAfterReload = 70, 8
	// plainEvery so many tries goes by the number alone.
	plainEvery = 8
)

// insist aims again at each call that a survey has passed and no trial has failed. What is left is no pass.
func (s *Sweep) insist(tally *Tally) error {
	for _, call := range slices.Sorted(maps.Keys(tally.passed)) {
		p := tally.passed[call]
		missed := func() bool {
			return !s.failed[familyCall{tally.Verb.Family(), call}] && len(tally.breakdowns) < maxBreakdowns
		}
		for try := 0; try < triesAfterReload+triesInPlace && missed(); try++ {
			t := p.trial(tally.Verb, try%plainEvery != 1)
			t.fresh = try == 0 && s.Lab.Info().Node != nil
			if err := s.strike(tally, p, t); err != nil {
				return err
			}
		}
		if missed() {
			tally.MissedInDriver = append(tally.MissedInDriver, points.Name(p.route[p.index]))
		}
	}
	return nil
}

// trial aims at the passage's point.
func (p passage) trial(verb Verb, sighted bool) trial {
	t := trial{verb: verb, shortage: p.shortage(uint32(p.index)), aim: p.route[p.index]}
	if sighted {
		t.sight = p.route.sight(p.index)
	}
	return t
}

// strike runs a trial that aims at a passage, and counts the point that it has really struck.
func (s *Sweep) strike(tally *Tally, p passage, t trial) error {
	return s.recordEndings(tally, t, func(o *outcome) {
		if o.point == nil {
			return
		}
		tally.count(p.route, p.index, o)
		s.failed[familyCall{tally.Verb.Family(), callOf(o.point)}] = true
		if struck, _ := p.route.locate(o.point, p.index); t.fresh || o.costly() {
			s.costly[familySpot{tally.Verb.Family(), struck}] = true
		}
	})
}
