//go:build !cgo

package ibverbs

import (
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// New returns a stack that refuses every op, since calling libibverbs takes cgo.
func New(direct.Verbs) executor.Stack { return unavailable{} }

// Load finds nothing.
func Load(_, _ string) direct.Function { return nil }

type unavailable struct{}

var errNoCgo = fmt.Errorf("it was built without cgo, so libibverbs is %w", executor.ErrUnsupported)

func (unavailable) Do(*wire.Op) (*wire.Result, error)                 { return nil, errNoCgo }
func (unavailable) Withhold(*wire.Shortage) (executor.Restore, error) { return nil, errNoCgo }
