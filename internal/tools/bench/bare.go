package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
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

func prepareBareGuest(ctx context.Context, plugin, kernelName string) (*bareGuest, error) {
	manifest, err := launch.ReadManifest(ctx, plugin)
	if err != nil {
		return nil, err
	}
	kernel, err := image.FetchKernel(ctx, kernelName, os.Stderr)
	if err != nil {
		return nil, err
	}
	defer kernel.Unlock()
	files, err := image.NewInitramfs()
	if err != nil {
		return nil, err
	}
	modules := slices.Concat(agentpb.VerbsModules, agentpb.SoftLinkModules)
	for _, module := range manifest.GetModules() {
		modules = append(modules, module.GetName())
	}
	modules = files.AddModules(ctx, kernel, nil, modules)
	files.AddDir("/sys")
	files.AddFile("/busybox", "/bin/busybox")
	files.AddProgram(ctx, "/rdma", "/usr/bin/rdma")
	files.AddText("/init", fmt.Sprintf(bareInit, strings.Join(modules, " "), manifest.GetLinkType()))
	initramfs, err := files.Finish()
	return &bareGuest{kernel, initramfs}, err
}

func (b *bareGuest) boot(ctx context.Context) (time.Duration, error) {
	qemu, err := target.FindQEMU()
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	accelerator, _ := target.BestAccelerator()
	command := exec.CommandContext(ctx, qemu,
		target.MachineArguments(accelerator, b.kernel, target.DefaultMemoryMiB, b.kernel.Image, "/dev/fd/3")...)
	command.ExtraFiles = []*os.File{b.initramfs}
	return timeToLine(command, regexp.MustCompile(`^the device works`))
}
