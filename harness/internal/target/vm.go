// Package target provides the machine on which a plugin runs: a QEMU guest, with
// the agent as PID 1.
package target

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/image"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Config says what goes into a guest.
type Config struct {
	// Kernel is a name or folder, as --kernel takes it.
	Kernel string
	// Agent and Plugin are paths of binaries.
	Agent, Plugin string
	Manifest      *wire.Manifest
	// HostRoot gives the guest this machine's files, read-only, in place of the plugin.
	HostRoot bool
	// Progress is told of anything that takes long.
	Progress io.Writer
}

// A VM is a prepared guest, which can be booted any number of times.
type VM struct {
	Kernel      *image.Kernel
	RDMACore    *image.RDMACore
	Accelerator Accelerator

	config    Config
	qemu      string
	initramfs *os.File
	setup     *agentpb.SetupRequest
	booted    bool
}

// Prepare fetches the kernel if need be, and builds the initramfs.
func Prepare(ctx context.Context, config Config) (vm *VM, err error) {
	vm = &VM{config: config}
	vm.Accelerator, _ = BestAccelerator()
	if vm.qemu, err = FindQEMU(); err != nil {
		return nil, err
	}
	if vm.RDMACore, err = image.FindRDMACore(ctx, config.Manifest.GetProvider()); err != nil {
		return nil, err
	}
	if vm.Kernel, err = image.FetchKernel(ctx, config.Kernel, config.Progress); err != nil {
		return nil, err
	}
	if err = vm.buildInitramfs(ctx); err != nil {
		return nil, fmt.Errorf("build the guest's file system: %w", err)
	}
	return vm, nil
}

func (vm *VM) buildInitramfs(ctx context.Context) error {
	files, err := image.NewInitramfs()
	if err != nil {
		return err
	}
	manifest := vm.config.Manifest
	files.AddFile("/init", vm.config.Agent)
	files.AddDir("/tmp")

	required := slices.Concat(agentpb.ChannelModules, agentpb.VerbsModules)
	if manifest.GetLinkType() != "" {
		required = append(required, agentpb.SoftLinkModules...)
	}
	wanted := manifest.GetModules()
	var optional []string
	if vm.config.HostRoot {
		required = append(required, agentpb.HostRootModules...)
		// Many RDMA programs connect through librdmacm.
		wanted = append(slices.Clip(wanted), &wire.Module{Name: "rdma_ucm", Optional: true})
	} else {
		optional = slices.Clone(agentpb.NvmetModules)
		files.AddPlugin(ctx, vm.config.Plugin, manifest.GetProvider(), vm.RDMACore)
	}
	for _, module := range wanted {
		if module.GetOptional() {
			optional = append(optional, module.GetName())
		} else {
			required = append(required, module.GetName())
		}
	}
	present := files.AddModules(ctx, vm.Kernel, required, optional)

	vm.setup = &agentpb.SetupRequest{LinkType: manifest.GetLinkType()}
	for _, module := range wanted {
		if !module.GetOptional() || slices.Contains(present, module.GetName()) {
			vm.setup.Modules = append(vm.setup.Modules, module.GetName())
		}
	}
	vm.initramfs, err = files.Finish()
	return err
}

// Boot starts a guest and returns when its device works. The guest ends with ctx.
// If KVM cannot boot the first guest, this and all later ones are emulated.
func (vm *VM) Boot(ctx context.Context) (*Guest, error) {
	guest, err := vm.boot(ctx)
	if err != nil && !vm.booted && vm.Accelerator == KVM && ctx.Err() == nil {
		_, _ = fmt.Fprintln(vm.config.Progress, "The guest did not boot with KVM; trying software emulation.")
		vm.Accelerator = Emulation
		guest, err = vm.boot(ctx)
	}
	vm.booted = vm.booted || err == nil
	return guest, err
}

// Close releases the initramfs.
func (vm *VM) Close() { _ = vm.initramfs.Close() }
