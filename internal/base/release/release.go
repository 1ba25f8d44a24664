// Package release reads the versions that a report names, on the host and on a target alike.
package release

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Kernel is what uname -r prints.
func Kernel() string {
	var system unix.Utsname
	_ = unix.Uname(&system) // It fails only for a bad pointer.
	return unix.ByteSliceToString(system.Release[:])
}

// RDMACore takes a path that leads to libibverbs.so.1.ABI.VERSION. It is empty for a file of any other name.
func RDMACore(libibverbs string) string {
	file, _ := filepath.EvalSymlinks(libibverbs) // The version is then unknown.
	_, rest, _ := strings.Cut(filepath.Base(file), ".so.1.")
	_, version, _ := strings.Cut(rest, ".")
	return version
}
