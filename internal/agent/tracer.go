package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const tracing = "/sys/kernel/tracing"

func (a *agent) mountTracefs() error {
	return a.changes.mountUnlessPresent("tracefs", tracing, "trace")
}

// traceCalls lists, in order, the calls that the kernel made during work to the functions that
// match the patterns. It has a tracer of its own, and so leaves the machine's as it is.
func (a *agent) traceCalls(ctx context.Context, work func() error, patterns ...string) (calls []string, err error) {
	dir := tracing + "/instances/rdmacheck-" + rand.Text()
	defer func() { err = cmp.Or(err, a.changes.undo(ctx, forTrace)) }()
	err = a.mountTracefs()
	if err == nil && unix.Access(tracing+"/set_ftrace_filter", unix.F_OK) != nil {
		err = errors.New("it has no function tracer")
	} else if err == nil {
		err = errors.Join(
			a.changes.mkdir(forTrace, dir),
			write(dir+"/options/context-info", "0"),
			write(dir+"/options/print-parent", "0"),
			write(dir+"/set_ftrace_filter", strings.Join(patterns, "\n")+"\n"),
		)
	}
	if err == nil {
		err = write(dir+"/current_tracer", "function")
	}
	if err != nil {
		return nil, unsupported("this kernel cannot trace %s: %v", strings.Join(patterns, ", "), err)
	}
	if err := work(); err != nil {
		return nil, err
	}
	trace, err := os.ReadFile(dir + "/trace")
	for line := range strings.Lines(string(trace)) {
		if fields := strings.Fields(line); len(fields) > 0 && !strings.HasPrefix(line, "#") {
			calls = append(calls, fields[0])
		}
	}
	return calls, err
}
