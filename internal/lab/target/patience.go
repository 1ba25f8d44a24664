package target

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// scale gives a deadline for what takes d on hardware. A guest may sit at a breakpoint for any time.
func (n *Node) scale(d time.Duration) time.Duration {
	const forever = 365 * 24 * time.Hour
	if n.isDebugged() {
		return forever
	}
	return d * time.Duration(n.slowdown)
}

func (n *Node) isDebugged() bool { return n.debugger != nil && n.debugger.invited }

// rest is how long a guest may sit idle in place of that, or 0. Emulation slows its CPUs and not its
// timers, so while they have nothing to do it gets no more time than under KVM.
func (n *Node) rest(d time.Duration) time.Duration {
	if !n.rests || n.isDebugged() {
		return 0
	}
	return d * time.Duration(KVM.slowdown())
}

func (n *Node) deadline(extra time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(n.ctx, n.scale(callTimeout)+extra)
}

// patience is for what takes d on hardware, and extra anywhere. It ends with the cause [context.DeadlineExceeded].
func (n *Node) patience(d, extra time.Duration) (context.Context, context.CancelFunc) {
	timed, stop := context.WithTimeout(n.ctx, n.scale(d)+extra)
	enough := n.rest(d)
	if enough == 0 {
		return timed, stop
	}
	ctx, end := context.WithCancelCause(timed)
	// Nearly all is over before it is worth a call to ask.
	asking := time.AfterFunc(extra+time.Second/2, func() {
		if _, err := n.Agent.AwaitRest(ctx, &agentpb.Rest{Ns: int64(enough)}); err == nil {
			end(context.DeadlineExceeded)
		}
	})
	return ctx, func() {
		asking.Stop()
		stop()
	}
}

// await makes one call, with such patience.
func await[Request, Reply any](n *Node, d, extra time.Duration, call method[Request, Reply],
	request Request) (Reply, error) {
	ctx, cancel := n.patience(d, extra)
	defer cancel()
	reply, err := call(ctx, request)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, context.DeadlineExceeded) {
		err = status.FromContextError(cause).Err()
	}
	return reply, err
}

// Call makes one call to the agent, which on hardware may rightly take extra.
func Call[Request, Reply any](n *Node, extra time.Duration, call method[Request, Reply],
	request Request) (Reply, error) {
	return await(n, callTimeout+extra, 0, call, request)
}
