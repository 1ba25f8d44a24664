package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/monitor/gcov"
	"github.com/rdmacheck/rdmacheck/internal/monitor/srcline"
)

// The libraries count in a part of RAM that the kernel is told to leave alone. It lies below the kernel itself.
const libraryCounters, libraryCounterBytes = 8 << 20, 4 << 20

// counters says where a guest keeps its counts of lines. It is nil if it keeps none.
type counters struct {
	collector *cover.Collector
	kernel    gcov.Kernel
	libraries []coveredLibrary
}

type coveredLibrary struct {
	*gcov.Library
	name    string
	address uint64
}

// prepareCover returns the modules that count their lines. It comes while no other run can rebuild anything.
func (vm *VM) prepareCover(ctx context.Context, given []*image.Module) ([]*image.Module, error) {
	options := vm.Config.Options
	if !options.Cover {
		return nil, nil
	}
	modules, owners, err := vm.Kernel.BuildCovered(ctx, vm.Config.Manifest.GetModules(), vm.Config.Progress)
	if err != nil {
		return nil, err
	}
	for _, own := range given {
		if slices.ContainsFunc(modules, func(m *image.Module) bool { return m.Name == own.Name }) {
			return nil, MismatchError{fmt.Errorf("--cover cannot count the lines of %s; "+
				"give its kernel's tree with --kernel, in place of --module", own.Path)}
		}
	}
	pageTable, err := vm.Kernel.Symbol("init_top_pgt")
	nodes, missing := vm.Kernel.Symbol("all_head")
	history, noCache := image.CacheDir("reached")
	usual, unlisted := vm.Kernel.ModuleFiles()
	if err := errors.Join(err, missing, noCache, unlisted); err != nil {
		return nil, err
	}
	for _, module := range modules {
		vm.lines.Compare(usual[module.Name].Debug, module.Path)
	}
	vm.counters = &counters{kernel: gcov.Kernel{PageTable: pageTable.Value, Nodes: nodes.Value}}
	builds := []cover.Build{
		{Root: vm.Kernel.SourceDir, Copies: vm.Kernel.Copies(), Modules: owners, Diff: options.KernelDiff},
	}
	if core := vm.RDMACore; core.SourceDir != "" {
		if owners, err = vm.counters.addLibraries(core.Files()); err != nil {
			return nil, err
		}
		builds = append(builds,
			cover.Build{Root: core.SourceDir, Copies: core.Copies(), Modules: owners, Diff: options.RDMACoreDiff})
	}
	vm.Cover, err = cover.New(ctx, filepath.Join(history, vm.Config.Manifest.GetName()+".json"), builds...)
	vm.counters.collector = vm.Cover
	return modules, err
}

// addLibraries gives the library of each object, as [cover.Build] takes them.
func (c *counters) addLibraries(paths []string) (map[string]string, error) {
	owners, next := map[string]string{}, uint64(libraryCounters)
	for _, path := range paths {
		library, err := gcov.OpenLibrary(path)
		if err != nil {
			return nil, err
		}
		samples, err := library.Read(make([]byte, library.CounterBytes))
		if err != nil {
			return nil, err
		}
		name := srcline.LibraryName(path)
		for _, sample := range samples {
			// Both link in some of the same helpers.
			if object := strings.TrimSuffix(sample.Path, ".gcda"); owners[object] == "" {
				owners[object] = name
			}
		}
		c.libraries = append(c.libraries, coveredLibrary{library, name, next})
		if next += uint64(library.CounterBytes); next > libraryCounters+libraryCounterBytes {
			return nil, fmt.Errorf("the counters of %s take more than %d MiB", path, libraryCounterBytes>>20)
		}
	}
	return owners, nil
}

func (c *counters) bootOptions() string {
	if c == nil || c.libraries == nil {
		return ""
	}
	return fmt.Sprintf(" memmap=%#x$%#x", libraryCounterBytes, libraryCounters)
}

func (c *counters) environment() (variables []string) {
	if c == nil {
		return nil
	}
	for _, library := range c.libraries {
		variables = append(variables, fmt.Sprintf("RDMACHECK_COUNTERS_%s=%#x", library.name, library.address))
	}
	return variables
}

// ram is one guest's, which outlives its QEMU. It is nil where nothing is counted.
type ram struct {
	*counters
	file  *os.File
	bytes []byte
	// counted is set once the kernel has booted.
	counted *cover.Counter
}

func (c *counters) newRAM(mebibytes int) (*ram, error) {
	if c == nil {
		return nil, nil
	}
	descriptor, err := unix.MemfdCreate("rdmacheck-ram", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("make the guest's RAM: %w", err)
	}
	r := &ram{counters: c, file: os.NewFile(uintptr(descriptor), "RAM")}
	if err = r.file.Truncate(int64(mebibytes) << 20); err == nil {
		r.bytes, err = unix.Mmap(descriptor, 0, mebibytes<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make the guest's RAM: %w", err), r.file.Close())
	}
	return r, nil
}

// inherited is the file for QEMU, or nil.
func (r *ram) inherited() *os.File {
	if r == nil {
		return nil
	}
	return r.file
}

// startCounting is for when the kernel has booted, and no driver or library has been loaded.
func (r *ram) startCounting() {
	if r == nil {
		return
	}
	for _, library := range r.libraries {
		clear(r.at(library.address, library.CounterBytes)) // The kernel's image was unpacked from here.
	}
	r.counted = r.collector.Attach(r.read)
}

func (r *ram) counter() *cover.Counter {
	if r == nil {
		return nil
	}
	return r.counted
}

func (r *ram) read() ([]gcov.Sample, error) {
	samples, err := r.kernel.Read(r.at)
	for _, library := range r.libraries {
		more, unread := library.Read(r.at(library.address, library.CounterBytes))
		samples, err = append(samples, more...), errors.Join(err, unread)
	}
	return samples, err
}

// at takes a physical address. microvm leaves the last GiB below 4 to its devices.
func (r *ram) at(address uint64, length int) []byte {
	if address >= 4<<30 {
		address -= 1 << 30
	}
	return gcov.Slice(r.bytes, address, length)
}

// close is for when QEMU has ended.
func (r *ram) close() {
	if r != nil && r.bytes != nil {
		r.counted.Detach()
		_ = unix.Munmap(r.bytes) // It fails only for what is not mapped.
		r.bytes = nil
	}
}
