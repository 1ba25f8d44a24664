package ops

import (
	"cmp"
	"reflect"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Declared op is one that the protocol has. The zero value stands for an unknown one.
type Declared struct {
	*wire.Declaration
	// Name is as in [wire.Op.Name].
	Name   string
	field  protoreflect.FieldDescriptor
	fields []marked
}

// All lists the ops in the protocol's order.
var All = declareAll()

// Kinds lists the kinds of object that verbs create.
var Kinds = func() (kinds []wire.Object_Kind) {
	for _, d := range All {
		if d.GetMakes().OfVerbs() && !slices.Contains(kinds, d.GetMakes()) {
			kinds = append(kinds, d.GetMakes())
		}
	}
	return kinds
}()

var byType = func() map[reflect.Type]Declared {
	index := map[reflect.Type]Declared{}
	for _, d := range All {
		index[reflect.TypeOf(d.Empty().GetVerb())] = d
	}
	return index
}()

func declareAll() (all []Declared) {
	for field := range each((*wire.Op)(nil).ProtoReflect().Descriptor().Oneofs().ByName("verb").Fields()) {
		d := Declared{Name: string(field.Name()), field: field, fields: markedFields(field.Message())}
		d.Declaration = d.Empty().Declaration()
		all = append(all, d)
	}
	return all
}

// Of returns what is declared of an op's verb.
func Of(op *wire.Op) Declared { return byType[reflect.TypeOf(op.GetVerb())] }

// Empty returns the op with no handle and no field set.
func (d Declared) Empty() *wire.Op {
	op := &wire.Op{}
	op.ProtoReflect().Mutable(d.field)
	return op
}

// Subject is the kind of object that the op's handle names, whatever the op does to it.
func (d Declared) Subject() wire.Object_Kind {
	return cmp.Or(d.GetMakes(), d.GetUses(), d.GetChanges(), d.GetRetires(), d.GetDestroys())
}

// Takes reports whether the op's handle may name an object of a kind.
func (d Declared) Takes(kind wire.Object_Kind) bool {
	return kind == d.Subject() || kind == d.GetOr() || d.Subject() == wire.Object_ANY
}

// WithTask returns an op, and after it those of the task that it starts, if any.
func WithTask(op *wire.Op) []*wire.Op { return append([]*wire.Op{op}, op.GetStart().GetOps()...) }
