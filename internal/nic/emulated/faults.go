package emulated

import (
	"errors"
	"fmt"
)

// A Violation is what a correct driver or library never does.
type Violation struct {
	// What ends a title that starts with the command or the queue.
	What, Detail string
}

func (v Violation) Error() string { return v.What }

// Violationf formats the detail.
func Violationf(what, format string, arguments ...any) error {
	return Violation{what, fmt.Sprintf(format, arguments...)}
}

// Malformed is for what cannot be decoded.
func Malformed(detail string) error { return Violation{"is malformed", detail} }

// Unmodelled names what a real device has, and this one lacks.
type Unmodelled string

func (u Unmodelled) Error() string { return string(u) }

// Note enters an error in the books, under the name of what met it, and reports whether
// there was one. Any other error blames nobody, since a driver leaves some checks to the device.
func (d *Device) Note(subject string, err error) bool {
	if v, ok := errors.AsType[Violation](err); ok {
		d.Books.Violate(subject+" "+v.What, v.Detail)
	} else if u, ok := errors.AsType[Unmodelled](err); ok {
		d.Books.Lack(subject + " " + string(u))
	}
	return err != nil
}
