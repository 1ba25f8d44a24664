package ops

import (
	"reflect"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Verb returns the message that an op carries, or nil.
func Verb(op *wire.Op) wire.Verb {
	if op.GetVerb() == nil {
		return nil
	}
	return reflect.ValueOf(op.GetVerb()).Elem().Field(0).Interface().(wire.Verb)
}

// A Case is what one layer does for one op, given its context C.
type Case[C, R any] struct {
	verb reflect.Type
	do   func(C, *wire.Op) R
}

// On makes the case for the op whose message is V.
func On[C any, V wire.Verb, R any](do func(C, V) R) Case[C, R] {
	var none V
	return Case[C, R]{reflect.TypeOf(wire.On(0, none).GetVerb()), func(context C, op *wire.Op) R {
		return do(context, Verb(op).(V))
	}}
}

// A Table takes the place of a switch on the verb. Each file lists the cases that it has, so
// that a new op is added in one place, and a test can ask which ops a layer lacks.
type Table[C, R any] map[reflect.Type]func(C, *wire.Op) R

// NewTable joins the lists of a layer's files.
func NewTable[C, R any](lists ...[]Case[C, R]) Table[C, R] {
	table := Table[C, R]{}
	for _, c := range slices.Concat(lists...) {
		table[c.verb] = c.do
	}
	return table
}

// For returns nil for an op that has no case.
func (t Table[C, R]) For(op *wire.Op) func(C, *wire.Op) R { return t[reflect.TypeOf(op.GetVerb())] }
