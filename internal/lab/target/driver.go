package target

import (
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Unload takes a guest's driver away, for which every context must be closed.
func (n *Node) Unload(onlyLast bool) error {
	outcome, err := Call(n, ModuleTime, n.Agent.Unload, &agentpb.UnloadRequest{OnlyLast: onlyLast})
	if outcome.GetErrno() != 0 {
		n.watch.Note(report.NewFinding(report.LeakFinding, "leak: module reference", "",
			"the driver's module stays in use after its device has gone"))
	}
	return n.noteReload(err)
}

// Load sets the driver up again.
func (n *Node) Load() error {
	_, err := Call(n, ModuleTime, n.Agent.Load, &agentpb.LoadRequest{})
	if status.Code(err) == codes.FailedPrecondition {
		n.watch.NoteUnusable(monitor.NoProbe, status.Convert(err).Message())
	}
	return n.noteReload(err)
}

// TryUnload is Unload for when the driver may refuse.
func (n *Node) TryUnload(onlyLast bool) error {
	_, err := Call(n, ModuleTime, n.Agent.Unload, &agentpb.UnloadRequest{OnlyLast: onlyLast})
	return n.noteReload(unlessRefused(err))
}

// TryLoad is Load for when the driver may give no device, and reports whether it has.
func (n *Node) TryLoad() (bool, error) {
	const forLink = 2 * time.Second
	_, err := Call(n, ModuleTime, n.Agent.Load, &agentpb.LoadRequest{RestNs: int64(forLink)})
	return err == nil, n.noteReload(unlessRefused(err))
}

// unlessRefused keeps an error only if the agent has not answered.
func unlessRefused(err error) error {
	if code := status.Code(err); code == codes.DeadlineExceeded || code == codes.Unavailable {
		return err
	}
	return nil
}

func (n *Node) noteReload(err error) error {
	const agentPid = 1
	if status.Code(err) == codes.DeadlineExceeded {
		if threads, err := n.threads(agentPid); err == nil {
			n.watch.NoteEnding(hangOf(threads, "the driver did not reload"))
		}
	}
	if err != nil {
		return fmt.Errorf("reload the driver: %w", withoutStatus(err))
	}
	return nil
}

// ListCalls has our module list the calls of all but the plugins while body runs, and fail the one that the request
// names. It gives the list, which has only that one if it was failed.
func (n *Node) ListCalls(request *agentpb.CallsRequest, body func()) (string, error) {
	request.Pids = n.pluginPids()
	if _, err := Call(n, ModuleTime, n.Agent.ListCalls, request); err != nil {
		return "", withoutStatus(err)
	}
	body()
	list, err := Call(n, 0, n.Agent.TakeCalls, nil)
	return string(list.GetText()), withoutStatus(err)
}
