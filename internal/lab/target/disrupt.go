package target

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// ExpectLoss comes before a guest's device is taken away.
func (n *Node) ExpectLoss() error {
	_, err := Call(n, 0, n.Agent.ExpectLoss, nil)
	return withoutStatus(err)
}

// Disrupt does the guest's part in a disruption.
func (n *Node) Disrupt(d *wire.Disruption) error {
	_, err := awaitDriver(n, "the driver does not notice "+d.GetKind().Name(), n.Agent.Disrupt, d)
	return err
}

// AwaitRemoval waits for the end of one that Disrupt has begun.
func (n *Node) AwaitRemoval(kind wire.Disruption_Kind) error {
	_, err := awaitDriver(n, "the driver does not let go of its device in "+kind.Name(), n.Agent.AwaitRemoval, nil)
	return err
}

// Recover undoes the guest's part.
func (n *Node) Recover(request *agentpb.RecoverRequest) (*agentpb.Recovery, error) {
	symptom := "the port is not as before after "
	if request.GetKind().LosesDevice() {
		symptom = "the device does not come back after "
	}
	return awaitDriver(n, symptom+request.GetKind().Name(), n.Agent.Recover, request)
}

// awaitDriver makes a call that waits for the driver. If that is in vain, the finding is a hang or else the symptom.
func awaitDriver[Request, Reply any](n *Node, symptom string, call method[Request, Reply],
	request Request) (Reply, error) {
	reply, err := await(n, ModuleTime, n.commandTime(), call, request)
	code := status.Code(err)
	if code != codes.DeadlineExceeded && code != codes.FailedPrecondition {
		return reply, withoutStatus(err)
	}
	blocked, silence := within(n.ctx, 2*n.scale(probeTimeout), n.Agent.Blocked, nil)
	inDriver := func(t *agentpb.Thread) bool { return kernellog.Suspect(t.GetKernelStack()) != "" }
	switch {
	case silence != nil:
	case code == codes.DeadlineExceeded && slices.ContainsFunc(blocked.GetThreads(), inDriver):
		n.watch.NoteEnding(hangOf(blocked.GetThreads(), symptom))
	default:
		n.watch.NoteUnusable(symptom, status.Convert(err).Message())
	}
	return reply, fmt.Errorf("%s: %w", symptom, withoutStatus(err))
}

// commandTime is what a call may take besides, while the device may leave a command unanswered.
func (n *Node) commandTime() time.Duration {
	if n.CommandsTimeOut {
		return ops.CommandTimeout
	}
	return 0
}

// Exchange is the scripted peer's turn.
func (n *Node) Exchange(request *agentpb.ExchangeRequest) (*agentpb.Frames, error) {
	frames, err := await(n, callTimeout, time.Duration(request.GetTimeoutNs()), n.Agent.Exchange, request)
	return frames, withoutStatus(err)
}
