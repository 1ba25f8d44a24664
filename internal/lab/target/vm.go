package target

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/adapter"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/monitor/srcline"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Config says what goes into a guest.
type Config struct {
	// Kernel is a name or folder, as --kernel takes it.
	Kernel string
	// Modules are paths of the user's own builds. RDMACore is as --rdma-core takes it.
	Modules  []string
	RDMACore string
	// Agent and Plugin are paths of binaries.
	Agent, Plugin string
	Manifest      *wire.Manifest
	CPUs          CPUs
	Options       Options
	Parts
	// InKernel has the plugins call the kernel's own verbs, through our module.
	InKernel bool
	// MemoryMiB is 0 for [DefaultMemoryMiB].
	MemoryMiB int
	// QEMUArguments are added to those of every guest.
	QEMUArguments []string
	// Progress is told of anything that takes long.
	Progress io.Writer
}

// Parts are what a command wants in its guests.
type Parts struct {
	// HostRoot gives them this machine's files, read-only, and NoPlugin leaves the plugin's binary out.
	HostRoot, NoPlugin bool
	// Clients are the modules through which programs use the connection manager and MADs.
	Clients bool
	// Injector is our own module, which only a kernel that we build can have.
	Injector bool
}

// A VM is the [Target] of QEMU guests, with the agent as PID 1. It is prepared once, and booted any number of times.
type VM struct {
	Kernel      *image.Kernel
	RDMACore    *image.RDMACore
	QEMU        QEMU
	Accelerator Accelerator
	Config      Config
	// Cover is nil unless the lines that run are counted.
	Cover *cover.Collector

	lines    *srcline.Table
	counters *counters
	// dmaTable is nil unless the kernel lists its mappings, and a device of ours can go by that.
	dmaTable         *wire.DmaTable
	image, initramfs *os.File
	setup            *agentpb.SetupRequest
	origins          report.Origins
	booted           bool
	transport        adapter.Transport
	guest            *Node
	// isCopy says that the files are another VM's.
	isCopy bool
	spares
}

// A MismatchError says that a build of the user's does not fit the kernel or the plugin.
type MismatchError struct{ error }

// Prepare fetches the kernel if need be, and builds the initramfs.
func Prepare(ctx context.Context, config Config) (vm *VM, err error) {
	vm = &VM{Config: config}
	if vm.QEMU, err = FindQEMU(ctx); err != nil {
		return nil, err
	}
	if err = vm.chooseCPUs(); err != nil {
		return nil, err
	}
	vm.RDMACore, err = image.FetchRDMACore(ctx, config.RDMACore, config.Manifest.GetProvider(),
		config.Options.Instruments, config.Progress)
	if config.RDMACore != "" && errors.Is(err, image.ErrNoProvider) {
		return nil, MismatchError{err}
	} else if err != nil {
		return nil, err
	}
	defer vm.RDMACore.Unlock()
	modules, err := image.ReadModules(ctx, config.Modules)
	if err != nil {
		return nil, MismatchError{err}
	}
	want := image.Want{Name: config.Kernel, Instruments: config.Options.Instruments,
		Driver: config.Manifest.GetModules()}
	if vm.Kernel, err = image.FetchKernel(ctx, want, config.Progress); err != nil {
		return nil, err
	}
	defer vm.Kernel.Unlock()
	compiled, err := vm.Kernel.Supplement(ctx, config.Manifest, modules, config.Progress)
	if err != nil {
		return nil, err
	}
	vm.lines = srcline.New(ctx, append(vm.Kernel.Copies(), vm.RDMACore.Copies()...)...)
	covered, err := vm.prepareCover(ctx, modules)
	if err != nil {
		return nil, err
	}
	ours, err := vm.buildOurModules(ctx)
	if err != nil {
		return nil, err
	}
	if err = vm.Kernel.Swap(slices.Concat(compiled, covered, ours, modules)); err != nil {
		return nil, MismatchError{err}
	}
	if err = vm.buildInitramfs(ctx, modules); err != nil {
		return nil, fmt.Errorf("build the guest's file system: %w", err)
	}
	vm.noteOrigins(modules, compiled)
	if vm.image, err = vm.Kernel.Snapshot(); err == nil {
		err = vm.findDMATable()
	}
	if err != nil {
		vm.Close()
		return nil, err
	}
	return vm, nil
}

func (vm *VM) buildOurModules(ctx context.Context) (ours []*image.Module, err error) {
	if vm.Config.Injector {
		ours, err = vm.Kernel.BuildInjector(ctx)
	}
	if err != nil || !vm.Config.InKernel {
		return ours, err
	}
	verbs, err := vm.Kernel.BuildVerbs(ctx, vm.Config.Progress)
	return append(ours, verbs...), err
}

// noteOrigins comes while no other run can rebuild anything.
func (vm *VM) noteOrigins(given, compiled []*image.Module) {
	config, _ := vm.Kernel.Config() // A kernel from elsewhere may come without.
	vm.origins = report.Origins{KernelCommit: vm.Kernel.Commit, RDMACoreCommit: vm.RDMACore.Commit,
		KernelConfig: string(config)}
	for _, module := range slices.Concat(compiled, given) {
		swapped := report.SwappedModule{Name: module.Name, SHA256: module.SHA256,
			Compiled: !slices.Contains(given, module)}
		vm.origins.Swapped = append(slices.DeleteFunc(vm.origins.Swapped, func(other report.SwappedModule) bool {
			return other.Name == module.Name
		}), swapped)
	}
}

// Start boots a guest.
func (vm *VM) Start(ctx context.Context, watch *monitor.Watch) (*Instance, error) {
	watch.Lines = vm.lines
	guest, err := vm.next(ctx, watch)
	if err != nil {
		return nil, err
	}
	vm.guest = guest
	i := guest.instance(watch, vm.Config.Manifest)
	i.Cover, i.Stack.RDMACore = guest.ram.counter(), vm.RDMACore.Version
	i.Stack.QEMU, i.Stack.Origins, i.Modules = vm.QEMU.Version, vm.origins, vm.setup.GetModules()
	i.Injector, i.IsSoftware = vm.Config.Injector, vm.setup.GetLinkType() != ""
	vm.describeCPUs(&i.Stack)
	vm.describeOptions(&i.Stack)
	i.Stack.Modules, i.Stack.RDMACoreDir = vm.Config.Modules, vm.Config.RDMACore
	if guest.device != nil {
		i.Stack.Evidence = report.EmulatedEvidence
		if guest.device.service != nil {
			i.SoftDevice, i.DeviceState = guest.device.service, guest.deviceState
		}
	}
	return i, nil
}

// StartPlugin starts a plugin process in the guest.
func (vm *VM) StartPlugin(string) (Plugin, error) { return vm.guest.startPlugin() }

// Stop ends the guest, its plugin processes and its device.
func (vm *VM) Stop() { vm.guest.Close() }

// Another returns a VM for more guests of the same kind. It is to be closed first.
func (vm *VM) Another() *VM {
	another := *vm
	another.guest, another.isCopy, another.spares = nil, true, spares{wanted: vm.wanted}
	return &another
}

// Close releases the guest's files.
func (vm *VM) Close() {
	if vm.dropSpare(); vm.isCopy {
		return
	}
	_ = vm.image.Close()
	_ = vm.initramfs.Close()
	vm.lines.Close()
}
