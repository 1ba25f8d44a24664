package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroups is where each program gets a cgroup of its own.
type cgroups struct {
	// dir is empty if there is no such place.
	dir string
	// enabled are the controllers that the root did not hand down before we came.
	enabled []string
}

// create makes the place on a real machine.
func (c *cgroups) create() (err error) {
	if !fileLists(cgroupRoot+"/cgroup.controllers", "rdma") {
		return errors.New("there is no rdma controller")
	}
	if c.dir, err = os.MkdirTemp(cgroupRoot, "rdmacheck-"); err != nil {
		return err
	}
	return c.enable("rdma")
}

func (c *cgroups) enable(controller string) error {
	const control = "/cgroup.subtree_control"
	if !fileLists(cgroupRoot+control, controller) {
		if err := writeControl(cgroupRoot+control, "+"+controller); err != nil {
			return err
		}
		c.enabled = append(c.enabled, controller)
	}
	return writeControl(c.dir+control, "+"+controller)
}

// remove undoes create and enable, once the programs have ended.
func (c *cgroups) remove(ctx context.Context) error {
	if c.dir == "" {
		return nil
	}
	err := until(ctx, func() bool {
		below, _ := filepath.Glob(c.dir + "/*/cgroup.procs")
		for _, file := range below {
			_ = os.Remove(filepath.Dir(file)) // Its parent then stays too.
		}
		err := os.Remove(c.dir)
		return err == nil || errors.Is(err, fs.ErrNotExist)
	})
	for _, controller := range c.enabled {
		// The kernel refuses while another agent hands the controller down.
		_ = writeControl(cgroupRoot+"/cgroup.subtree_control", "-"+controller)
	}
	*c = cgroups{}
	return err
}
