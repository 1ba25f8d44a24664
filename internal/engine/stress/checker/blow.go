package checker

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
)

// IsBlow reports whether nothing can be known of any object after a disruption.
func IsBlow(k wire.Disruption_Kind) bool {
	return k.Spoils() || k == wire.Disruption_EVENTS_AT_CREATE || k == wire.Disruption_EVENTS_AT_DESTROY
}

func (s *State) endBlow(aftermath *history.Aftermath) {
	s.require(aftermath.GetSymptom() == "", aftermath.GetSymptom(), "")
	for _, c := range aftermath.GetCompletions() {
		s.require(!s.finished[c.GetId()], "a request ends again after a disruption", "request %d, with %s", c.GetId(),
			c.GetStatus())
		s.finished[c.GetId()] = true
	}
	for _, o := range s.Live(func(*Object) bool { return true }) {
		s.remove(o)
	}
}
