package ops

import (
	"iter"
	"slices"
	"time"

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

// A marked field is one with an option, or one that leads to such a field.
type marked struct {
	protoreflect.FieldDescriptor
	kind    wire.Object_Kind
	role    Role
	feature string
	waits   bool
	inner   []marked
}

// markedFields leaves out a task's ops, which are declared by themselves.
func markedFields(message protoreflect.MessageDescriptor) (fields []marked) {
	for field := range each(message.Fields()) {
		m := marked{FieldDescriptor: field, feature: proto.GetExtension(field.Options(), wire.E_Feature).(string),
			waits: proto.GetExtension(field.Options(), wire.E_Waits).(bool)}
		for i, role := range []protoreflect.ExtensionType{wire.E_Holds, wire.E_Names, wire.E_Makes} {
			if kind := proto.GetExtension(field.Options(), role).(wire.Object_Kind); kind != wire.Object_NONE {
				m.kind, m.role = kind, Holds+Role(i)
			}
		}
		if field.Message() != nil && field.Message().Name() != "Op" {
			m.inner = markedFields(field.Message())
		}
		if m.role != 0 || m.feature != "" || m.waits || m.inner != nil {
			fields = append(fields, m)
		}
	}
	return fields
}

// visitMarked visits those of an op's marked fields that are set, in the order of the protocol.
func visitMarked(op *wire.Op, visit func(protoreflect.Message, *marked)) {
	var walk func(protoreflect.Message, []marked)
	walk = func(message protoreflect.Message, fields []marked) {
		for i := range fields {
			if field := &fields[i]; message.Has(field.FieldDescriptor) {
				visit(message, field)
				eachMessage(message, field.FieldDescriptor, func(inner protoreflect.Message) {
					walk(inner, field.inner)
				})
			}
		}
	}
	if fields := Of(op).fields; fields != nil {
		walk(Verb(op).(proto.Message).ProtoReflect(), fields)
	}
}

func eachMessage(message protoreflect.Message, field protoreflect.FieldDescriptor, visit func(protoreflect.Message)) {
	switch {
	case field.Message() == nil:
	case field.IsList():
		for list, i := message.Get(field).List(), 0; i < list.Len(); i++ {
			visit(list.Get(i).Message())
		}
	default:
		visit(message.Get(field).Message())
	}
}

func each(fields protoreflect.FieldDescriptors) iter.Seq[protoreflect.FieldDescriptor] {
	return func(yield func(protoreflect.FieldDescriptor) bool) {
		for i := range fields.Len() {
			if !yield(fields.Get(i)) {
				return
			}
		}
	}
}

// Walk visits each field that is set, in the order of the protocol. It goes into a field's
// messages if visit returns true.
func Walk(m proto.Message, visit func(protoreflect.Message, protoreflect.FieldDescriptor) bool) {
	message := m.ProtoReflect()
	for field := range each(message.Descriptor().Fields()) {
		if message.Has(field) && visit(message, field) {
			eachMessage(message, field, func(inner protoreflect.Message) { Walk(inner.Interface(), visit) })
		}
	}
}

// Wait is the longest that an op asks to wait.
func Wait(op *wire.Op) (wait time.Duration) {
	if Of(op).GetBlocks() {
		visitMarked(op, func(message protoreflect.Message, field *marked) {
			if field.waits {
				wait += time.Duration(message.Get(field.FieldDescriptor).Int())
			}
		})
	}
	return wait
}

// Features lists what a device must advertise for an op, and for those of a task that it starts.
func Features(op *wire.Op) (features []string) {
	add := func(feature string) {
		if feature != "" && !slices.Contains(features, feature) {
			features = append(features, feature)
		}
	}
	for _, op := range WithTask(op) {
		add(Of(op).GetFeature())
		visitMarked(op, func(_ protoreflect.Message, field *marked) { add(field.feature) })
	}
	return features
}

// Refs lists the handles in an op's fields. Its own is not among them, nor any of a task's ops.
func Refs(op *wire.Op) (refs []Ref) {
	visitMarked(op, func(message protoreflect.Message, field *marked) {
		for _, handle := range field.handles(message) {
			refs = append(refs, Ref{handle, field.kind, field.role})
		}
	})
	return refs
}

func (field *marked) handles(message protoreflect.Message) (handles []wire.Handle) {
	switch {
	case field.role == 0:
	case field.IsList():
		for list, i := message.Get(field.FieldDescriptor).List(), 0; i < list.Len(); i++ {
			handles = append(handles, wire.Handle(list.Get(i).Uint()))
		}
	default:
		return []wire.Handle{wire.Handle(message.Get(field.FieldDescriptor).Uint())}
	}
	return handles
}

// Rename replaces each handle that an op has, its own and those of a task's ops too. The op may be nil.
func Rename(op *wire.Op, to func(wire.Handle) wire.Handle) {
	for _, op := range WithTask(op) {
		if op.GetHandle() != 0 {
			op.Handle = to(op.GetHandle())
		}
		visitMarked(op, func(message protoreflect.Message, field *marked) {
			for i, handle := range field.handles(message) {
				if renamed := protoreflect.ValueOfUint32(to(handle)); field.IsList() {
					message.Mutable(field.FieldDescriptor).List().Set(i, renamed)
				} else {
					message.Set(field.FieldDescriptor, renamed)
				}
			}
		})
	}
}
