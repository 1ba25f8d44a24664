package target

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"

	"github.com/hashicorp/go-version"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
)

const qemuName = "qemu-system-x86_64"

// QEMU is a build of it.
type QEMU struct {
	Path string
	// Version is as in "10.1.2".
	Version string
	// HasVFIOUser says that it has vfio-user-pci, which a build can leave out.
	HasVFIOUser bool
}

// FindQEMU asks the one on PATH what it is.
func FindQEMU(ctx context.Context) (QEMU, error) {
	path, err := exec.LookPath(qemuName)
	if err != nil {
		return QEMU{}, fix.ByInstalling(errors.New(qemuName+" is not on PATH"), "qemu-system-x86")
	}
	return AskQEMU(ctx, path)
}

// AskQEMU is [FindQEMU] for a program of the user's choice.
func AskQEMU(ctx context.Context, path string) (QEMU, error) {
	banner, err := exec.CommandContext(ctx, path, "--version").CombinedOutput()
	if err != nil {
		return QEMU{}, fmt.Errorf("%s does not start: %w\n%s", path, err, banner)
	}
	q := QEMU{Path: path, Version: string(regexp.MustCompile(`\d+(\.\d+)+`).Find(banner))}
	if q.atLeast("10.1") {
		// A list of all devices would load each of QEMU's modules, and fail with any that is broken.
		options, _ := exec.CommandContext(ctx, path, "-device", "vfio-user-pci,help").Output()
		q.HasVFIOUser = bytes.Contains(options, []byte("socket="))
	}
	return q, nil
}

// atLeast is false if the version is unknown.
func (q QEMU) atLeast(oldest string) bool {
	own, err := version.NewVersion(q.Version)
	return err == nil && own.GreaterThanOrEqual(version.Must(version.NewVersion(oldest)))
}
