package replay

import (
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

var handleFields = []protoreflect.Name{"handle", "context", "pd", "xrcd", "cq", "send_cq", "recv_cq", "srq", "mr", "ah"}

// Rename replaces each handle that an op names, its own too. The op may be nil.
func Rename(op *wire.Op, to func(wire.Handle) wire.Handle) { rename(op.ProtoReflect(), to) }

func rename(message protoreflect.Message, to func(wire.Handle) wire.Handle) {
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
			if slices.Contains(handleFields, field.Name()) {
				message.Set(field, protoreflect.ValueOfUint32(to(wire.Handle(value.Uint()))))
			}
		case field.IsList():
			for i := range value.List().Len() {
				rename(value.List().Get(i).Message(), to)
			}
		default:
			rename(value.Message(), to)
		}
		return true
	})
}
