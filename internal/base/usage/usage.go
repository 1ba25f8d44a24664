// Package usage marks the errors that are the user's mistake, and not the lab's or the driver's.
package usage

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

type mistake struct{ error }

func (m mistake) Unwrap() error { return m.error }

// Is reports whether an error has the mark.
func Is(err error) bool { return errors.As(err, new(mistake)) }

// Errorf makes such an error.
func Errorf(format string, arguments ...any) error { return mistake{fmt.Errorf(format, arguments...)} }

// Wrap marks an error, and puts a prefix such as "--out: " before it. It gives nil for nil.
func Wrap(prefix string, err error) error {
	if err == nil {
		return nil
	}
	return Errorf("%s%w", prefix, err)
}

// Unknown is the error for a name that is not among the choices.
func Unknown(what, name string, choices []string) error {
	if len(choices) == 0 {
		return Errorf("unknown %s %q; there are none to choose from", what, name)
	}
	return Errorf("unknown %s %q; choose from %s", what, name, strings.Join(choices, ", "))
}

// Among is [Unknown] for the first of the given names that is not among the choices, if any.
func Among(what string, choices []string, given ...string) error {
	for _, name := range given {
		if !slices.Contains(choices, name) {
			return Unknown(what, name, choices)
		}
	}
	return nil
}
