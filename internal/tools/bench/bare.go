package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/adapter"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

// A bareGuest is the least that gives a working device: the same QEMU, kernel and
// driver, with a shell script for init. Building it is not timed.
type bareGuest struct {
	kernel    *image.Kernel
	initramfs *os.File
	// emulator is the plugin that plays its adapter, if it has one.
	emulator string
}

const bareInit = `#!/busybox sh
export LD_LIBRARY_PATH=/lib %[3]s
/busybox mount -t sysfs sysfs /sys
for wanted in %[1]s; do
	while read -r module || [ -n "$module" ]; do
		[ -e /sys/module/$module/initstate ] || /busybox insmod /modules/$module.ko $(eval echo \$$module)
	done < /modules/$wanted.needs
done
/busybox ip link add soft0 type veth
/busybox ip link set veth0 up
/busybox ip link set soft0 up
/busybox ip address add 192.0.2.1/24 dev soft0
[ -z "%[2]s" ] || /rdma link add soft type "%[2]s" netdev soft0 || exit
# An adapter's own interface may come late.
until /busybox grep -qs ACTIVE /sys/class/infiniband/*/ports/1/state; do
	[ ! -e /sys/class/net/eth0 ] || /busybox ip link set eth0 up
done
echo the device works
/busybox sleep 60
`

func (b bench) bareGuest(kernelName, plugin string) bareGuest {
	manifest := must(launch.ReadManifest(b.ctx, b.plugin(plugin)))
	kernel := must(image.FetchKernel(b.ctx, image.Want{Name: kernelName}, os.Stderr))
	defer kernel.Unlock()
	files := must(image.NewInitramfs())
	modules := slices.Concat(agentpb.VerbsModules, agentpb.SoftLinkModules)
	var parameters []string
	for _, module := range manifest.GetModules() {
		modules = append(modules, module.GetName())
		parameters = append(parameters, module.GetName()+"='"+module.GetParameters()+"'")
	}
	modules = files.AddModules(b.ctx, kernel, nil, modules)
	files.AddDir("/sys")
	files.AddFile("/busybox", "/bin/busybox")
	files.AddProgram(b.ctx, "/rdma", "/usr/bin/rdma")
	files.AddText("/init", fmt.Sprintf(bareInit, strings.Join(modules, " "), manifest.GetLinkType(),
		strings.Join(parameters, " ")))
	guest := bareGuest{kernel: kernel, initramfs: must(files.Finish())}
	if manifest.GetEmulates() {
		guest.emulator = b.plugin(plugin)
	}
	return guest
}

// boot returns the seconds until the device works.
func (b bareGuest) boot(ctx context.Context) float64 {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	vm := &target.VM{Kernel: b.kernel, QEMU: must(target.FindQEMU(ctx))}
	// The proxy is sound with one thread only.
	vm.Config.CPUs.OneThread = b.emulator != "" && !vm.QEMU.HasVFIOUser
	vm.Accelerator, _ = target.BestAccelerator()
	command := exec.CommandContext(ctx, vm.QEMU.Path, vm.MachineArguments(b.kernel.Image, "/dev/fd/3")...)
	command.ExtraFiles = []*os.File{b.initramfs}
	if b.emulator != "" {
		transport := must(adapter.Choose("", vm.QEMU.HasVFIOUser, must(launch.ReadManifest(ctx, b.emulator))))
		device, sockets, err := adapter.Start(ctx, b.emulator, transport, nil)
		check(err)
		defer device.Close()
		for _, socket := range sockets {
			defer socket.Close()
		}
		memory := command.Args[slices.Index(command.Args, "-m")+1]
		command.Args = slices.Concat(command.Args, adapter.SharedMemory(memory, ""), transport.Arguments(4))
		command.ExtraFiles = append(command.ExtraFiles, sockets...)
	}
	return secondsToLine(command, `^the device works`)
}
