package target

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
)

// Access says how to get our programs running on a real machine.
type Access struct {
	Address Address
	// SSHConfig replaces the user's own file, unless it is empty.
	SSHConfig string
	// Agent and Plugin are paths of binaries on this machine.
	Agent, Plugin string
}

const (
	// machineSlowdown allows for other users' load. Only what fails waits for long.
	machineSlowdown = 5
	reachTimeout    = 5 * time.Minute
	// cleanUpTimeout is how long the agent may take to leave.
	cleanUpTimeout = 25 * time.Second
)

// reach starts the agent on a real machine, and puts the plugin there. The node ends with ctx.
func reach(ctx context.Context, access Access) (*Node, error) {
	n := newNode(ctx, access.Address.String(), access.Plugin, machineSlowdown)
	remote, command := access.Address.Kind() == SSH, exec.Command(access.Agent, agentpb.ServeArgument)
	if remote {
		command = sshCommand(access)
	}
	channel, err := n.spawn(ctx, command)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fix.ByInstalling(errors.New("ssh is not on PATH"), "openssh-client")
	} else if err != nil {
		return nil, err
	}
	late := time.AfterFunc(reachTimeout, n.kill)
	var plugin string
	if remote {
		plugin, err = n.sendAgent(channel, access)
	}
	if err == nil {
		err = n.connect(channel, tunnel.Fallible)
	}
	if err == nil && remote {
		err = n.upload(plugin)
	}
	if !late.Stop() {
		err = fmt.Errorf("it was not ready after %s", reachTimeout)
	}
	if err != nil {
		n.Close()
		return nil, fix.By(accessFix(access, err), fmt.Errorf("reach %s: %w", n.Name, err))
	}
	go func() {
		<-n.tunnel.CloseChan()
		n.kill()
	}()
	return n, nil
}

// spawn returns the other end of the command's input and output. Closing that has the agent leave.
func (n *Node) spawn(ctx context.Context, command *exec.Cmd) (net.Conn, error) {
	channel, theirs, err := agentChannel()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	stderr := &tail.Buffer{}
	command.Stdin, command.Stdout, command.Stderr, command.WaitDelay = theirs, theirs, stderr, time.Second
	// Its own group keeps Ctrl-C from it until we have written the report.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return nil, errors.Join(err, channel.Close())
	}
	ctx, n.kill = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		_ = channel.Close()
		time.AfterFunc(cleanUpTimeout, func() { _ = command.Process.Kill() }) // It has mostly ended by then.
	})
	var exited context.CancelCauseFunc
	n.alive, exited = context.WithCancelCause(context.Background())
	go func() {
		_ = command.Wait() // ProcessState says how it ended.
		lastWords := strings.TrimSpace(tail.Lines(stderr.Take(), 25))
		if _, left, found := strings.Cut(lastWords, agentpb.UncleanMark); found {
			// This comes after the report has been written.
			fmt.Fprintf(os.Stderr, "On %s, %s%q\n", n.Name, agentpb.UncleanMark, left)
		}
		exited(linkError{n.Name, fmt.Sprintf("%s ended (%s)", command.Args[0], command.ProcessState), lastWords})
		n.kill()
	}()
	return channel, nil
}

// A linkError says how the process that led to an agent ended.
type linkError struct{ machine, exit, lastWords string }

func (e linkError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("the link to %s dropped: %s\n%s", e.machine, e.exit, e.lastWords))
}
