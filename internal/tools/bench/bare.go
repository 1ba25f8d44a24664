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
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

// A bareGuest is the least that gives a working device: the same QEMU, kernel and
// driver, with a shell script for init. Building it is not timed.
type bareGuest struct {
	kernel    *image.Kernel
	initramfs *os.File
}

const bareInit = `#!/busybox sh
export LD_LIBRARY_PATH=/lib
/busybox mount -t sysfs sysfs /sys
for wanted in %[1]s; do
	while read -r module || [ -n "$module" ]; do
		[ -e /sys/module/$module/initstate ] || /busybox insmod /modules/$module.ko
	done < /modules/$wanted.needs
done
/busybox ip link add soft0 type veth
/busybox ip link set veth0 up
/busybox ip link set soft0 up
/busybox ip address add 192.0.2.1/24 dev soft0
/rdma link add soft type %[2]s netdev soft0 || exit
until /busybox grep -q ACTIVE /sys/class/infiniband/soft/ports/1/state; do :; done
echo the device works
/busybox sleep 60
`

func (b bench) bareGuest(kernelName string) bareGuest {
	manifest := must(launch.ReadManifest(b.ctx, b.plugin("rxe")))
	kernel := must(image.FetchKernel(b.ctx, image.Want{Name: kernelName}, os.Stderr))
	defer kernel.Unlock()
	files := must(image.NewInitramfs())
	modules := slices.Concat(agentpb.VerbsModules, agentpb.SoftLinkModules)
	for _, module := range manifest.GetModules() {
		modules = append(modules, module.GetName())
	}
	modules = files.AddModules(b.ctx, kernel, nil, modules)
	files.AddDir("/sys")
	files.AddFile("/busybox", "/bin/busybox")
	files.AddProgram(b.ctx, "/rdma", "/usr/bin/rdma")
	files.AddText("/init", fmt.Sprintf(bareInit, strings.Join(modules, " "), manifest.GetLinkType()))
	return bareGuest{kernel, must(files.Finish())}
}

// boot returns the seconds until the device works.
func (b bareGuest) boot(ctx context.Context) float64 {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	vm := &target.VM{Kernel: b.kernel, QEMU: must(target.FindQEMU(ctx))}
	vm.Accelerator, _ = target.BestAccelerator()
	command := exec.CommandContext(ctx, vm.QEMU.Path, vm.MachineArguments(b.kernel.Image, "/dev/fd/3")...)
	command.ExtraFiles = []*os.File{b.initramfs}
	return secondsToLine(command, `^the device works`)
}
