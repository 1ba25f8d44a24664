package session

import (
	"math"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Disrupt ends the spec as unsupported if the target has no such disruption.
func (s *Session) Disrupt(d *wire.Disruption) {
	if why := s.Lab.Info().WhyNot(d.GetKind()); why != "" {
		s.NotRun(report.Unsupported, why)
	}
	s.Flush()
	s.Note("disruption {" + d.String() + "}")
	s.BreakOn(s.Lab.Faults().Disruptions.Start(d))
	s.wasSpoiled = s.wasSpoiled || d.GetKind().Spoils()
	s.disruptions = lists.Union(s.disruptions, d.GetKind())
}

// Recover ends a disruption, and says how often it has struck.
func (s *Session) Recover(kind wire.Disruption_Kind) uint64 {
	s.Flush()
	s.Note("the end of " + kind.Name())
	s.disruptions = slices.DeleteFunc(s.disruptions, func(other wire.Disruption_Kind) bool { return other == kind })
	strikes, err := s.Lab.Faults().Disruptions.End(kind)
	s.BreakOn(err)
	return strikes
}

// IsSpoiled reports whether a disruption is under way that a connection need not survive.
func (s *Session) IsSpoiled() bool {
	return slices.ContainsFunc(s.disruptions, wire.Disruption_Kind.Spoils)
}

// RecoverFromSpoiling ends those.
func (s *Session) RecoverFromSpoiling() {
	for _, kind := range slices.Clone(s.disruptions) {
		if kind.Spoils() {
			s.Recover(kind)
		}
	}
}

// TouchAll calls some verbs on each object of each process. They may fail.
func (s *Session) TouchAll() {
	for _, p := range s.processes {
		p.flush()
		for _, op := range ops.Touches(p.objects.Live(func(*object) bool { return true }), math.MaxUint32) {
			p.enqueue(op)
		}
		p.flush()
	}
}

// DestroyAll leaves no process an object or a context. Every destroy must succeed.
func (s *Session) DestroyAll() {
	for _, process := range s.processes {
		process.flush()
		process.destroyObjects()
		process.closeContexts()
	}
}

// MakeRoom destroys all if there is much of one kind. The smallest tables have 64 entries.
func (s *Session) MakeRoom() {
	const many = 24
	counts := map[wire.Object_Kind]int{}
	for _, p := range s.processes {
		for o := range p.objects.All() {
			if counts[o.Kind]++; counts[o.Kind] == many {
				defer s.DestroyAll()
			}
		}
	}
}

// Sacrifice runs the queue and then a last batch, and kills the process. There are no results if its library has
// crashed or is in a loop.
func (p *Process) Sacrifice(batch []*wire.Op) []*wire.Result {
	p.flush()
	s := p.session
	for _, op := range batch {
		s.trace = append(s.trace, step{process: p.name, op: op})
	}
	p.forget("SIGKILL")
	results, err := s.Lab.Faults().Disruptions.Sacrifice(p.name, batch)
	s.BreakOn(err)
	return results
}
