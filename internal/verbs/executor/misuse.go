package executor

import (
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

type refusal struct{ error }

// Refuse abandons the op in progress unless err is nil, so that a verb need not check after each
// handle that it looks up. It is called under [Catch].
func Refuse(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

// Catch returns the error with which body was abandoned, if it was.
func Catch(body func()) (err error) {
	defer func() {
		switch raised := recover().(type) {
		case nil:
		case refusal:
			err = raised.error
		default:
			panic(raised)
		}
	}()
	body()
	return nil
}

// Lacks refuses an op that needs what the plugin does not have.
func Lacks(what string) { Refuse(fmt.Errorf("%s is %w", what, ErrUnsupported)) }

// Dispatch carries out an op by its case in a stack's table.
func Dispatch[C any](verbs ops.Table[C, *wire.Result], call C, op *wire.Op) *wire.Result {
	do := verbs.For(op)
	if do == nil {
		Refuse(ErrUnsupported)
	}
	return do(call, op)
}

// RequireFree refuses an op that would give a new object a handle that is in use.
func RequireFree(op *wire.Op, inUse func(wire.Handle) bool) {
	if ops.Of(op).GetMakes() != wire.Object_NONE && (op.GetHandle() == 0 || inUse(op.GetHandle())) {
		Refuse(errTaken)
	}
	if held := ops.HeldEvent(op); held != 0 && inUse(held) {
		Refuse(fmt.Errorf("for hold_as, %w", errTaken))
	}
}
