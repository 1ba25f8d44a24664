package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

const (
	// One press is a key of editors.
	escapeKey, escapePresses = ']' & 0x1f, 3
	escapeHelp               = "Ctrl-] three times ends the guest."
	// plainScreen undoes what a shell or an editor turns on: colours, the other screen, a hidden cursor, marked
	// pastes and reports of the mouse.
	plainScreen = "\x1b[m\x1b[?1047l\x1b[?25h\x1b[?2004l\x1b[?1000l\x1b[?1002l\r\n"
)

func hasTerminal() bool {
	return term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

func terminalSize() *agentpb.TerminalSize {
	columns, rows, _ := term.GetSize(int(os.Stdout.Fd())) // Programs take 0 for unknown.
	return &agentpb.TerminalSize{Rows: uint32(rows), Columns: uint32(columns)}
}

// A rawTerminal is the user's, while every key goes to a guest.
type rawTerminal struct {
	before        *term.State
	resized, quit chan os.Signal
	// escaped is closed when the user has asked to end the guest.
	escaped chan struct{}
	presses int
}

func takeTerminal(ctx context.Context) (t *rawTerminal, err error) {
	fmt.Fprintln(os.Stderr, "This terminal is now the guest's.", escapeHelp)
	t = &rawTerminal{resized: make(chan os.Signal, 1), quit: make(chan os.Signal, 1), escaped: make(chan struct{})}
	if t.before, err = term.MakeRaw(int(os.Stdin.Fd())); err != nil {
		return nil, fmt.Errorf("take the terminal: %w", err)
	}
	signal.Notify(t.resized, syscall.SIGWINCH)
	// Go's own answer to these would leave the terminal raw.
	signal.Notify(t.quit, syscall.SIGQUIT, syscall.SIGABRT)
	go func() {
		for range t.quit {
			interrupt(ctx)
		}
	}()
	return t, nil
}

func (t *rawTerminal) connect(process *target.Process) {
	go process.Feed(t)
	go func() {
		for range t.resized {
			process.Resize(terminalSize())
		}
	}()
}

// Read gives the keys, and watches them for the escape.
func (t *rawTerminal) Read(keys []byte) (int, error) {
	n, err := os.Stdin.Read(keys)
	for _, key := range keys[:n] {
		if t.presses++; key != escapeKey {
			t.presses = 0
		} else if t.presses == escapePresses {
			close(t.escaped)
			select {} // An end of input would hang the terminal up, and end the jobs whose stacks are wanted.
		}
	}
	return n, err
}

// restore also tidies the screen after a program that had no chance to.
func (t *rawTerminal) restore(abrupt bool) {
	if abrupt {
		fmt.Print(plainScreen)
	}
	_ = term.Restore(int(os.Stdin.Fd()), t.before) // It fails only for a terminal that has gone.
	for _, signals := range []chan os.Signal{t.resized, t.quit} {
		signal.Stop(signals)
		close(signals)
	}
}
