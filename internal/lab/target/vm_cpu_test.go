package target

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/lab/adapter"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func TestCPUsGetThreadsOnlyWhereThatIsSound(t *testing.T) {
	soft, current := &wire.Manifest{}, &wire.Manifest{Emulates: true, ServesVfioUser: true}
	released := &wire.Manifest{Name: "old", Emulates: true}
	v7, v10, v11 := QEMU{Version: "7.2.22"}, QEMU{Version: "10.0.13"}, QEMU{Version: "11.1.0", HasVFIOUser: true}
	const kvm, noKVM = true, false
	for _, c := range []struct {
		qemu   QEMU
		hasKVM bool
		plugin *wire.Manifest
		chosen CPUs
		// gives is the accelerator, the CPUs and their threads, the transport and any message; or else the error.
		gives string
	}{
		{v7, noKVM, soft, CPUs{}, `^tcg,thread=single 2/1 $`},
		{QEMU{}, noKVM, soft, CPUs{}, `^tcg,thread=single 2/1 $`},
		{v10, noKVM, soft, CPUs{Count: 4}, `^tcg,thread=multi 4/4 $`},
		{v10, noKVM, current, CPUs{}, `^tcg,thread=single 2/1 proxy$`},
		{v11, noKVM, current, CPUs{}, `^tcg,thread=multi 2/2 vfio-user$`},
		{v11, noKVM, released, CPUs{}, `^tcg,thread=single 2/1 proxy$`},
		{v11, noKVM, current, CPUs{Transport: adapter.Proxy}, `^tcg,thread=single 2/1 proxy$`},
		{v11, kvm, current, CPUs{Accelerator: Emulation, OneThread: true}, `^tcg,thread=single 2/1 vfio-user$`},

		{v7, kvm, soft, CPUs{Transport: adapter.VFIOUser}, `^kvm 2/2 $`},
		{v11, kvm, current, CPUs{}, `^kvm 2/2 vfio-user$`},
		{v10, kvm, current, CPUs{}, `^kvm 1/1 proxy$`},
		{v10, kvm, current, CPUs{Count: 2}, `^tcg,thread=single 2/1 proxy.*only one CPU.*using software emulation`},
		{v11, kvm, released, CPUs{}, `^tcg,thread=single 2/1 proxy.*older.*using software emulation`},
		{v11, kvm, released, CPUs{Accelerator: KVM}, `^kvm 1/1 proxy$`},

		{v11, noKVM, soft, CPUs{Accelerator: KVM}, `^--accel kvm: there is none$`},
		{v10, kvm, current, CPUs{Accelerator: KVM, Count: 2}, `^--cpus 2: .*only one CPU`},
		{v10, kvm, current, CPUs{Transport: adapter.VFIOUser}, `^--transport vfio-user needs a QEMU`},
		{v11, kvm, released, CPUs{Transport: adapter.VFIOUser}, `^the plugin old knows only QEMU's proxy`},
	} {
		g := NewWithT(t)
		var progress strings.Builder
		vm := &VM{Kernel: &image.Kernel{}, QEMU: c.qemu,
			Config: Config{CPUs: c.chosen, Manifest: c.plugin, Progress: &progress}}
		if err := vm.chooseCPUsGiven(map[bool]error{noKVM: errors.New("there is none")}[c.hasKVM]); err != nil {
			g.Expect(err).To(And(MatchError(MatchRegexp(c.gives)), Satisfy(usage.Is)))
			continue
		}
		var stack report.Stack
		vm.describeCPUs(&stack)
		arguments, _ := vm.cpuArguments()
		g.Expect(arguments).To(HaveExactElements("-accel", HavePrefix(stack.Accelerator), "-cpu", Not(BeEmpty()),
			"-smp", fmt.Sprint(stack.CPUs)))
		g.Expect(fmt.Sprintf("%s %d/%d %s%s", arguments[1], stack.CPUs, stack.CPUThreads, stack.Transport, &progress)).
			To(MatchRegexp(c.gives))
	}
}

func TestQEMUIsAskedWhetherItWasBuiltWithVFIOUser(t *testing.T) {
	for devices, has := range map[string]bool{"  socket=<SocketAddress>": true, "Device not found": false} {
		g, path := NewWithT(t), filepath.Join(t.TempDir(), "qemu")
		script := fmt.Sprintf("#!/bin/sh\n[ $1 = -device ] && echo '%s' || echo QEMU emulator version 10.1.0\n",
			devices)
		g.Expect(os.WriteFile(path, []byte(script), 0o755)).To(Succeed())
		g.Expect(AskQEMU(t.Context(), path)).To(Equal(QEMU{Path: path, Version: "10.1.0", HasVFIOUser: has}))
	}
}
