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

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	cgroupPrefix = "rdmacheck-"
	handedDown   = "/cgroup.subtree_control"
)

// createCgroups makes our folder on a real machine. It gives "" if it cannot.
func createCgroups(changes *journal) string {
	if !hasController("rdma") || unix.Access(cgroupRoot, unix.W_OK) != nil {
		return ""
	}
	dir := filepath.Join(cgroupRoot, cgroupPrefix+rand.Text())
	err := changes.change(forRun, undo{Step: removeCgroups, Of: dir}, func() error { return os.Mkdir(dir, 0o700) })
	if err == nil {
		err = enableController(changes, dir, "rdma")
	}
	if err != nil {
		return ""
	}
	return dir
}

func hasController(name string) bool { return fileLists(cgroupRoot+"/cgroup.controllers", name) }

func enableController(changes *journal, ours, controller string) error {
	for _, dir := range []string{cgroupRoot, ours} {
		if fileLists(dir+handedDown, controller) {
			continue
		}
		enable := func() error { return writeControl(dir+handedDown, "+"+controller) }
		if err := changes.change(forRun, undo{withdraw, dir, controller}, enable); err != nil {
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
func (a *agent) DenyMemory(_ context.Context, process *agentpb.Process) (*empty, error) {
	defer a.machine.change()()
	switch {
	case a.cgroups == "":
		return nil, unsupported("aiming the OOM killer needs root and cgroup v2")
	case !hasController("memory"):
		return nil, unsupported("this kernel has no memory cgroups, with which to aim the OOM killer")
	case readAttribute("/proc/sys/vm/panic_on_oom") == "2":
		return nil, unsupported("with vm.panic_on_oom=2, the OOM killer would end the whole machine")
	}
	// Not at boot, since the allocations for accounting would be points of the sweep, and cost every other run time.
	if err := enableController(a.changes, a.cgroups, "memory"); err != nil {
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
	return nil, writeControl(filepath.Join(a.cgroups, filepath.Base(cgroup), "memory.max"), "0")
}
