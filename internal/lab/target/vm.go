package target

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Config says what goes into a guest.
type Config struct {
	// Kernel is a name or folder, as --kernel takes it.
	Kernel string
	// Modules are paths of the user's own builds, and so is RDMACore unless it is empty.
	Modules  []string
	RDMACore string
	// Agent and Plugin are paths of binaries.
	Agent, Plugin string
	Manifest      *wire.Manifest
	// HostRoot gives the guest this machine's files, read-only, in place of the plugin's binary.
	HostRoot bool
	// MemoryMiB is 0 for [DefaultMemoryMiB].
	MemoryMiB int
	// QEMUArguments are added to those of every guest.
	QEMUArguments []string
	// Progress is told of anything that takes long.
	Progress io.Writer
}

// A VM is the [Target] of QEMU guests, with the agent as PID 1. It is prepared once, and booted any number of times.
type VM struct {
	Kernel      *image.Kernel
	RDMACore    *image.RDMACore
	Accelerator Accelerator
	Config      Config

	qemu             string
	image, initramfs *os.File
	setup            *agentpb.SetupRequest
	booted           bool
	guest            *Node
}

// A MismatchError says that a build of the user's does not fit the kernel or the plugin.
type MismatchError struct{ error }

// Prepare fetches the kernel if need be, and builds the initramfs.
func Prepare(ctx context.Context, config Config) (vm *VM, err error) {
	vm = &VM{Config: config}
	vm.Accelerator, _ = BestAccelerator()
	if vm.qemu, err = FindQEMU(); err != nil {
		return nil, err
	}
	if vm.RDMACore, err = image.FindRDMACore(ctx, config.RDMACore, config.Manifest.GetProvider()); err != nil {
		if config.RDMACore != "" {
			err = MismatchError{err}
		}
		return nil, err
	}
	modules, err := image.ReadModules(ctx, config.Modules)
	if err != nil {
		return nil, MismatchError{err}
	}
	if vm.Kernel, err = image.FetchKernel(ctx, config.Kernel, config.Progress); err != nil {
		return nil, err
	}
	defer vm.Kernel.Unlock()
	compiled, err := vm.Kernel.Supplement(ctx, config.Manifest, modules, config.Progress)
	if err != nil {
		return nil, err
	}
	if err = vm.Kernel.Swap(append(compiled, modules...)); err != nil {
		return nil, MismatchError{err}
	}
	if err = vm.buildInitramfs(ctx, modules); err != nil {
		return nil, fmt.Errorf("build the guest's file system: %w", err)
	}
	if vm.image, err = vm.Kernel.Snapshot(); err != nil {
		vm.Close()
		return nil, err
	}
	return vm, nil
}

func (vm *VM) buildInitramfs(ctx context.Context, swapped []*image.Module) error {
	files, err := image.NewInitramfs()
	if err != nil {
		return err
	}
	manifest := vm.Config.Manifest
	files.AddFile("/init", vm.Config.Agent)
	files.AddDir("/tmp")

	required := slices.Concat(agentpb.ChannelModules, agentpb.VerbsModules)
	if manifest.GetLinkType() != "" {
		required = append(required, agentpb.SoftLinkModules...)
	}
	wanted := manifest.GetModules()
	var optional []string
	if vm.Config.HostRoot {
		required = append(required, agentpb.HostRootModules...)
		// Many RDMA programs connect through librdmacm.
		wanted = append(slices.Clip(wanted), &wire.Module{Name: "rdma_ucm", Optional: true})
	} else {
		optional = slices.Clone(agentpb.NvmetModules)
		files.AddPlugin(ctx, vm.Config.Plugin, vm.RDMACore)
	}
	for _, module := range wanted {
		if name := image.ModuleName(module.GetName()); module.GetOptional() {
			optional = append(optional, name)
		} else {
			required = append(required, name)
		}
	}
	present := files.AddModules(ctx, vm.Kernel, required, optional)

	vm.setup = &agentpb.SetupRequest{LinkType: manifest.GetLinkType(), Parameters: map[string]string{}}
	// A module of the user's that nothing needs is loaded for its own sake.
	for _, module := range swapped {
		if !files.HasModule(module.Name) {
			vm.setup.Modules = append(vm.setup.Modules, files.AddModules(ctx, vm.Kernel, nil, []string{module.Name})...)
		}
	}
	for _, module := range wanted {
		if name := image.ModuleName(module.GetName()); !module.GetOptional() || slices.Contains(present, name) {
			vm.setup.Modules = append(vm.setup.Modules, name)
			vm.setup.Parameters[name] = module.GetParameters()
		}
	}
	vm.initramfs, err = files.Finish()
	return err
}

// Start boots a guest.
func (vm *VM) Start(ctx context.Context, watch *monitor.Watch) (*Instance, error) {
	guest, err := vm.bootFor(ctx, watch)
	if err != nil {
		return nil, err
	}
	vm.guest = guest
	i := guest.instance(watch, vm.Config.Manifest)
	i.Stack.RDMACore, i.Stack.Accelerator = vm.RDMACore.Version, string(vm.Accelerator)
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

// Close releases the guest's files.
func (vm *VM) Close() {
	_ = vm.image.Close()
	_ = vm.initramfs.Close()
}

// AddProgram gives the guests that boot from now on a program of this machine, under name.
func (vm *VM) AddProgram(ctx context.Context, name, source string) error {
	files, err := image.NewInitramfs()
	if err != nil {
		return err
	}
	files.AddProgram(ctx, name, source)
	archive, err := files.Finish()
	if err != nil {
		return err
	}
	defer archive.Close()
	if _, err := archive.Seek(0, io.SeekStart); err != nil {
		return err
	}
	// The kernel unpacks one archive after another.
	_, err = io.Copy(vm.initramfs, archive)
	return err
}
