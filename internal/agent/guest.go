package agent

import (
	"context"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
)

const guestJournal = "/journal"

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
		os.Mkdir(guestJournal, 0o700),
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
	a := &agent{
		children: adoptChildren(), log: log, changes: &journal{dir: guestJournal}, cgroups: cgroups{dir: cgroupRoot},
		nvmet: nvmet{address: guestAddress, backing: "/nvmet.img", load: loadModule},
	}
	return a.serve(listener)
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
