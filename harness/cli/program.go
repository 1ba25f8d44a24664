package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// exitCutShort is what timeout(1) gives.
const exitCutShort = 124

// A guestProgram is a program of this machine, to be run in a guest.
type guestProgram struct {
	// argv is empty for the user's shell.
	argv       []string
	onTerminal bool
	// timeout is 0 for none.
	timeout time.Duration
}

// run ends the guest, tells what its monitors saw, and returns the exit status.
func (g guestProgram) run(ctx context.Context, l lab.Lab, vm *target.VM) error {
	if len(g.argv) == 0 {
		g.argv = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
	}
	node := l.Info().Node
	command, err := node.Command(g.argv...)
	if err != nil {
		return err
	}
	process, cutShort, err := g.await(ctx, node, command)
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	if cutShort != "" {
		fmt.Fprintln(os.Stderr, "rdmacheck:", cutShort)
		if vm.Config.Options.GDB {
			return exitStatus(exitCutShort) // A guest at a breakpoint would never answer.
		}
		tellStacks(ctx, l.Info(), process, command)
	}

	// The guest goes, and with it even a program that cannot be killed.
	inspection := l.Inspect(lab.InKernel)
	var lost error
	exit := process.Exit()
	if exit == nil && cutShort == "" {
		lost = fmt.Errorf("the guest was lost while the program ran\n%s",
			tail.Lines(inspection.KernelLog, report.Brief))
	}
	ruling := tell(inspection.Observation(lost))
	if cutShort != "" {
		return exitStatus(exitCutShort)
	}
	return cmp.Or(statusOf(exit), exitStatus(ruling.ExitStatus()))
}

// statusOf counts as a shell does.
func statusOf(exit *agentpb.Exit) exitStatus {
	const signalled = 128
	if exit.GetSignal() != 0 {
		return exitStatus(signalled + exit.GetSignal())
	}
	return exitStatus(exit.GetCode())
}

// await starts the program, and returns when that has ended, or says why it is waited for no longer.
func (g guestProgram) await(ctx context.Context, node *target.Node,
	command *agentpb.Command) (process *target.Process, cutShort string, err error) {
	var terminal *rawTerminal
	var escaped <-chan struct{}
	if g.onTerminal {
		if terminal, err = takeTerminal(ctx); err != nil {
			return nil, "", err
		}
		defer func() { terminal.restore(process == nil || process.Exit() == nil) }()
		command.Terminal, escaped = terminalSize(), terminal.escaped
	}
	if process, err = node.Start(ctx, command, os.Stdout, os.Stderr); err != nil {
		return nil, "", err
	}
	if g.onTerminal {
		terminal.connect(process)
	} else {
		go process.Feed(os.Stdin)
	}
	var late <-chan time.Time
	if g.timeout > 0 {
		late = time.After(g.timeout)
	}
	select {
	case <-process.Done():
	case <-ctx.Done():
	case <-late:
		cutShort = fmt.Sprintf("the program had not ended after %s", g.timeout)
	case <-escaped:
		cutShort = "ending the guest, as Ctrl-] asks"
	}
	return process, cutShort, nil
}
