package target

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// CPUs are what the user has chosen of a guest's processors.
type CPUs struct{}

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
		// With a thread for each CPU, QEMU 7.2 can run stale code after the kernel
		// patches itself, and the guest oopses on an int3 that is no driver's fault.
		accel += ",thread=single"
		// AVX and five-level paging are slow to emulate, but only of Debian do we
		// know that it runs without the first.
		cpu = "max,la57=off"
		if vm.Kernel.FromDebian() {
			cpu = "Nehalem"
		}
		// Go's runtime naps for 20 µs at a time while a thread is in a system call. With
		// the sanitizers on, serving those naps would take half of the machine.
		if vm.Kernel.BuildDir != "" {
			options += " highres=off"
		}
		// Calibrating the TSC can hang on microvm. The guest reads the host's,
		// whose rate is half the BogoMIPS.
		if match := regexp.MustCompile(`bogomips\s*: (\S+)`).FindSubmatch(cpuInfo()); match != nil {
			bogomips, _ := strconv.ParseFloat(string(match[1]), 64)
			options += fmt.Sprintf(" tsc_early_khz=%.0f tsc=reliable", bogomips*500)
		}
	}
	// Two CPUs give races a chance, and rxe a second completion vector.
	return []string{"-accel", accel, "-cpu", cpu, "-smp", "2"}, options
}

func (vm *VM) chooseCPUs() error {
	vm.Accelerator, _ = BestAccelerator()
	return nil
}

func (vm *VM) describeCPUs(stack *report.Stack) { stack.Accelerator = string(vm.Accelerator) }
