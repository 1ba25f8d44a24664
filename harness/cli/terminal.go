package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// progress prints a line for each result. On a terminal each line replaces the last, and only failures stay.
type progress struct {
	// ctx is interrupted when nobody reads any more.
	ctx  context.Context
	file *os.File
	done int
	// logged is when a status last went into a log.
	logged time.Time
}

func (p *progress) show(stack report.Stack, result report.Result, total int) {
	p.done++
	line := report.Printable(fmt.Sprintf("[%*d/%d] %-11s %s: %s", len(fmt.Sprint(total)), p.done, total, result.Verdict,
		stack.Name(), result.Title()))
	switch width := p.width(); {
	case result.Verdict.Bad():
		line += "\n\n" + result.Explain(report.Brief) + "\n"
	case width > 1:
		line = fmt.Sprintf("%.*s", width-1, line)
	default:
		line += "\n"
	}
	_, _ = fmt.Fprint(p, line)
}

// status replaces the last line on a terminal, and gives a log one line a minute.
func (p *progress) status(line string) {
	line = report.Printable(line)
	if width := p.width(); width > 1 {
		_, _ = fmt.Fprintf(p, "%.*s", width-1, line)
	} else if time.Since(p.logged) >= time.Minute {
		p.logged = time.Now()
		_, _ = fmt.Fprintln(p, line)
	}
}

// Write prints text in place of the last result's line.
func (p *progress) Write(text []byte) (int, error) {
	if term.IsTerminal(int(p.file.Fd())) {
		_, _ = p.file.WriteString("\r\x1b[K")
	}
	n, err := p.file.Write(text)
	if errors.Is(err, syscall.EPIPE) {
		interrupt(p.ctx)
	}
	return n, err
}

// width is 0 unless the output is a terminal.
func (p *progress) width() int {
	columns, _, _ := term.GetSize(int(p.file.Fd()))
	return max(columns, 0)
}

type interruptKey struct{}

// interruptible gives the context of a whole command, which ends on a signal or by [interrupt].
func interruptible() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// A handler would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	parent, cancel := context.WithCancel(context.Background())
	return signal.NotifyContext(context.WithValue(parent, interruptKey{}, cancel), signals...)
}

// interrupt does to a command what Ctrl-C does.
func interrupt(ctx context.Context) { ctx.Value(interruptKey{}).(context.CancelFunc)() }

// outliveReaders makes a write to a closed stdout or stderr fail, where it would end the process with its files
// unwritten. The signal itself says nothing, since a dead plugin's socket raises it too. Our children would inherit it
// if it were ignored.
func outliveReaders() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }
