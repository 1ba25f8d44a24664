// Package fix lets an error carry the command that fixes its cause.
package fix

import "errors"

type fixable struct {
	error
	command string
}

func (f fixable) Unwrap() error { return f.error }

// By adds a command to an error that is not nil.
func By(command string, err error) error {
	if err == nil {
		return nil
	}
	return fixable{err, command}
}

// Command is empty if the error carries none.
func Command(err error) string {
	f, _ := errors.AsType[fixable](err)
	return f.command
}
