//go:build !cgo

package ibverbs

import (
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/internal/executor"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// New returns a stack that refuses every op, since calling libibverbs takes cgo.
func New() executor.Stack { return unavailable{} }

type unavailable struct{}

var errNoCgo = fmt.Errorf("it was built without cgo, so libibverbs is %w", executor.ErrUnsupported)

func (unavailable) Do(*wire.Op) (*wire.Result, error)             { return nil, errNoCgo }
func (unavailable) Withhold(*wire.Shortage) (func() error, error) { return nil, errNoCgo }
