package lab

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

// KillByOOM takes the kernel's word for who ended the process.
func (l *Real) KillByOOM(process string) error {
	plugin, err := l.plugin(process)
	if err != nil {
		return err
	}
	// Whatever happens, the process goes. One that is stuck in the kernel is a finding.
	defer func() { l.Kill(process)() }()
	if plugin.Exit() != nil {
		return l.endedOtherwise(plugin)
	}
	denied := l.denyMemory(plugin)
	if status.Code(denied) == codes.Unimplemented {
		return denied
	}
	l.awaitEnd(plugin)
	switch exit := plugin.Exit(); {
	case exit.GetOomKilled():
		// The denial may have failed only because the process had gone before it returned.
		return nil
	case exit != nil:
		return l.endedOtherwise(plugin)
	case denied != nil:
		return fmt.Errorf("deny the plugin memory: %s", status.Convert(denied).Message())
	}
	return errors.New("the plugin did not end when it was denied memory")
}

func (l *Real) denyMemory(plugin *target.Plugin) error {
	ctx, cancel := l.Deadline(0)
	defer cancel()
	if _, err := l.node.Agent.DenyMemory(ctx, &agentpb.Process{Pid: plugin.Pid}); err != nil {
		return err
	}
	// A process that is older than the guest's accounting may be charged for nothing yet.
	// It cannot register memory without new pages, so this call is meant to fail.
	const context, pd, mr = math.MaxUint32, math.MaxUint32 - 1, math.MaxUint32 - 2
	_, _ = plugin.Execute(ctx, &wire.Batch{Ops: wire.StopOnFailure(
		wire.On(context, &wire.Open{Device: l.device.GetName()}), wire.On(pd, &wire.AllocPd{Context: context}),
		wire.On(mr, &wire.RegMr{Pd: pd, Length: 1 << 20}))})
	return nil
}

func (l *Real) endedOtherwise(plugin *target.Plugin) error {
	return fmt.Errorf("before its OOM kill, %w", l.diagnoseDeath(plugin, nil))
}
