package target

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/kmod"
)

func (vm *VM) seesHost() bool { return vm.Config.HostRoot || vm.Config.Options.Keep }

// sharingArguments leave it to QEMU, and not to the guest's kernel, to refuse writes.
func (vm *VM) sharingArguments() (arguments []string) {
	share := func(tag, dir, options string) {
		arguments = append(arguments,
			"-fsdev", "local,id="+tag+",path="+qemuValue(dir)+",security_model=none,multidevs=remap"+options,
			"-device", "virtio-9p-pci,fsdev="+tag+",mount_tag="+tag)
	}
	if vm.seesHost() {
		share(agentpb.HostRootTag, "/", ",readonly=on")
	}
	if dir := vm.Config.Options.WritableDir; dir != "" {
		share(agentpb.WritableTag, dir, "")
	}
	return arguments
}

// addHostFiles gives modprobe the swapped modules and an index that has them, and programs the right C library.
func (vm *VM) addHostFiles(ctx context.Context, files *image.Initramfs) (*agentpb.HostFiles, error) {
	modules, err := vm.Kernel.ModuleFiles()
	if err != nil {
		return nil, err
	}
	standIns, err := vm.RDMACore.StandIns(ctx)
	if err != nil {
		return nil, err
	}
	host := &agentpb.HostFiles{
		WritableDir: vm.Config.Options.WritableDir, ModuleDir: realPath(vm.Kernel.ModuleDir()),
		ModprobeDir: realPath("/lib/modules/" + vm.Kernel.Release), StandIns: map[string]string{},
	}
	// Loading all providers would be a third of a short program's time, and a workload has hundreds.
	if !vm.Config.NoPlugin && vm.Config.HostRoot {
		host.Provider = vm.Config.Manifest.GetProvider()
	}
	for path, standIn := range standIns {
		host.StandIns[realPath(path)] = realPath(standIn)
	}
	paths := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		if modules[name].Swapped {
			host.Swapped, paths[name] = append(host.Swapped, name), filepath.Join(agentpb.SwappedDir, name+".ko")
		} else if paths[name], err = filepath.Rel(vm.Kernel.ModuleDir(), modules[name].Path); err != nil {
			return nil, err
		}
	}
	if len(host.Swapped) == 0 {
		return host, nil
	}
	files.AddModules(ctx, vm.Kernel, host.Swapped, nil)
	lines := map[string]string{}
	for name, module := range modules {
		lines[name] = paths[name] + ":"
		for _, needed := range slices.Backward(module.Needs) {
			lines[name] += " " + paths[needed]
		}
	}
	files.AddText(filepath.Join(agentpb.ModprobeOverlay, "modules.dep.bin"), string(kmod.Index(lines)))
	return host, nil
}

// realPath resolves as much of a path as exists. The agent would follow an absolute link in its own root.
func realPath(path string) string {
	path, _ = filepath.Abs(path) // A relative one has been opened, so the current folder exists.
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}
