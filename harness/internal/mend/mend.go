// Package mend lets an error carry the command that mends its cause.
package mend

import (
	"errors"
	"fmt"
	"strings"
)

type mendable struct {
	error
	command string
}

func (m mendable) Unwrap() error { return m.error }

// By adds a command to an error that is not nil.
func By(command string, err error) error {
	if err == nil {
		return nil
	}
	return mendable{err, command}
}

// ByInstalling names the Debian packages in the error's text too.
func ByInstalling(err error, packages ...string) error {
	names := strings.Join(packages, " ")
	return By("sudo apt-get install "+names, fmt.Errorf("%w (Debian: %s)", err, names))
}

// Command is empty if the error carries none.
func Command(err error) string {
	m, _ := errors.AsType[mendable](err)
	return m.command
}
