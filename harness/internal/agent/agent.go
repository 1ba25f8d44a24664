// Package agent owns a target from the inside: it loads the driver, starts
// programs, and reads what no return code shows.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/nldev"
	"github.com/rdmacheck/rdmacheck/harness/internal/tunnel"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

type agent struct {
	agentpb.UnimplementedAgentServer
	children *children
	// log is nil if it may not be read.
	log     *kernelLog
	balloon balloon
	// machine is nil in a guest.
	machine *machine
	cgroups cgroups
	nvmet   nvmet
	// probe is set by TraceFailures.
	probe *probe
	// driverCode is set by Starve, until the driver is reloaded.
	driverCode codeRange

	// The rest is set by Setup or Attach.
	driver   *agentpb.SetupRequest
	loadedAt int64
	tracker  *nldev.Tracker
	monitors []string
	exempt   map[wire.Point_Kind]string
}

// Init does the work of PID 1 in a guest, and returns only if it cannot go on.
func Init() error {
	if os.Getpid() != 1 {
		return errors.New("this program is for rdmacheck to start")
	}
	// Waking a second thread for each message costs an emulated guest a quarter of its time.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	err := errors.Join(
		mount("devtmpfs", "/dev", ""),
		mount("proc", "/proc", ""),
		mount("sysfs", "/sys", ""),
		mount("cgroup2", cgroupRoot, ""),
		write(cgroupRoot+"/cgroup.subtree_control", "+rdma"),
		bindToMemlock(),
		unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unlimited),
		loadModules(agentpb.ChannelModules...),
	)
	if err != nil {
		return err
	}
	_ = mount("debugfs", debugfs, "") // What needs it says so if it is missing.
	log, err := openKernelLog()
	if err != nil {
		return err
	}
	channel, err := openChannel()
	if err != nil {
		return err
	}
	listener, err := tunnel.Listen(channel, tunnel.Reliable)
	if err != nil {
		return err
	}
	server := grpc.NewServer(tunnel.ServerOptions()...)
	agentpb.RegisterAgentServer(server, &agent{
		children: adoptChildren(), log: log, cgroups: cgroups{dir: cgroupRoot},
		nvmet: nvmet{address: address, backing: "/nvmet.img", load: loadModule},
	})
	return server.Serve(listener)
}

var unlimited = unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}

// bindToMemlock takes CAP_IPC_LOCK from our children, since with it no limit would bind them.
func bindToMemlock() error {
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, unix.CAP_IPC_LOCK, 0); errno != 0 {
		return os.NewSyscallError("prctl", errno)
	}
	return nil
}

func openChannel() (port *os.File, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	path, err := awaitFile(ctx, "/dev/vport*p1")
	if err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

func mount(fileSystem, dir, options string) error {
	return mountFrom(fileSystem, fileSystem, dir, 0, options)
}

// mountUnlessPresent leaves alone what a real machine has mounted, which an entry shows.
func mountUnlessPresent(fileSystem, dir, entry string) error {
	if unix.Access(filepath.Join(dir, entry), unix.F_OK) == nil {
		return nil
	}
	return mount(fileSystem, dir, "")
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

func write(path, value string) error { return os.WriteFile(path, []byte(value), 0o644) }

// until looks again and again at a state for which the kernel has no event.
func until(ctx context.Context, reached func() bool) error {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for !reached() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func awaitFile(ctx context.Context, pattern string) (string, error) {
	var paths []string
	err := until(ctx, func() bool {
		paths, _ = filepath.Glob(pattern)
		return len(paths) > 0
	})
	if err != nil {
		return "", fmt.Errorf("wait for %s: %w", pattern, err)
	}
	return paths[0], nil
}
