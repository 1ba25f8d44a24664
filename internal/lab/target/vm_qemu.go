package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/adapter"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Options are what the user has added to a guest.
type Options struct {
	// MemoryMiB is all of the guest's memory, or 0 for as much as the command and the kernel need.
	MemoryMiB int
	// Append ends the kernel's command line, and so wins over our own options.
	Append string
	// DeviceVariants are those of the emulated device, sorted.
	DeviceVariants []string
	// WritableDir is the one folder of this machine that a guest may change, as a path with no symbolic link.
	WritableDir string
	// GDB has each guest wait for a debugger before its driver loads.
	GDB bool
	// Keep gives a guest that runs plugins this machine's files too, for a shell after a failure.
	Keep bool
	kbuild.Instruments
	// KernelDiff and RDMACoreDiff are the changes to a tree that the user has asked about, or nil.
	KernelDiff, RDMACoreDiff *cover.Diff
}

func (vm *VM) describeOptions(stack *report.Stack) {
	stack.MemoryMiB, stack.Append = vm.Config.Options.MemoryMiB, vm.Config.Options.Append
	stack.DeviceVariants = vm.Config.Options.DeviceVariants
}

// DefaultMemoryMiB is small, so that a guest is quickly brought close to reclaim.
const DefaultMemoryMiB = 512

// memory is QEMU's name for the size of the guest's.
func (vm *VM) memory() string { return fmt.Sprintf("%dM", vm.memoryMiB()) }

// memoryMiB leaves the kernel enough to use.
func (vm *VM) memoryMiB() int {
	usableMiB := cmp.Or(vm.Config.MemoryMiB, DefaultMemoryMiB)
	if vm.Kernel.BuildDir != "" {
		usableMiB += usableMiB / 2 // The sanitizers take a third.
	}
	return cmp.Or(vm.Config.Options.MemoryMiB, usableMiB)
}

// MachineArguments are QEMU's arguments for a guest with no network and no
// devices but a console on stdout. A panic or an oops ends QEMU.
func (vm *VM) MachineArguments(imagePath, initramfs string) []string {
	cpus, options := vm.cpuArguments()
	cmdline := "console=ttyS0 loglevel=5 panic=-1 oops=panic reboot=t log_buf_len=1M " +
		"sysctl.kernel.hung_task_timeout_secs=30 kmemleak=on " + agentpb.GuestMark +
		// These only save time, which an emulated CPU is short of.
		" mitigations=off cryptomgr.notests rcupdate.rcu_expedited=1" + options
	if vm.Kernel.BuildDir != "" {
		cmdline += " no5lvl" + vm.counters.bootOptions() // We read its memory, and know four levels of page tables.
	} else {
		cmdline += " slub_debug=FZP kfence.sample_interval=20"
	}
	if vm.Config.Options.GDB {
		cmdline += " nokaslr" // A vmlinux then has the addresses that are in use.
	}
	cmdline = strings.TrimSpace(cmdline + " " + vm.Config.Options.Append)
	return append([]string{
		"-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot", "-serial", "stdio",
		// microvm is the one machine type that takes an emulated PCI function on
		// both QEMU 7.2 and 10.
		"-machine", "microvm,pcie=on,rtc=on", "-m", vm.memory(),
		"-kernel", imagePath, "-initrd", initramfs, "-append", cmdline,
	}, cpus...)
}

func (n *Node) startQEMU(ctx context.Context, vm *VM) (net.Conn, error) {
	channel, theirs, err := agentChannel()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()

	arguments := append(vm.MachineArguments("/dev/fd/5", "/dev/fd/3"),
		"-chardev", "socket,id=agent,fd=4", "-device", "virtio-serial-pci,max_ports=2",
		"-device", "virtserialport,chardev=agent,nr=1")
	arguments = append(arguments, vm.sharingArguments()...)
	ram, err := vm.counters.newRAM(vm.memoryMiB())
	if err != nil {
		return nil, errors.Join(err, channel.Close())
	}
	n.ram = ram
	if ram != nil {
		defer ram.file.Close()
		arguments = append(arguments, adapter.SharedMemory(vm.memory(), "/dev/fd/6")...)
	} else if vm.transport != "" {
		arguments = append(arguments, adapter.SharedMemory(vm.memory(), "")...)
	}
	deviceArguments, deviceSockets, err := n.plugDevice(ctx, vm)
	for _, socket := range deviceSockets {
		defer socket.Close()
	}
	if err != nil {
		return nil, errors.Join(err, channel.Close())
	}
	arguments = append(arguments, deviceArguments...)
	if vm.Config.Options.GDB {
		if n.debugger, err = newDebugger(); err != nil {
			return nil, errors.Join(err, channel.Close())
		}
		arguments = append(arguments, n.debugger.arguments()...)
	}
	ctx, n.kill = context.WithCancel(ctx)
	qemu := exec.CommandContext(ctx, vm.QEMU.Path, append(arguments, vm.Config.QEMUArguments...)...)
	qemu.ExtraFiles = append([]*os.File{vm.initramfs, theirs, vm.image, ram.inherited()}, deviceSockets...)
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
		n.debugger.close()
		exited(fmt.Errorf("QEMU ended (%s)", qemu.ProcessState))
	}()
	return channel, <-started
}

// qemuValue keeps a text in one piece in a list of QEMU's options.
func qemuValue(text string) string { return strings.ReplaceAll(text, ",", ",,") }
