package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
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
