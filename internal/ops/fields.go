package ops

import (
	"cmp"
	"iter"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Role is what an op does with a handle in one of its fields.
type Role int

// The roles, as declaration.proto describes them.
const (
	Holds Role = iota + 1
	Names
	Makes
)

// A Ref is a handle in a field of an op.
type Ref struct {
	Handle wire.Handle
	Kind   wire.Object_Kind
	Role   Role
}

type fieldOptions struct {
	kind    wire.Object_Kind
	role    Role
	feature string
}

var (
	opMessage   = (*wire.Op)(nil).ProtoReflect().Descriptor()
	handleField = opMessage.Fields().ByName("handle")
	// optionsOf has each field that an op can have, at any depth.
	optionsOf = readOptions(opMessage, map[protoreflect.FieldDescriptor]fieldOptions{})
)

func readOptions(message protoreflect.MessageDescriptor,
	read map[protoreflect.FieldDescriptor]fieldOptions) map[protoreflect.FieldDescriptor]fieldOptions {
	for field := range each(message.Fields()) {
		if _, seen := read[field]; seen {
			continue
		}
		options := fieldOptions{feature: proto.GetExtension(field.Options(), wire.E_Feature).(string)}
		for i, role := range []protoreflect.ExtensionType{wire.E_Holds, wire.E_Names, wire.E_Makes} {
			if kind := proto.GetExtension(field.Options(), role).(wire.Object_Kind); kind != wire.Object_NONE {
				options.kind, options.role = kind, Holds+Role(i)
			}
		}
		inner := field.Message()
		if inner != nil {
			declared := proto.GetExtension(inner.Options(), wire.E_Op).(*wire.Declaration)
			options.feature = cmp.Or(options.feature, declared.GetFeature())
		}
		read[field] = options
		if inner != nil {
			readOptions(inner, read)
		}
	}
	return read
}

func each(fields protoreflect.FieldDescriptors) iter.Seq[protoreflect.FieldDescriptor] {
	return func(yield func(protoreflect.FieldDescriptor) bool) {
		for i := 0; i < fields.Len() && yield(fields.Get(i)); i++ {
		}
	}
}

// Walk visits each field that is set, in the order of the protocol. It goes into a field's
// messages if visit returns true.
func Walk(m proto.Message, visit func(protoreflect.Message, protoreflect.FieldDescriptor) bool) {
	message := m.ProtoReflect()
	for field := range each(message.Descriptor().Fields()) {
		switch {
		case !message.Has(field) || !visit(message, field) || field.Message() == nil || field.IsMap():
		case field.IsList():
			for list, i := message.Get(field).List(), 0; i < list.Len(); i++ {
				Walk(list.Get(i).Message().Interface(), visit)
			}
		default:
			Walk(message.Get(field).Message().Interface(), visit)
		}
	}
}

// Refs lists the handles in an op's fields. Its own is not among them, nor any of a task's ops.
func Refs(op *wire.Op) (refs []Ref) {
	d := Of(op)
	if d.field == nil || d.GetMakes() == wire.Object_TASK {
		return nil
	}
	verb := op.ProtoReflect().Get(d.field).Message().Interface()
	Walk(verb, func(message protoreflect.Message, field protoreflect.FieldDescriptor) bool {
		if options := optionsOf[field]; options.role != 0 {
			for _, handle := range handlesIn(message, field) {
				refs = append(refs, Ref{handle, options.kind, options.role})
			}
		}
		return true
	})
	return refs
}

func handlesIn(message protoreflect.Message, field protoreflect.FieldDescriptor) (handles []wire.Handle) {
	if !field.IsList() {
		return []wire.Handle{wire.Handle(message.Get(field).Uint())}
	}
	for list, i := message.Get(field).List(), 0; i < list.Len(); i++ {
		handles = append(handles, wire.Handle(list.Get(i).Uint()))
	}
	return handles
}

// Rename replaces each handle that an op has, its own and those of a task's ops too. The op may be nil.
func Rename(op *wire.Op, to func(wire.Handle) wire.Handle) {
	Walk(op, func(message protoreflect.Message, field protoreflect.FieldDescriptor) bool {
		if optionsOf[field].role == 0 && field != handleField {
			return true
		}
		for i, handle := range handlesIn(message, field) {
			if renamed := protoreflect.ValueOfUint32(to(handle)); field.IsList() {
				message.Mutable(field).List().Set(i, renamed)
			} else {
				message.Set(field, renamed)
			}
		}
		return true
	})
}
