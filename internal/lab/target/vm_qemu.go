package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
)

const qemuName = "qemu-system-x86_64"

// FindQEMU returns the path of QEMU.
func FindQEMU() (string, error) {
	path, err := exec.LookPath(qemuName)
	if err != nil {
		return "", fix.ByInstalling(errors.New(qemuName+" is not on PATH"), "qemu-system-x86")
	}
	return path, nil
}

// An Accelerator is how QEMU runs the guest's CPUs.
type Accelerator string

// The accelerators.
const (
	KVM       Accelerator = "kvm"
	Emulation Accelerator = "tcg"
)

// slowdown scales every wait and deadline.
func (a Accelerator) slowdown() int {
	if a == KVM {
		return 2
	}
	return 5
}

// BestAccelerator returns KVM if it looks usable, or else says why it is not.
func BestAccelerator() (Accelerator, error) {
	if err := unix.Access("/dev/kvm", unix.R_OK|unix.W_OK); err != nil {
		return Emulation, fmt.Errorf("/dev/kvm: %w", err)
	}
	// Some cloud machines offer a /dev/kvm that runs only paravirtual kernels.
	if !regexp.MustCompile(`(?m)^flags.* (vmx|svm)\b`).Match(cpuInfo()) {
		return Emulation, errors.New("the CPU offers no hardware virtualization")
	}
	return KVM, nil
}

func cpuInfo() []byte {
	info, _ := os.ReadFile("/proc/cpuinfo") // Without it we know of no flag and no frequency.
	return info
}

// DefaultMemoryMiB is small, so that a guest is quickly brought close to reclaim.
const DefaultMemoryMiB = 512

// memoryFor gives QEMU's name for the size that leaves a kernel so much to use.
func memoryFor(kernel *image.Kernel, usableMiB int) string {
	if kernel.BuildDir != "" {
		usableMiB += usableMiB / 2 // The sanitizers take a third.
	}
	return fmt.Sprintf("%dM", usableMiB)
}

// MachineArguments are QEMU's arguments for a guest with no network and no
// devices but a console on stdout. A panic or an oops ends QEMU.
func MachineArguments(accelerator Accelerator, kernel *image.Kernel, memoryMiB int,
	imagePath, initramfs string) []string {
	cmdline := "console=ttyS0 loglevel=5 panic=-1 oops=panic reboot=t log_buf_len=1M " +
		"sysctl.kernel.hung_task_timeout_secs=30 kmemleak=on " + agentpb.GuestMark +
		// These only save time, which an emulated CPU is short of.
		" mitigations=off cryptomgr.notests rcupdate.rcu_expedited=1"
	accel, cpu := string(accelerator), "host"
	if accelerator == Emulation {
		// With a thread for each CPU, QEMU 7.2 can run stale code after the kernel
		// patches itself, and the guest oopses on an int3 that is no driver's fault.
		accel += ",thread=single"
		// AVX and five-level paging are slow to emulate, but only of Debian do we
		// know that it runs without the first.
		cpu = "max,la57=off"
		if kernel.FromDebian() {
			cpu = "Nehalem"
		}
		// Go's runtime naps for 20 µs at a time while a thread is in a system call. With
		// the sanitizers on, serving those naps would take half of the machine.
		if kernel.BuildDir != "" {
			cmdline += " highres=off"
		}
		// Calibrating the TSC can hang on microvm. The guest reads the host's,
		// whose rate is half the BogoMIPS.
		if match := regexp.MustCompile(`bogomips\s*: (\S+)`).FindSubmatch(cpuInfo()); match != nil {
			bogomips, _ := strconv.ParseFloat(string(match[1]), 64)
			cmdline += fmt.Sprintf(" tsc_early_khz=%.0f tsc=reliable", bogomips*500)
		}
	}
	return []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot", "-serial", "stdio",
		// microvm is the one machine type that takes an emulated PCI function on
		// both QEMU 7.2 and 10.
		"-machine", "microvm,pcie=on,rtc=on", "-accel", accel, "-cpu", cpu,
		// Two CPUs give races a chance, and rxe a second completion vector.
		"-smp", "2", "-m", memoryFor(kernel, memoryMiB),
		"-kernel", imagePath, "-initrd", initramfs, "-append", cmdline,
	}
}

func (n *Node) startQEMU(ctx context.Context, vm *VM) (net.Conn, error) {
	channel, theirs, err := agentChannel()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()

	memoryMiB := cmp.Or(vm.Config.MemoryMiB, DefaultMemoryMiB)
	arguments := append(MachineArguments(vm.Accelerator, vm.Kernel, memoryMiB, "/dev/fd/5", "/dev/fd/3"),
		"-chardev", "socket,id=agent,fd=4", "-device", "virtio-serial-pci,max_ports=2",
		"-device", "virtserialport,chardev=agent,nr=1")
	if vm.Config.HostRoot {
		arguments = append(arguments, "-fsdev", "local,id=root,path=/,security_model=none,readonly=on,multidevs=remap",
			"-device", "virtio-9p-pci,fsdev=root,mount_tag="+agentpb.HostRootTag)
	}
	var deviceSockets []*os.File
	if vm.Config.Manifest.GetEmulates() {
		n.device, deviceSockets, err = startDevice(ctx, vm.Config.Plugin)
		for _, socket := range deviceSockets {
			defer socket.Close()
		}
		if err != nil {
			return nil, errors.Join(err, channel.Close())
		}
		arguments = append(arguments, deviceArguments(memoryFor(vm.Kernel, memoryMiB))...)
	}
	ctx, n.kill = context.WithCancel(ctx)
	qemu := exec.CommandContext(ctx, vm.qemu, append(arguments, vm.Config.QEMUArguments...)...)
	qemu.ExtraFiles = append([]*os.File{vm.initramfs, theirs, vm.image}, deviceSockets...)
	qemu.Stdout, qemu.Stderr, qemu.WaitDelay = &n.console, &n.console, time.Second
	// Its own group keeps Ctrl-C from QEMU until we have written the report, and
	// the death signal ends it even if we are killed.
	qemu.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}

	var exited context.CancelCauseFunc
	n.alive, exited = context.WithCancelCause(context.Background())
	started := make(chan error)
	go func() {
		// The death signal comes when the starting thread ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := qemu.Start()
		started <- err
		if err == nil {
			_ = qemu.Wait() // ProcessState says how it ended.
		}
		_ = channel.Close()
		exited(fmt.Errorf("QEMU ended (%s)", qemu.ProcessState))
	}()
	return channel, <-started
}
