// Package image gathers what a guest boots: a kernel, and an initramfs with the
// agent, a plugin, their libraries and the driver's modules.
package image

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/release"
	"github.com/rdmacheck/rdmacheck/internal/lab/debian"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
)

// Stock is the kernel that a run uses unless told otherwise.
const Stock = "stock"

// Debug is Debian's source, built with sanitizers and fault injection.
const Debug = "debug"

const host = "host"

const stockSeries = "6.12"

// KernelNames lists the kernels that are known by name. Any other series may stand after the colon too.
func KernelNames() []string {
	return []string{Stock, "debian:6.1", "debian:" + debian.Latest, Debug, "debug:" + debian.Latest, host}
}

var seriesName = regexp.MustCompile(`^(?:debian|debug):(\d+\.\d+|` + debian.Latest + `)$`)

// seriesOf is empty for a kernel that does not come from Debian's archive.
func seriesOf(name string) string {
	if match := seriesName.FindStringSubmatch(name); match != nil {
		return match[1]
	} else if name == Stock || name == Debug {
		return stockSeries
	}
	return ""
}

// DebugLike names the debug kernel that is nearest to another.
func DebugLike(name string) string {
	return strings.TrimSuffix(Debug+":"+cmp.Or(seriesOf(name), stockSeries), ":"+stockSeries)
}

// IsNamed reports whether --kernel gives a name, and no folder.
func IsNamed(kernel string) bool { return seriesOf(kernel) != "" || kernel == host }

// A Kernel is ready to boot.
type Kernel struct {
	// Release is what uname -r will print.
	Release string
	// Image is the path of the kernel itself.
	Image string
	// BuildDir is where we built it with the debug configuration, if we did.
	BuildDir string
	// SourceDir is the user's tree, or else the same.
	SourceDir string
	// Commit is that of a source tree, if git knows it.
	Commit string
	// debianDir is set if we fetched it.
	debianDir string
	// moduleDir holds modules.dep.
	moduleDir string
	// swapped holds the modules that are not the kernel's own, by name.
	swapped map[string]*Module
	job     *kbuild.Job
	// supplemented is where the source was while the modules that it lacks were compiled.
	supplemented []string
	// symbols is nil until one is asked for.
	symbols []elf.Symbol
}

// ModuleDir is what a system has as /lib/modules/RELEASE.
func (k *Kernel) ModuleDir() string { return k.moduleDir }

// FromDebian says that we fetched it.
func (k *Kernel) FromDebian() bool { return k.debianDir != "" }

// Unlock lets other runs rebuild the kernel, so call it when its files have been read.
func (k *Kernel) Unlock() {
	if k.job != nil {
		k.job.Close()
	}
}

// CheckKernelName says whether name could mean a kernel.
func CheckKernelName(name string) error {
	if IsNamed(name) || IsBuiltHere(name) {
		return nil
	}
	if _, err := findKernel(name, "*"); err != nil {
		return fmt.Errorf("unknown kernel %q; choose from %s, or a series as in debian:7.1, "+
			"or give a kernel source tree, or a folder with boot/vmlinuz-* and lib/modules/*",
			name, strings.Join(KernelNames(), ", "))
	}
	return nil
}

// Config returns the configuration that the kernel was built with.
func (k *Kernel) Config() ([]byte, error) {
	if k.BuildDir != "" {
		return os.ReadFile(filepath.Join(k.BuildDir, ".config"))
	}
	return os.ReadFile(cmp.Or(firstMatch(k.moduleDir, "config"),
		filepath.Join(filepath.Dir(k.Image), "config-"+k.Release)))
}

// ErrNotFetched is what [LocateKernel] says of a kernel that [FetchKernel] would download or build.
var ErrNotFetched = errors.New("not in the cache yet")

// A Want says which kernel is wanted, and how it is to be built.
type Want struct {
	// Name is as --kernel takes it.
	Name string
	kbuild.Instruments
	// Driver has the modules to cover, beside the RDMA core.
	Driver []*wire.Module
}

// LocateKernel finds a kernel that is on this machine already.
func LocateKernel(want Want) (*Kernel, error) {
	name := want.Name
	if name == host {
		return findKernel("/", release.Kernel())
	}
	if IsBuiltHere(name) {
		return locateBuilt(name, want.Instruments)
	}
	series := seriesOf(name)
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
	kernel.debianDir = dir
	return kernel, nil
}

// FetchKernel finds a kernel, downloading or building it into the cache if need be.
// The caller must [Kernel.Unlock] it.
func FetchKernel(ctx context.Context, want Want, progress io.Writer) (kernel *Kernel, err error) {
	fetch := fetchDebian
	if IsBuiltHere(want.Name) {
		fetch = buildKernel
	}
	kernel, err = fetch(ctx, want, progress)
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", want.Name, err)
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

// CanUnpack names the programs that Debian's packages take, and this machine lacks.
func CanUnpack() error {
	return fix.NeedPrograms("unpacking Debian's packages", "tar", "xz", depmod)
}

// CanFetch says what [FetchKernel] would do for a name.
func CanFetch(ctx context.Context, name string) (plan string, err error) {
	if IsBuiltHere(name) {
		return "build it", kbuild.CheckTools(ctx)
	}
	found, err := findInArchive(ctx, "Linux", kernelPackage, seriesOf(name))
	if err != nil {
		return "", err
	}
	return "download Linux " + found.Version.String(), nil
}
