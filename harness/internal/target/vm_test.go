package target

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/internal/image"
)

func TestAFirstBootThatFailsWithKVMIsTriedInEmulation(t *testing.T) {
	g := NewWithT(t)
	qemu := filepath.Join(t.TempDir(), "qemu")
	g.Expect(os.WriteFile(qemu, []byte("#!/bin/sh\necho \"$@\"\nexit 1\n"), 0o755)).To(Succeed())
	var progress strings.Builder
	vm := &VM{Kernel: &image.Kernel{}, Accelerator: KVM, qemu: qemu, image: os.Stdin, initramfs: os.Stdin, Config: Config{Progress: &progress}}

	g.Expect(vm.Boot(t.Context())).Error().To(MatchError(And(
		ContainSubstring("QEMU ended (exit status 1)"), ContainSubstring("-accel tcg"), ContainSubstring("-nic none"))))
	g.Expect(progress.String()).To(ContainSubstring("did not boot with KVM"))

	// Once KVM has worked, a failed boot is the kernel's doing.
	vm.Accelerator, vm.booted = KVM, true
	g.Expect(vm.Boot(t.Context())).Error().To(MatchError(ContainSubstring("-accel kvm")))
}
