package target

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
)

// programEnvironment is ours, and what the guest's library needs.
func (vm *VM) programEnvironment() []string {
	variables := append(os.Environ(), vm.variantEnvironment()...)
	if vm.Config.RDMACore != "" {
		variables = slices.Concat(variables, vm.RDMACore.Environment(), vm.environment(false))
	}
	variables = (&exec.Cmd{Env: variables}).Environ() // It keeps the last value of each.
	// The program is root's, whose tools are not on every user's PATH.
	if i := slices.IndexFunc(variables, func(v string) bool { return strings.HasPrefix(v, "PATH=") }); i >= 0 {
		variables[i] += ":/usr/sbin:/sbin"
	}
	return variables
}

// Command runs a program of this machine in a guest that sees its files, in the current folder.
func (n *Node) Command(argv ...string) (*agentpb.Command, error) {
	address := ""
	if n.Machine.GetInterface() != "" {
		address = agentpb.GuestAddress
	}
	// The first value of a variable counts.
	variables := append([]string{"RDMACHECK_DEVICE=" + n.Machine.GetDevice(), "RDMACHECK_ADDRESS=" + address,
		"RDMACHECK_INTERFACE=" + n.Machine.GetInterface()}, n.environment...)
	dir, err := os.Getwd()
	return &agentpb.Command{Argv: argv, Env: variables, HostDir: dir}, err
}

// StartWithin is [Node.Start] for a program with limits, to which it adds how long its end may take.
func (n *Node) StartWithin(limits *agentpb.Limits, command *agentpb.Command,
	stdout, stderr io.Writer) (*Process, error) {
	limits.EndNs, limits.EndRestNs = int64(n.scale(callTimeout)), int64(n.rest(callTimeout))
	if n.isDebugged() {
		limits.TimeNs, limits.RestNs = 0, 0
	}
	command.Limits = limits
	// The agent keeps the limits. This is for one that has fallen silent.
	ctx, cancel := context.WithCancel(n.ctx)
	if limits.GetTimeNs() > 0 {
		time.AfterFunc(time.Duration(limits.GetTimeNs())+2*n.scale(callTimeout), cancel)
	}
	process, err := n.Start(ctx, command, stdout, stderr)
	if err != nil {
		cancel()
		return nil, err
	}
	go func() {
		defer cancel()
		<-process.Done()
	}()
	return process, nil
}

// Wait returns how such a program has ended. If the driver keeps it from ending, that is a finding too.
func (n *Node) Wait(process *Process) (*agentpb.Exit, error) {
	<-process.Done()
	switch exit := process.Exit(); {
	case exit == nil:
		n.watch.Silent = n.watch.Silent || n.alive.Err() == nil
		n.disconnect()
		return nil, errors.New("the guest was lost while the program ran")
	case len(exit.GetStuck()) > 0:
		const symptom = "a killed program did not end"
		n.watch.NoteEnding(hangOf(exit.GetStuck(), symptom))
		return nil, errors.New(symptom)
	default:
		return exit, nil
	}
}

// Serve has a program run for as long as the guest does, unless one of that name does. It returns when the program has
// printed something to its standard output, for which that has so long.
func (n *Node) Serve(name string, patience time.Duration, command *agentpb.Command) error {
	if running := n.servers[name]; running != nil && running.Exit() == nil {
		return nil
	}
	var complaints tail.Buffer
	ready := make(chan struct{})
	server, err := n.Start(n.ctx, command, onWrite(sync.OnceFunc(func() { close(ready) })), &complaints)
	if err != nil {
		return err
	}
	select {
	case <-ready:
		n.servers[name] = server
		return nil
	case <-server.Done():
		err = errors.New("it has ended")
	case <-time.After(patience):
		server.Kill()
		err = fmt.Errorf("it has printed nothing in %s", patience)
	}
	return fmt.Errorf("start the server of %s: %w\n%s", name, err, tail.Lines(complaints.Take(), 20))
}

type onWrite func()

func (f onWrite) Write(data []byte) (int, error) {
	f()
	return len(data), nil
}
