package pool

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/executor"
)

// Loop leaves a round that names no pool to the stack below.
func (s *poolStack) Loop(round []*wire.Op) executor.Loop {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	below, ok := s.Stack.(executor.Looper)
	if !ok || slices.ContainsFunc(round, func(op *wire.Op) bool { return s.pools[op.GetHandle()] != nil }) {
		return nil
	}
	return below.Loop(round)
}
