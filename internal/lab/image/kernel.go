// Package image gathers what a guest boots: a kernel, and an initramfs with the
// agent, a plugin, their libraries and the driver's modules.
package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/release"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
)

// Stock is the kernel that a run uses unless told otherwise.
const Stock = "stock"

// Debug is Debian's source, built with sanitizers and fault injection.
const Debug = "debug"

const host = "host"

// debianSeries maps the names of Debian's kernels to their versions.
var debianSeries = map[string]string{Stock: "6.12", "debian:6.1": "6.1"}

// KernelNames lists the kernels that are known by name.
func KernelNames() []string { return []string{Stock, "debian:6.1", Debug, host} }

// A Kernel is ready to boot.
type Kernel struct {
	// Release is what uname -r will print.
	Release string
	// Image is the path of the kernel itself.
	Image string
	// BuildDir is where we built it with the debug configuration, if we did.
	BuildDir string
	// debianSeries and debianDir are set if we fetched it.
	debianSeries, debianDir string
	// moduleDir holds modules.dep.
	moduleDir string
	// swapped holds the modules that are not the kernel's own, by name.
	swapped map[string]*Module
	job     *kbuild.Job
}

// ModuleDir is what a system has as /lib/modules/RELEASE.
func (k *Kernel) ModuleDir() string { return k.moduleDir }

// FromDebian says that we fetched it.
func (k *Kernel) FromDebian() bool { return k.debianSeries != "" }

// Unlock lets other runs rebuild the kernel, so call it when its files have been read.
func (k *Kernel) Unlock() {
	if k.job != nil {
		k.job.Close()
	}
}

// CheckKernelName says whether name could mean a kernel.
func CheckKernelName(name string) error {
	if debianSeries[name] != "" || name == host || isBuiltHere(name) {
		return nil
	}
	if _, err := findKernel(name, "*"); err != nil {
		return fmt.Errorf("unknown kernel %q; choose from %s, or give a kernel source tree, or a folder with "+
			"boot/vmlinuz-* and lib/modules/*", name, strings.Join(KernelNames(), ", "))
	}
	return nil
}

// Config returns the configuration that the kernel was built with.
func (k *Kernel) Config() ([]byte, error) {
	if k.BuildDir != "" {
		return os.ReadFile(filepath.Join(k.BuildDir, ".config"))
	}
	return os.ReadFile(filepath.Join(filepath.Dir(k.Image), "config-"+k.Release))
}

// ErrNotFetched is what [LocateKernel] says of a kernel that [FetchKernel] would download or build.
var ErrNotFetched = errors.New("not in the cache yet")

// LocateKernel finds a kernel that is on this machine already.
func LocateKernel(name string) (*Kernel, error) {
	if name == host {
		return findKernel("/", release.Kernel())
	}
	if isBuiltHere(name) {
		return locateBuilt(name)
	}
	series := debianSeries[name]
	if series == "" {
		return findKernel(name, "*")
	}
	dir, err := debianDir(series)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
		return nil, ErrNotFetched
	}
	kernel, err := findKernel(dir, "*")
	if err != nil {
		return nil, fmt.Errorf("%w; remove %s to fetch it again", err, dir)
	}
	kernel.debianSeries, kernel.debianDir = series, dir
	return kernel, nil
}

// FetchKernel finds a kernel, downloading or building it into the cache if need be.
// The caller must [Kernel.Unlock] it.
func FetchKernel(ctx context.Context, name string, progress io.Writer) (kernel *Kernel, err error) {
	fetch := fetchDebian
	if isBuiltHere(name) {
		fetch = buildKernel
	}
	kernel, err = fetch(ctx, name, progress)
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", name, err)
	}
	return kernel, nil
}

// findKernel looks under root for the release that matches a pattern, in the
// places where distributions install kernels.
func findKernel(root, release string) (*Kernel, error) {
	moduleDir := firstMatch(root, "lib/modules/"+release, "usr/lib/modules/"+release)
	if moduleDir == "" {
		return nil, fmt.Errorf("there is no %s", filepath.Join(root, "lib/modules", release))
	}
	release = filepath.Base(moduleDir)
	image := firstMatch(root, "boot/vmlinuz-"+release, "lib/modules/"+release+"/vmlinuz",
		"usr/lib/modules/"+release+"/vmlinuz")
	if image == "" {
		return nil, fmt.Errorf("there is no %s", filepath.Join(root, "boot/vmlinuz-"+release))
	}
	if err := unix.Access(image, unix.R_OK); err != nil {
		return nil, fmt.Errorf("read %s: %w", image, err)
	}
	return &Kernel{Release: release, Image: image, moduleDir: moduleDir}, nil
}

// CanFetch says what [FetchKernel] would do for a name.
func CanFetch(ctx context.Context, name string) (plan string, err error) {
	if _, err := exec.LookPath(depmod); err != nil {
		return "", fix.ByInstalling(err, "kmod")
	}
	if isBuiltHere(name) {
		return "build it", kbuild.CheckTools(ctx)
	}
	release, err := debianRelease(ctx, debianSeries[name])
	return "download Linux " + release, err
}
