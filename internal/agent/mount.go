package agent

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

func mount(fileSystem, dir, options string) error {
	return mountFrom(fileSystem, fileSystem, dir, 0, options)
}

func mountFrom(source, fileSystem, dir string, flags uintptr, options string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, dir, fileSystem, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, dir, err)
	}
	return nil
}

// mountHostRoot gives a root that looks like the host's, with the guest's devices.
// The host's files are shared read-only; writes go to memory.
var mountHostRoot = sync.OnceValues(func() (string, error) {
	const root = "/host/root"
	err := errors.Join(
		loadModules(agentpb.HostRootModules...),
		mountFrom(agentpb.HostRootTag, "9p", "/host/files", unix.MS_RDONLY,
			"trans=virtio,version=9p2000.L,cache=loose,msize=262144"),
		mount("tmpfs", "/host/changes", ""),
		os.Mkdir("/host/changes/upper", 0o755),
		os.Mkdir("/host/changes/work", 0o755),
		mount("overlay", root, "lowerdir=/host/files,upperdir=/host/changes/upper,workdir=/host/changes/work"),
		mount("tmpfs", "/dev/shm", ""),
		// A shell needs these, and devtmpfs does not make them.
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"),
		os.Symlink("fd/2", "/dev/stderr"),
	)
	for _, dir := range []string{"/dev", "/proc", "/sys"} {
		if err == nil {
			err = mountFrom(dir, "", root+dir, unix.MS_BIND|unix.MS_REC, "")
		}
	}
	return root, err
})
