package target

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
)

const qemuName = "qemu-system-x86_64"

// QEMU is the one on PATH.
type QEMU struct {
	Path string
	// Version is as in "10.1.2".
	Version string
}

// FindQEMU asks QEMU what it is.
func FindQEMU(ctx context.Context) (QEMU, error) {
	path, err := exec.LookPath(qemuName)
	if err != nil {
		return QEMU{}, fix.ByInstalling(errors.New(qemuName+" is not on PATH"), "qemu-system-x86")
	}
	banner, err := exec.CommandContext(ctx, path, "--version").CombinedOutput()
	if err != nil {
		return QEMU{}, fmt.Errorf("%s does not start: %w\n%s", path, err, banner)
	}
	return QEMU{Path: path, Version: string(regexp.MustCompile(`\d+(\.\d+)+`).Find(banner))}, nil
}
