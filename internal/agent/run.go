package agent

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"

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
	p, err := a.start(first.GetCommand(), cgroup)
	if err != nil {
		return err
	}
	go a.obey(stream, p)

	var sending sync.Mutex
	send := func(output *agentpb.Output) error {
		sending.Lock()
		defer sending.Unlock()
		return stream.Send(output)
	}
	// If this fails the stream has ended, and obey kills the process.
	_ = send(&agentpb.Output{Started: &agentpb.Process{Pid: int32(p.pid)}})
	var pumps sync.WaitGroup
	pumps.Go(func() { pump(p.stdout, func(data []byte) error { return send(&agentpb.Output{Stdout: data}) }) })
	pumps.Go(func() { pump(p.stderr, func(data []byte) error { return send(&agentpb.Output{Stderr: data}) }) })

	status := <-p.exit
	held.release(p.pid)
	// What the program left running would keep its output open.
	if cgroup != "" {
		_ = writeControl(cgroup+"/cgroup.kill", "1")
	}
	pumps.Wait()
	exit := &agentpb.Exit{Code: int32(status.ExitStatus())}
	if status.Signaled() {
		events := readAttribute(cgroup + "/memory.events") // There are none before DenyMemory.
		exit = &agentpb.Exit{Signal: int32(status.Signal()), OomKilled: counterIn(events, "oom_kill ") > 0}
	}
	return send(&agentpb.Output{Exit: exit})
}

type process struct {
	pid                   int
	exit                  <-chan syscall.WaitStatus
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
		if attr.Sys.Chroot, err = mountHostRoot(); err != nil {
			return nil, err
		}
		// env searches PATH inside the new root, and exits as a shell would.
		argv = append([]string{"/usr/bin/env", "--"}, argv...)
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
	defer p.stdin.Close()
	for {
		input, err := stream.Recv()
		switch {
		case err != nil, input.GetKill():
			return
		case input.GetCloseStdin():
			_ = p.stdin.Close()
		default:
			_, _ = p.stdin.Write(input.GetStdin()) // A program need not read its input.
		}
	}
}

func pump(from io.ReadCloser, send func([]byte) error) {
	defer from.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || send(slices.Clone(buffer[:n])) != nil {
			return
		}
	}
}
