package run

import (
	"fmt"
	"slices"
	"strings"
)

// A UsageError is the user's mistake, and not the lab's or the driver's.
type UsageError struct{ error }

// Usagef makes a [UsageError].
func Usagef(format string, arguments ...any) error {
	return UsageError{fmt.Errorf(format, arguments...)}
}

// Unknown is the [UsageError] for a name that is not among the choices.
func Unknown(what, name string, choices []string) error {
	if len(choices) == 0 {
		return Usagef("unknown %s %q; there are none to choose from", what, name)
	}
	return Usagef("unknown %s %q; choose from %s", what, name, strings.Join(choices, ", "))
}

func allAmong(what string, given, choices []string) error {
	for _, name := range given {
		if !slices.Contains(choices, name) {
			return Unknown(what, name, choices)
		}
	}
	return nil
}
