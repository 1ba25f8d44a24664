package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path"
	"slices"
	"syscall"
	"time"

	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
)

const leaveTimeout, mostUploadBytes = 10 * time.Second, 1 << 30

// Serve answers the harness on a real machine. However the link ends, it leaves nothing behind.
func Serve() (err error) {
	// Without a handler, a write to a dead link would end us at once. Our children would inherit an ignored signal.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	a := &agent{children: adoptChildren()}
	if a.machine, a.changes, err = enter(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.leave()) }()
	listener, err := tunnel.Listen(standardStreams{os.Stdin, os.Stdout, stop}, tunnel.Fallible)
	if err != nil {
		return err
	}
	// It fails only once the link has been closed.
	go func() {
		_ = a.serve(listener, grpc.UnaryInterceptor(refuseGuestsOnly), grpc.MaxRecvMsgSize(mostUploadBytes))
	}()
	<-ctx.Done()
	return nil
}

// guestsOnly reload the driver, or aim failures and tracers at the whole kernel.
var guestsOnly = []string{
	agentpb.Agent_Setup_FullMethodName, agentpb.Agent_Unload_FullMethodName, agentpb.Agent_Load_FullMethodName,
	agentpb.Agent_ListCalls_FullMethodName, agentpb.Agent_TakeCalls_FullMethodName,
	agentpb.Agent_TraceFailures_FullMethodName, agentpb.Agent_StartDryRun_FullMethodName,
	agentpb.Agent_EndDryRun_FullMethodName, agentpb.Agent_KernelSymbols_FullMethodName,
	agentpb.Agent_Halt_FullMethodName, agentpb.Agent_ScanMemory_FullMethodName,
	agentpb.Agent_FailSlab_FullMethodName, agentpb.Agent_FilterFailures_FullMethodName,
}

func refuseGuestsOnly(ctx context.Context, request any, call *grpc.UnaryServerInfo,
	handle grpc.UnaryHandler) (any, error) {
	if slices.Contains(guestsOnly, call.FullMethod) {
		return nil, unsupported("%s would reach all users of a real machine, and is for guests only",
			path.Base(call.FullMethod))
	}
	return handle(ctx, request)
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
	if err := errors.Join(ended, cleanUp(a.changes), a.machine.leave()); err != nil {
		return fmt.Errorf("%s%w", agentpb.UncleanMark, err)
	}
	return nil
}
