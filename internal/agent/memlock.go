package agent

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

var unlimited = unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}

// bindToMemlock takes CAP_IPC_LOCK from our children, since with it no limit would bind them.
func bindToMemlock() error {
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, unix.CAP_IPC_LOCK,
		0); errno != 0 {
		return os.NewSyscallError("prctl", errno)
	}
	return nil
}

// limitLockedMemory gives our children all that they may have, and returns how much that is, or 0 for no limit.
func (a *agent) limitLockedMemory(mostIfShared uint64) (uint64, error) {
	// Only root may do these, and only root has the need.
	_, _ = bindToMemlock(), unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unlimited)
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil {
		return 0, err
	}
	if !a.machine.dedicated {
		limit.Max = min(limit.Max, mostIfShared)
	}
	limit.Cur = limit.Max
	err := unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)
	if limit.Max == unix.RLIM_INFINITY {
		return 0, err
	}
	return max(limit.Max, 1), err
}
