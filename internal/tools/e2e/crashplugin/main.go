// Command crashplugin is a plugin for rxe whose SRQ pool breaks the lab on request, and whose direct verbs are core
// ones in disguise. Called no-probe, it asks for a device that the driver refuses to make.
package main

/*
#cgo LDFLAGS: -libverbs
#include <infiniband/verbs.h>
#include <stdlib.h>

static void crash(void) { ibv_destroy_cq((struct ibv_cq *)8); }

static void leak_objects(void)
{
	struct ibv_pd *pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));

	(ibv_reg_mr)(pd, calloc(1, 1 << 16), 1 << 16, IBV_ACCESS_LOCAL_WRITE);
}
*/
import "C"

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"github.com/rdmacheck/rdmacheck/harness/sdk"
	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/tools/e2e"
)

// A stock kernel cannot be made to warn from user space, so this is written to its log.
const warning = `WARNING: CPU: 0 PID: 1 at <script>&acme.c:7 acme_warn+0x10/0x20 [acme]`

func log(line string) error { return os.WriteFile("/dev/kmsg", []byte(line+"\n"), 0) }

type pool struct{ sdk.Pool }

func (pool) State() *wire.Pool { return &wire.Pool{} }

func (pool) Init(_ []wire.Handle, attr *wire.SrqAttr) wire.Errno {
	var err error
	switch e2e.CrashType(attr.GetMaxWr()) {
	case e2e.Kill:
		err = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case e2e.Freeze:
		err = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	case e2e.PanicKernel:
		err = os.WriteFile("/proc/sysrq-trigger", []byte("c"), 0)
	case e2e.FakePanic:
		err = errors.Join(log("<0>Kernel panic - not syncing: fake"),
			syscall.Reboot(syscall.LINUX_REBOOT_CMD_RESTART))
	case e2e.CrashInC:
		C.crash()
	case e2e.Warn:
		err = log(warning)
	case e2e.WarnAndDie:
		err = errors.Join(log(warning), syscall.Kill(os.Getpid(), syscall.SIGKILL))
	case e2e.WarnAndFlood:
		err = log(warning)
		for range 1500 {
			err = errors.Join(err, log("<7>"+strings.Repeat(".", 900)))
		}
	case e2e.TakeASecond:
		time.Sleep(time.Second)
	case e2e.LeakDescriptor:
		_, err = syscall.Dup(0)
	case e2e.LeakObjects:
		C.leak_objects()
	}
	if err != nil {
		return wire.Errno_EIO
	}
	return wire.Errno_OK
}

// directVerbs takes rxe through the path of a vendor's extensions.
func directVerbs(load direct.Loader) direct.Verbs {
	return direct.Verbs{
		Features: func(direct.Context) []string { return []string{wire.FeaturePacketCredits} },
		OpenDCA: func(device unsafe.Pointer, _ *wire.DcaPool) (unsafe.Pointer, error) {
			return load("libibverbs.so.1", "ibv_open_device").Pointer(device)
		},
		CreateCreditQP: func(_ direct.Context, attr unsafe.Pointer, _ *wire.CreateQp) (unsafe.Pointer, error) {
			// The plain attributes are the head of the extended ones.
			return load("libibverbs.so.1", "ibv_create_qp").
				Pointer(unsafe.Pointer((*C.struct_ibv_qp_init_attr_ex)(attr).pd), attr)
		},
	}
}

func main() {
	manifest := &wire.Manifest{
		Name: "crashplugin", Provider: "rxe", LinkType: "rxe",
		Modules: []*wire.Module{{Name: "crc32_generic", Optional: true}, {Name: "rdma_rxe"}},
	}
	if filepath.Base(os.Args[0]) == "no-probe" {
		manifest.LinkType = "nothing"
	}
	sdk.Serve(sdk.Plugin{Manifest: manifest, Direct: directVerbs, NewPool: func(sdk.SRQs) sdk.Pool { return pool{} }})
}
