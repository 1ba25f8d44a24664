package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/internal/tunnel"
)

const leaveTimeout = 10 * time.Second

// Serve answers the harness on a real machine. However the link ends, it leaves nothing behind.
func Serve() (err error) {
	// Without a handler, a write to a dead link would end us at once. Our children would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "rdmacheck-")
	if err != nil {
		return err
	}
	a := &agent{children: adoptChildren(), machine: &machine{dir: dir}}
	defer func() { err = errors.Join(err, a.leave()) }()
	listener, err := tunnel.Listen(standardStreams{os.Stdin, os.Stdout, stop}, tunnel.Fallible)
	if err != nil {
		return err
	}
	go func() { _ = a.serve(listener) }() // It fails only once the link has been closed.
	<-ctx.Done()
	return nil
}

// standardStreams cannot be closed under a read that blocks, so closing them ends the agent.
type standardStreams struct {
	io.Reader
	io.Writer
	end func()
}

func (s standardStreams) Close() error {
	s.end()
	return nil
}

func (a *agent) leave() error {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	ended := a.children.end(ctx)
	if ended != nil {
		ended = fmt.Errorf("these processes were killed, and have not ended: %v", a.children.pids())
	}
	// Held for good, so that no call which is under way makes anything new.
	_ = until(ctx, a.machine.changing.TryLock) // If that call hangs, the rest is still cleaned up.
	return errors.Join(ended, a.nvmet.stop(), a.cgroups.remove(ctx), os.RemoveAll(a.machine.dir))
}
