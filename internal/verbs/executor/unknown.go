package executor

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// refuseUnknown rejects a message with a field from a newer contract. Protobuf
// would drop it silently, and the spec would then judge a call it never asked for.
func refuseUnknown(m proto.Message) error {
	message := m.ProtoReflect()
	if len(message.GetUnknown()) > 0 {
		return fmt.Errorf("a field of %s is %w", message.Descriptor().Name(), ErrUnsupported)
	}
	var err error
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil:
		case field.IsList():
			for i := 0; i < value.List().Len() && err == nil; i++ {
				err = refuseUnknown(value.List().Get(i).Message().Interface())
			}
		default:
			err = refuseUnknown(value.Message().Interface())
		}
		return err == nil
	})
	return err
}
