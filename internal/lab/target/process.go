package target

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// A Process is a program that runs on a node.
type Process struct {
	Pid int32

	sending sync.Mutex
	stream  agentpb.Agent_RunClient
	done    chan struct{}
	exit    *agentpb.Exit
}

// Start runs a program, which is killed when ctx ends.
func (n *Node) Start(ctx context.Context, command *agentpb.Command, stdout, stderr io.Writer) (*Process, error) {
	stream, err := n.Agent.Run(ctx)
	if err != nil {
		return nil, err
	}
	p := &Process{stream: stream, done: make(chan struct{})}
	p.send(&agentpb.Input{Command: command})
	first, err := stream.Recv()
	if err != nil {
		return nil, withoutStatus(err)
	}
	p.Pid = first.GetStarted().GetPid()
	go func() {
		defer close(p.done)
		for output, err := stream.Recv(); err == nil; output, err = stream.Recv() {
			// Output that nobody takes is dropped, and the program goes on.
			switch {
			case output.GetStdout() != nil:
				_, _ = stdout.Write(output.GetStdout())
			case output.GetStderr() != nil:
				_, _ = stderr.Write(output.GetStderr())
			default:
				p.exit = output.GetExit()
			}
		}
	}()
	return p, nil
}

// Done is closed when the program has ended, or we have lost touch with it.
func (p *Process) Done() <-chan struct{} { return p.done }

// Exit says how the program ended. It is nil while it runs, and if we lost touch.
func (p *Process) Exit() *agentpb.Exit {
	select {
	case <-p.done:
		return p.exit
	default:
		return nil
	}
}

// Kill sends SIGKILL, and does not wait.
func (p *Process) Kill() { p.send(&agentpb.Input{Kill: true}) }

// Resize is for a program on a terminal.
func (p *Process) Resize(size *agentpb.TerminalSize) { p.send(&agentpb.Input{Resize: size}) }

// Feed copies input to the program's stdin, and then closes that.
func (p *Process) Feed(input io.Reader) {
	defer p.send(&agentpb.Input{CloseStdin: true})
	for buffer := make([]byte, 32<<10); ; {
		n, err := input.Read(buffer)
		sent := p.send(&agentpb.Input{Stdin: slices.Clone(buffer[:n])})
		if !sent || err != nil {
			return
		}
	}
}

// send leaves the cause of a failure to the receiving side, as gRPC does.
func (p *Process) send(input *agentpb.Input) bool {
	p.sending.Lock()
	defer p.sending.Unlock()
	return p.stream.Send(input) == nil
}
