package agent

import (
	"fmt"
	"os"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

func (a *agent) startOnTerminal(argv []string, attr *syscall.ProcAttr, size *agentpb.TerminalSize) (*process, error) {
	if a.machine != nil {
		return nil, unsupported("only a guest gives a terminal")
	}
	// The user's prompt would otherwise name no machine.
	if err := unix.Sethostname([]byte("guest")); err != nil {
		return nil, err
	}
	master, terminal, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("open a terminal, which needs CONFIG_UNIX98_PTYS: %w", err)
	}
	defer terminal.Close()
	p := &process{stdin: master, stdout: master}
	attr.Files, attr.Sys.Setctty = []uintptr{terminal.Fd(), terminal.Fd(), terminal.Fd()}, true
	if err = resize(master, size); err == nil {
		p.pid, p.exit, err = a.children.start(argv, attr)
	}
	if err != nil {
		closeAll(master)
	}
	return p, err
}

func resize(master *os.File, size *agentpb.TerminalSize) error {
	return pty.Setsize(master, &pty.Winsize{Rows: uint16(size.GetRows()), Cols: uint16(size.GetColumns())})
}
