package target

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/lab/adapter"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// CPUs are what the user has chosen of a guest's processors, and of their way to an emulated
// device. What is zero is left to us.
type CPUs struct {
	Accelerator Accelerator
	// OneThread has emulated CPUs take turns.
	OneThread bool
	Count     int
	Transport adapter.Transport
}

const (
	// DefaultCPUs give races a chance, and rxe a second completion vector.
	DefaultCPUs = 2
	// threadsSince is the first QEMU that may have a thread for each emulated CPU. Before it, one can translate
	// code while another patches it, and keep the stale result. The guest then oopses on an int3.
	threadsSince = "8.1"
)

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

// cpuArguments returns QEMU's arguments, and the options that they take on the kernel's command line.
func (vm *VM) cpuArguments() (arguments []string, options string) {
	accel, cpu := string(vm.Accelerator), "host"
	if vm.Accelerator == Emulation {
		if vm.cpuThreads() == 1 {
			accel += ",thread=single"
		} else {
			accel += ",thread=multi"
		}
		// AVX and five-level paging are slow to emulate, but only of Debian do we know that it
		// runs without the first. The guest's C library and programs are this machine's.
		cpu = "max,la57=off"
		if _, err := os.Stat("/etc/debian_version"); err == nil && vm.Kernel.FromDebian() {
			cpu = "Nehalem"
		}
		// Go's runtime naps for 20 µs at a time while a thread is in a system call. With
		// the sanitizers on, serving those naps would take half of the machine.
		if vm.Kernel.BuildDir != "" {
			options += " highres=off"
			// QEMU translates a library anew for each address that it is loaded at.
			options += " norandmaps"
		}
		// Calibrating the TSC can hang on microvm. The guest reads the host's,
		// whose rate is half the BogoMIPS.
		if match := regexp.MustCompile(`bogomips\s*: (\S+)`).FindSubmatch(cpuInfo()); match != nil {
			bogomips, _ := strconv.ParseFloat(string(match[1]), 64)
			options += fmt.Sprintf(" tsc_early_khz=%.0f tsc=reliable", bogomips*500)
		}
	}
	return []string{"-accel", accel, "-cpu", cpu, "-smp", strconv.Itoa(vm.cpuCount())}, options
}

// cpuCount is 1 for the proxy under KVM, where each CPU is a thread.
func (vm *VM) cpuCount() int {
	if vm.Accelerator == KVM && vm.transport == adapter.Proxy {
		return 1
	}
	return cmp.Or(vm.Config.CPUs.Count, DefaultCPUs)
}

func (vm *VM) cpuThreads() int {
	takeTurns := vm.Config.CPUs.OneThread || vm.transport == adapter.Proxy || !vm.QEMU.atLeast(threadsSince)
	if vm.Accelerator == Emulation && takeTurns {
		return 1
	}
	return vm.cpuCount()
}

func (vm *VM) chooseCPUs() error {
	_, noKVM := BestAccelerator()
	return vm.chooseCPUsGiven(noKVM)
}

func (vm *VM) chooseCPUsGiven(noKVM error) (err error) {
	chosen, manifest := vm.Config.CPUs, vm.Config.Manifest
	if manifest.GetEmulates() {
		if vm.transport, err = adapter.Choose(chosen.Transport, vm.QEMU.HasVFIOUser, manifest); err != nil {
			return err
		}
	}
	const oneCPU = "QEMU's proxy, the way to this device, is sound with only one CPU under KVM"
	tooMany := vm.transport == adapter.Proxy && chosen.Count > 1
	vm.Accelerator = cmp.Or(chosen.Accelerator, KVM)
	switch {
	case chosen.Accelerator == KVM && noKVM != nil:
		return usage.Wrap("--accel kvm: ", noKVM)
	case chosen.Accelerator == KVM && tooMany:
		return usage.Errorf("--cpus %d: %s; give --cpus 1 or --accel tcg, or use vfio-user, from QEMU 10.1 on",
			chosen.Count, oneCPU)
	case chosen.Accelerator != "":
	case noKVM != nil:
		vm.Accelerator = Emulation
	case tooMany:
		vm.FallBack(oneCPU)
	case manifest.GetEmulates() && !manifest.GetServesVfioUser():
		vm.FallBack("The plugin's device is older than pci.Wide, which joins the doorbells that KVM splits")
	}
	return nil
}

// OnTrial reports whether KVM is our own choice, and has not yet run an emulated device.
func (vm *VM) OnTrial() bool { return vm.mayFallBack() && vm.transport != "" }

func (vm *VM) mayFallBack() bool {
	return vm.Accelerator == KVM && vm.Config.CPUs.Accelerator == "" && !vm.booted
}

// FallBack has all later guests emulated, and says why.
func (vm *VM) FallBack(why string) {
	_, _ = fmt.Fprintf(vm.Config.Progress, "%s; using software emulation.\n", report.Printable(why))
	vm.Accelerator = Emulation
}

func (vm *VM) describeCPUs(stack *report.Stack) {
	stack.Accelerator, stack.Transport = string(vm.Accelerator), string(vm.transport)
	stack.CPUs, stack.CPUThreads = vm.cpuCount(), vm.cpuThreads()
}
