package target

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/monitor/srcline"
)

func TestAFirstBootThatFailsWithKVMIsTriedInEmulation(t *testing.T) {
	g := NewWithT(t)
	qemu := filepath.Join(t.TempDir(), "qemu")
	g.Expect(os.WriteFile(qemu, []byte("#!/bin/sh\necho \"$@\"\nexit 1\n"), 0o755)).To(Succeed())
	var progress strings.Builder
	vm := &VM{Kernel: &image.Kernel{}, RDMACore: &image.RDMACore{}, Accelerator: KVM, QEMU: QEMU{Path: qemu},
		image: os.Stdin, initramfs: os.Stdin,
		Config: Config{Progress: &progress}}

	g.Expect(vm.Boot(t.Context())).Error().To(MatchError(And(
		ContainSubstring("QEMU ended (exit status 1)"), ContainSubstring("-accel tcg"), ContainSubstring("-nic none"))))
	g.Expect(progress.String()).To(MatchRegexp(`failed with KVM \(.*QEMU ended.*\); using software emulation`))

	vm.Accelerator, vm.Config.CPUs.Accelerator = KVM, KVM
	g.Expect(vm.Boot(t.Context())).Error().To(MatchError(ContainSubstring("-accel kvm")), "the user asked for it")
	vm.Config.CPUs.Accelerator = ""

	// Once KVM has worked, a failed boot is the kernel's doing.
	vm.Accelerator, vm.booted = KVM, true
	g.Expect(vm.Boot(t.Context())).Error().To(MatchError(ContainSubstring("-accel kvm")))
}

// The agent matches parameters, unloads a module and finds its code by the kernel's name for it.
func TestAModuleThatIsSpeltWithADashGoesByTheKernelsName(t *testing.T) {
	g := NewWithT(t)
	builtin := strings.Join(slices.Concat(agentpb.ChannelModules, agentpb.VerbsModules, agentpb.HostRootModules), "\n")
	root := t.TempDir()
	g.Expect(os.CopyFS(root, fstest.MapFS{
		"boot/vmlinuz-1":                {},
		"lib/modules/1/modules.builtin": {Data: []byte(builtin)},
		"lib/modules/1/modules.dep":     {Data: []byte("acme-ib.ko:\n")},
		"lib/modules/1/acme-ib.ko":      {},
	})).To(Succeed())
	kernel, err := image.LocateKernel(image.Want{Name: root})
	g.Expect(err).NotTo(HaveOccurred())
	manifest := &wire.Manifest{Modules: []*wire.Module{{Name: "acme-ib", Parameters: "queues=2"}}}
	vm := &VM{Kernel: kernel, RDMACore: &image.RDMACore{}, lines: srcline.New(t.Context()),
		Config: Config{Agent: os.DevNull, Manifest: manifest, Parts: Parts{HostRoot: true, NoPlugin: true}}}

	g.Expect(vm.buildInitramfs(t.Context(), nil)).To(Succeed())
	defer vm.Close()
	g.Expect(vm.setup.GetModules()).To(HaveExactElements("acme_ib"))
	g.Expect(vm.setup.GetParameters()).To(Equal(map[string]string{"acme_ib": "queues=2"}))
	g.Expect(os.ReadFile(fmt.Sprint("/dev/fd/", vm.initramfs.Fd()))).To(ContainSubstring("acme_ib.needs"))
}
