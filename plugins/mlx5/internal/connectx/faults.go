package connectx

import (
	"errors"
	"fmt"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// A status is the firmware's answer to a command. As an error it blames nobody.
type status uint8

const (
	internalError   status = 0x01
	badOpcode       status = 0x02
	badParameter    status = 0x03
	badResource     status = 0x05
	badState        status = 0x09
	noResources     status = 0x0f
	badQPState      status = 0x10
	tooManyCQEs     status = 0x40
	badInputLength  status = 0x50
	badOutputLength status = 0x51
)

func (s status) Error() string { return fmt.Sprintf("status %#x", uint8(s)) }

// because has a command that met an error end with this status.
func (s status) because(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(s, err)
}

func statusOf(err error) status {
	if given, ok := errors.AsType[status](err); ok {
		return given
	}
	if errors.As(err, new(emulated.Unmodelled)) {
		return badOpcode
	}
	return badParameter
}
