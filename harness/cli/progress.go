package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// progress prints a line for each result. On a terminal each line replaces the
// last, and only failures stay.
type progress struct {
	out *os.File
	// onClosed is called when nobody reads any more.
	onClosed func()
	done     int
	// logged is when a status last went into a log.
	logged time.Time
}

func newProgress(ctx context.Context) *progress {
	outliveReaders()
	return &progress{out: os.Stdout, onClosed: func() { interrupt(ctx) }, logged: time.Now()}
}

func (p *progress) show(stack report.Stack, result report.Result, total int) {
	p.done++
	line := report.Printable(fmt.Sprintf("[%*d/%d] %-11s %s: %s", len(fmt.Sprint(total)), p.done, total, result.Verdict,
		stack.Name(), result.Title()))
	width, _, err := term.GetSize(int(p.out.Fd()))
	switch {
	case result.Verdict.Bad():
		line += "\n\n" + result.Explain(report.Brief) + "\n"
	case err == nil && width > 1:
		line = fmt.Sprintf("%.*s", width-1, line)
	default:
		line += "\n"
	}
	_, _ = fmt.Fprint(p, line)
}

// status replaces the last line on a terminal, and gives a log one line a minute.
func (p *progress) status(line string) {
	line = report.Printable(line)
	if width, _, err := term.GetSize(int(p.out.Fd())); err == nil && width > 1 {
		_, _ = fmt.Fprintf(p, "%.*s", width-1, line)
	} else if time.Since(p.logged) >= time.Minute {
		p.logged = time.Now()
		_, _ = fmt.Fprintln(p, line)
	}
}

// Write prints text in place of the last result's line.
func (p *progress) Write(text []byte) (int, error) {
	p.clear()
	n, err := p.out.Write(text)
	if errors.Is(err, syscall.EPIPE) {
		p.onClosed()
	}
	return n, err
}

func (p *progress) clear() {
	if term.IsTerminal(int(p.out.Fd())) {
		_, _ = p.out.WriteString("\r\x1b[K")
	}
}
