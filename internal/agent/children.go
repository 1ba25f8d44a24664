package agent

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
)

// children reaps every process that ends, since PID 1 inherits the orphans too.
type children struct {
	mutex sync.Mutex
	exits map[int]chan<- syscall.WaitStatus
	// ending says that no more may start.
	ending bool
}

func adoptChildren() *children {
	c := &children{exits: map[int]chan<- syscall.WaitStatus{}}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for range ended {
			c.reap()
		}
	}()
	return c
}

func (c *children) start(argv []string, attr *syscall.ProcAttr) (int, <-chan syscall.WaitStatus, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.ending {
		return 0, nil, errors.New("the agent is ending")
	}
	pid, err := syscall.ForkExec(argv[0], argv, attr)
	if err != nil {
		return 0, nil, &os.PathError{Op: "start", Path: argv[0], Err: err}
	}
	exit := make(chan syscall.WaitStatus, 1)
	c.exits[pid] = exit
	return pid, exit, nil
}

// kill leaves alone a pid that has been reaped, and so may name another process.
func (c *children) kill(pid int) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.exits[pid] != nil {
		_ = syscall.Kill(pid, syscall.SIGKILL) // It cannot fail for our own child.
	}
}

func (c *children) pids() []int {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Collect(maps.Keys(c.exits))
}

// end kills them all, and waits.
func (c *children) end(ctx context.Context) error {
	c.mutex.Lock()
	c.ending = true
	c.mutex.Unlock()
	for _, pid := range c.pids() {
		c.kill(pid)
	}
	return until(ctx, func() bool { return len(c.pids()) == 0 })
}

func (c *children) reap() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		}
		if exit := c.exits[pid]; exit != nil {
			exit <- status
			delete(c.exits, pid)
		}
	}
}
