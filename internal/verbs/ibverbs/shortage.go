//go:build cgo

package ibverbs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

func (s *stack) Withhold(shortage *wire.Shortage) (executor.Restore, error) {
	switch of := shortage.GetOf().(type) {
	case *wire.Shortage_LockableBytes:
		return limitLockedMemory(of.LockableBytes)
	case *wire.Shortage_Objects:
		s.mutex.RLock()
		defer s.mutex.RUnlock()
		return limitObjects(s.device, of.Objects)
	case *wire.Shortage_Mallocs:
		return failMalloc(of.Mallocs, shortage.GetTrace()), nil
	case *wire.Shortage_KernelOperations:
		return failInKernel(of.KernelOperations)
	}
	return nil, fmt.Errorf("this shortage is %w", executor.ErrUnsupported)
}

func limitLockedMemory(bytes uint64) (executor.Restore, error) {
	var limit unix.Rlimit
	var capabilities [2]unix.CapUserData
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	if err := errors.Join(unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit),
		unix.Capget(header, &capabilities[0])); err != nil {
		return nil, err
	}
	// We cannot drop it here: uverbs refuses a thread whose credentials have changed.
	if capabilities[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0 {
		return nil, fmt.Errorf("with CAP_IPC_LOCK, a limit on locked memory is %w", executor.ErrUnsupported)
	}
	restore := func(*wire.Result) error { return unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit) }
	return restore, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: min(bytes, limit.Max), Max: limit.Max})
}

func limitObjects(device string, more uint32) (executor.Restore, error) {
	cgroup := os.Getenv(wire.CgroupEnv)
	if cgroup == "" {
		return nil, fmt.Errorf("without an rdma cgroup, which needs root and cgroup v2, a limit on objects is %w",
			executor.ErrUnsupported)
	}
	var inUse uint32
	if more > 0 {
		usage, err := os.ReadFile(filepath.Join(cgroup, "rdma.current"))
		if err != nil {
			return nil, err
		}
		_, line, _ := strings.Cut("\n"+string(usage), "\n"+device+" ")
		if _, err := fmt.Sscanf(line, "hca_handle=%d hca_object=%d", new(int), &inUse); err != nil {
			return nil, fmt.Errorf("rdma.current has no usage of %s: %w", device, err)
		}
	}
	setLimit := func(limit string) error {
		return os.WriteFile(filepath.Join(cgroup, "rdma.max"), []byte(device+" hca_object="+limit), 0)
	}
	return func(*wire.Result) error { return setLimit("max") }, setLimit(fmt.Sprint(inUse + more))
}
