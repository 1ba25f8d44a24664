package target

import (
	"context"
	"io"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/monitor/srcline"
	"github.com/rdmacheck/rdmacheck/internal/verbs/kernel/module"
)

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
	var optional, shared []string
	if vm.seesHost() {
		required = append(required, agentpb.HostRootModules...)
	}
	if vm.Config.Injector {
		required = append(required, agentpb.Injector, agentpb.Staller)
	}
	if !vm.Config.NoPlugin {
		optional = slices.Clone(agentpb.StorageModules)
		files.AddPlugin(ctx, vm.Config.Plugin, vm.RDMACore)
	}
	for _, module := range wanted {
		if name := image.ModuleName(module.GetName()); module.GetOptional() {
			optional, shared = append(optional, name), append(shared, name)
		} else {
			required = append(required, name)
		}
	}
	present := files.AddModules(ctx, vm.Kernel, required, optional)

	vm.setup = &agentpb.SetupRequest{LinkType: manifest.GetLinkType(), Parameters: map[string]string{}, Shared: shared}
	if vm.Config.Clients {
		vm.setup.Clients = files.AddModules(ctx, vm.Kernel, nil, agentpb.ClientModules)
	} else if !vm.Config.NoPlugin {
		vm.setup.Clients = files.AddModules(ctx, vm.Kernel, nil, []string{"rdma_ucm"})
	}
	if vm.Config.InKernel {
		vm.setup.Clients = append(vm.setup.Clients, files.AddModules(ctx, vm.Kernel, nil, []string{module.Name})...)
	}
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
	if vm.seesHost() {
		if vm.setup.HostFiles, err = vm.addHostFiles(ctx, files); err != nil {
			return err
		}
	}
	if err := vm.openBinaries(files); err != nil {
		return err
	}
	vm.initramfs, err = files.Finish()
	return err
}

// openBinaries comes while no other run can rebuild them.
func (vm *VM) openBinaries(files *image.Initramfs) error {
	vm.lines.Add(srcline.Kernel, vm.Kernel.Vmlinux())
	for _, library := range vm.RDMACore.Files() {
		vm.lines.AddLibrary(library)
	}
	modules, err := vm.Kernel.ModuleFiles()
	for name, module := range modules {
		// A distribution's kernel has thousands.
		if files.HasModule(name) || vm.Kernel.BuildDir != "" {
			vm.lines.Add(name, module.Debug)
		}
	}
	return err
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
