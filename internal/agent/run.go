package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

func (a *agent) Run(stream agentpb.Agent_RunServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	var cgroup string
	if a.cgroups != "" {
		if cgroup, err = os.MkdirTemp(a.cgroups, ""); err != nil {
			return err
		}
		defer os.Remove(cgroup)
	}
	if first.GetCommand().GetLimits() != nil {
		if err := a.watchTouches(); err != nil {
			return err
		}
	}
	bounds, err := bound(stream.Context(), cgroup, first.GetCommand().GetLimits())
	if err != nil {
		return err
	}
	p, err := a.start(first.GetCommand(), cgroup)
	if err != nil {
		return err
	}
	p.bounds = bounds
	go a.obey(stream, p)

	// If this fails the stream has ended, and obey kills the process.
	_ = stream.Send(&agentpb.Output{Started: &agentpb.Process{Pid: int32(p.pid)}})
	status := p.relay(stream, func() {
		held.release(p.pid)
		bounds.end(agentpb.Exit_NONE) // What the program left running would keep its output open.
	})
	exit := &agentpb.Exit{Code: int32(status.ExitStatus())}
	if status.Signaled() {
		events := readAttribute(cgroup + "/memory.events") // There are none before DenyMemory.
		exit = &agentpb.Exit{Signal: int32(status.Signal()), OomKilled: counterIn(events, "oom_kill ") > 0}
	}
	if bounds.account(exit); bounds.limits != nil {
		exit.TouchedRdma = a.takeTouches()
	}
	return stream.Send(&agentpb.Output{Exit: exit})
}

// lastWords is how long an output may stay open and silent after the program's end. A child that is stuck in the
// kernel holds it for ever.
const lastWords = 3 * time.Second

// relay sends all of the output, and calls ended as soon as the process has.
func (p *process) relay(stream agentpb.Agent_RunServer, ended func()) (status syscall.WaitStatus) {
	outputs, exit := make(chan *agentpb.Output), p.exit
	var pumps sync.WaitGroup
	pass := func(from *os.File, wrap func([]byte) *agentpb.Output) {
		pumps.Go(func() { pump(stream.Context(), from, wrap, outputs) })
	}
	pass(p.stdout, func(data []byte) *agentpb.Output { return &agentpb.Output{Stdout: data} })
	if p.stderr != nil {
		pass(p.stderr, func(data []byte) *agentpb.Output { return &agentpb.Output{Stderr: data} })
	}
	closed := make(chan struct{})
	go func() {
		pumps.Wait()
		close(closed)
	}()
	for open := closed; open != nil || exit != nil; {
		var silence <-chan time.Time
		if exit == nil {
			silence = time.After(lastWords)
		}
		select {
		case output := <-outputs:
			if p.bounds.admits(len(output.GetStdout()) + len(output.GetStderr())) {
				_ = stream.Send(output) // The pumps end with the stream.
			}
		case <-p.bounds.givenUp:
			return status
		case status = <-exit:
			exit = nil
			ended()
		case <-open:
			open = nil
		case <-silence:
			open = nil
		}
	}
	return status
}

type process struct {
	pid    int
	exit   <-chan syscall.WaitStatus
	bounds *bounds
	// On a terminal, the first two are its master and there is no stderr.
	stdin, stdout, stderr *os.File
}

func (a *agent) start(command *agentpb.Command, cgroup string) (p *process, err error) {
	argv := command.GetArgv()
	attr := &syscall.ProcAttr{Env: command.GetEnv(), Dir: command.GetHostDir(), Sys: &syscall.SysProcAttr{Setsid: true}}
	if cgroup != "" {
		group, err := os.Open(cgroup)
		if err != nil {
			return nil, err
		}
		defer group.Close()
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(group.Fd())
	}
	switch {
	case a.machine != nil:
		// The first value of a variable counts. The rest are the user's, such as LD_LIBRARY_PATH.
		attr.Env = slices.Concat(attr.Env, []string{wire.CgroupEnv + "=" + cgroup, "TMPDIR=" + a.machine.dir},
			os.Environ())
		attr.Sys.Pdeathsig = syscall.SIGKILL
		if argv[0], err = a.machine.alias(argv[0]); err != nil {
			return nil, err
		}
	case attr.Dir == "":
		attr.Env = append(attr.Env, wire.CgroupEnv+"="+cgroup, "LD_LIBRARY_PATH="+agentpb.LibraryDir)
	default:
		if err := a.mountHost(); err != nil {
			return nil, err
		}
		attr.Sys.Chroot, attr.Env = hostRoot, append(attr.Env, wire.CgroupEnv+"="+cgroup)
		// env searches PATH inside the new root, and exits as a shell would.
		argv = append([]string{"/usr/bin/env", "--"}, argv...)
	}
	if size := command.GetTerminal(); size != nil {
		return a.startOnTerminal(argv, attr, size)
	}

	p = &process{}
	var stdin, stdout, stderr *os.File
	var errs [3]error
	stdin, p.stdin, errs[0] = os.Pipe()
	p.stdout, stdout, errs[1] = os.Pipe()
	p.stderr, stderr, errs[2] = os.Pipe()
	defer closeAll(stdin, stdout, stderr)
	if err = errors.Join(errs[:]...); err == nil {
		attr.Files = []uintptr{stdin.Fd(), stdout.Fd(), stderr.Fd()}
		p.pid, p.exit, err = a.children.start(argv, attr)
	}
	if err != nil {
		closeAll(p.stdin, p.stdout, p.stderr)
	}
	return p, err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// obey passes on the harness's input, and kills the process when told to or abandoned.
func (a *agent) obey(stream agentpb.Agent_RunServer, p *process) {
	defer a.children.kill(p.pid)
	defer p.bounds.end(agentpb.Exit_NONE)
	defer p.stdin.Close()
	for {
		input, err := stream.Recv()
		switch {
		case err != nil, input.GetKill():
			return
		case input.GetResize() != nil:
			_ = resize(p.stdin, input.GetResize()) // The terminal may have gone.
		case input.GetCloseStdin():
			_ = p.stdin.Close()
		default:
			_, _ = p.stdin.Write(input.GetStdin()) // A program need not read its input.
		}
	}
}

func pump(ctx context.Context, from io.ReadCloser, wrap func([]byte) *agentpb.Output, to chan<- *agentpb.Output) {
	defer from.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		select {
		case to <- wrap(slices.Clone(buffer[:n])):
		case <-ctx.Done():
			return
		}
	}
}
