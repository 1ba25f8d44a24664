package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	cgroupPrefix = "rdmacheck-"
	handedDown   = "/cgroup.subtree_control"
)

// cgroups is where each program gets a cgroup of its own.
type cgroups struct {
	// dir is empty if there is no such place.
	dir string
}

// create makes the place on a real machine.
func (c *cgroups) create(changes *journal) error {
	if !fileLists(cgroupRoot+"/cgroup.controllers", "rdma") {
		return errors.New("there is no rdma controller")
	}
	if err := unix.Access(cgroupRoot, unix.W_OK); err != nil {
		return err
	}
	made := cgroups{filepath.Join(cgroupRoot, cgroupPrefix+rand.Text())}
	err := changes.change(forRun, undo{Step: removeCgroups, Of: made.dir}, func() error {
		return os.Mkdir(made.dir, 0o700)
	})
	if err == nil {
		err = made.enable(changes, "rdma")
	}
	if err == nil {
		*c = made
	}
	return err
}

func (c *cgroups) enable(changes *journal, controller string) error {
	for _, dir := range []string{cgroupRoot, c.dir} {
		if fileLists(dir+handedDown, controller) {
			continue
		}
		if err := changes.change(forRun, undo{withdraw, dir, controller}, func() error {
			return writeControl(dir+handedDown, "+"+controller)
		}); err != nil {
			return err
		}
	}
	return nil
}

// withdrawController is refused while a cgroup below hands the controller down. If that is
// another run's, it is tried again when that run ends. Anyone else keeps the controller.
func withdrawController(dir, controller string) error {
	err := writeControl(dir+handedDown, "-"+controller)
	if !errors.Is(err, unix.EBUSY) {
		return err
	}
	if runs, _ := filepath.Glob(dir + "/" + cgroupPrefix + "*"); len(runs) > 0 {
		return errStillNeeded
	}
	return nil
}

// removeCgroupTree waits for the programs to end.
func removeCgroupTree(ctx context.Context, dir string) error {
	return until(ctx, func() bool {
		below, _ := filepath.Glob(dir + "/*/cgroup.procs")
		for _, file := range below {
			_ = os.Remove(filepath.Dir(file)) // Its parent then stays too.
		}
		err := os.Remove(dir)
		return err == nil || errors.Is(err, fs.ErrNotExist)
	})
}

// DenyMemory limits the program's own cgroup, so the OOM killer has no other to choose.
func (a *agent) DenyMemory(_ context.Context, process *agentpb.Process) (*emptypb.Empty, error) {
	defer a.machine.change()()
	if err := a.accountMemory(); err != nil {
		return nil, err
	}
	membership, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", process.GetPid()))
	if err != nil {
		return nil, err
	}
	_, cgroup, found := strings.Cut(strings.TrimSpace(string(membership)), "0::")
	if !found {
		return nil, errors.New("the process has no cgroup")
	}
	return nil, writeControl(filepath.Join(a.cgroups.dir, filepath.Base(cgroup), "memory.max"), "0")
}

// accountMemory is not done at boot, since the kernel's allocations for accounting
// would be points of the sweep, and cost every other run time.
func (a *agent) accountMemory() error {
	switch {
	case a.cgroups.dir == "":
		return status.Error(codes.Unimplemented, "aiming the OOM killer needs root and cgroup v2")
	case !fileLists(cgroupRoot+"/cgroup.controllers", "memory"):
		return status.Error(codes.Unimplemented, "this kernel has no memory cgroups, with which to aim the OOM killer")
	case readAttribute("/proc/sys/vm/panic_on_oom") == "2":
		return status.Error(codes.Unimplemented, "with vm.panic_on_oom=2, the OOM killer would end the whole machine")
	}
	return a.cgroups.enable(a.changes, "memory")
}

func sawOOMKill(cgroup string) bool {
	events, _ := os.ReadFile(cgroup + "/memory.events") // There is none before accountMemory.
	return counterIn(string(events), "oom_kill ") > 0
}
