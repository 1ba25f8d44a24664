package connectx

import (
	"errors"
	"fmt"
)

// A status is the firmware's answer to a command. As an error it blames nobody,
// since a correct driver leaves some checks to the firmware.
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

// A violation is what a correct driver or library never does.
type violation struct {
	status status
	// what ends a title that starts with the command or the queue.
	what, detail string
}

func (v violation) Error() string { return v.what }
func (v violation) Unwrap() error { return v.status }

func badAddress(err error) error {
	if err == nil {
		return nil
	}
	return violation{badParameter, "has a bad address", err.Error()}
}

func malformed(detail string) error { return violation{badParameter, "is malformed", detail} }

// unmodelled names what a real device has, and this one lacks.
type unmodelled string

func (u unmodelled) Error() string { return string(u) }
func (unmodelled) Unwrap() error   { return badOpcode }

// note enters an error in the books, under the name of what met it. It reports whether there was one.
func (d *device) note(subject string, err error) bool {
	if v, ok := errors.AsType[violation](err); ok {
		d.Books.Violate(subject+" "+v.what, v.detail)
	} else if u, ok := errors.AsType[unmodelled](err); ok {
		d.Books.Lack(subject + " " + string(u))
	}
	return err != nil
}
