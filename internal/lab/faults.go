package lab

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
)

func (l *single) Faults() Faults {
	faults := Faults{Kill: l.kill, OOMKill: l.oomKill, Disruptions: disrupter{l}}
	if l.machine.Node != nil {
		faults.Pressure, faults.Kernel = l.machine.Node.SetPressure, kernelFaults{l}
		faults.Guest = guestFaults{l}
	}
	return faults
}

func (l *single) kill(process string) (wait func()) {
	if plugin := l.plugins[process]; plugin != nil {
		plugin.Kill()
	}
	return func() {
		if plugin := l.plugins[process]; plugin != nil {
			plugin.Wait()
			delete(l.plugins, process)
		}
	}
}

func (l *single) oomKill(process string) error {
	plugin, err := l.plugin(process)
	if err != nil {
		return err
	}
	// Whatever happens, the process goes.
	defer func() { l.kill(process)() }()
	return plugin.OOMKill()
}

type kernelFaults struct{ *single }

func (k kernelFaults) Injected() *wire.Point { return k.watch.Injected }

// Reload leaves the modules below the RDMA driver, which would double its time.
func (k kernelFaults) Reload() error { return k.reload(RDMAModule) }

func (k kernelFaults) DryRun(body func()) ([]*wire.Point, error) {
	k.tracing = true
	n := k.machine.Node
	if _, err := target.Call(n, target.ModuleTime, n.Agent.StartDryRun, nil); err != nil {
		return nil, errors.New(status.Convert(err).Message())
	}
	body()
	passed, err := target.Call(n, target.ModuleTime, n.Agent.EndDryRun, nil)
	return passed.GetPoints(), err
}

func (k kernelFaults) FailSlab(afterBytes uint32, body func()) error {
	k.tracing = true
	n := k.machine.Node
	return during(n, n.Agent.FailSlab, &agentpb.FailSlabRequest{On: true, AfterBytes: afterBytes}, body)
}

func (k kernelFaults) Filter(kind wire.Point_Kind, frame string, body func()) error {
	n, request := k.machine.Node, &agentpb.FilterRequest{Kind: kind}
	request.Module, request.Function, request.Offset = failpoints.SplitFrame(frame)
	return during(n, n.Agent.FilterFailures, request, body)
}

// during has a setting of the agent's hold while body runs. An empty request takes it back.
func during[Request any](n *target.Node,
	set func(context.Context, *Request, ...grpc.CallOption) (*emptypb.Empty, error), on *Request, body func()) error {
	if _, err := target.Call(n, target.ModuleTime, set, on); err != nil {
		return err
	}
	body()
	_, err := target.Call(n, target.ModuleTime, set, new(Request))
	return err
}

func isRefused(op *wire.Op) bool { return op.GetShortage().GetCommand() != nil }

// refusedApart has each op that is short of a command run by itself.
func refusedApart(batch []*wire.Op) []*wire.Op {
	if next := slices.IndexFunc(batch, isRefused); next >= 0 {
		return batch[:max(next, 1)]
	}
	return batch
}

// arm empties the log of the device, if there is one, first: a worker of the kernel may meet the refusal at once.
func (l *single) arm(refusal *wire.Refusal) error {
	if l.machine.SoftDevice == nil {
		return nil
	}
	ctx, cancel := l.machine.Deadline(0)
	defer cancel()
	if _, err := l.machine.SoftDevice.Commands(ctx, &wire.CommandsRequest{}); err != nil {
		return err
	}
	_, err := l.machine.SoftDevice.Refuse(ctx, &wire.RefuseRequest{Refusal: refusal})
	return err
}

// disarm returns the device's commands since it was armed.
func (l *single) disarm() ([]*wire.Command, error) {
	if l.machine.SoftDevice == nil {
		return nil, nil
	}
	ctx, cancel := l.machine.Deadline(0)
	defer cancel()
	if _, err := l.machine.SoftDevice.Refuse(ctx, &wire.RefuseRequest{}); err != nil {
		return nil, err
	}
	log, err := l.machine.SoftDevice.Commands(ctx, &wire.CommandsRequest{})
	return log.GetCommands(), err
}

// refuseDuring runs one with the device armed.
func (l *single) refuseDuring(op *wire.Op, run target.Runner) ([]*wire.Result, error) {
	if l.machine.SoftDevice == nil {
		return nil, status.Error(codes.Unimplemented, "only a device on the software NIC can refuse a command")
	}
	if err := l.arm(op.GetShortage().GetCommand()); err != nil {
		return nil, err
	}
	results, err := run([]*wire.Op{{Handle: op.GetHandle(), Verb: op.GetVerb()}})
	commands, disarmed := l.disarm()
	if err != nil || disarmed != nil {
		return nil, cmp.Or(err, disarmed)
	}
	for _, command := range commands {
		if op.GetShortage().GetTrace() && !results[0].GetStruck() {
			results[0].Points = append(results[0].Points,
				&wire.Point{Kind: wire.Point_COMMAND, Stack: []string{command.GetName()}})
		}
		results[0].Struck = results[0].GetStruck() || command.GetRefused()
	}
	return results, nil
}
