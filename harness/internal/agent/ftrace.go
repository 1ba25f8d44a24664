package agent

import (
	"errors"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const tracing = "/sys/kernel/tracing"

var mountTracefs = sync.OnceValue(func() error { return mountUnlessPresent("tracefs", tracing, "trace") })

// traceCalls lists, in order, the calls that the kernel made during work to the
// functions that match the patterns.
func traceCalls(work func() error, patterns ...string) (calls []string, err error) {
	if err = mountTracefs(); err == nil && unix.Access(tracing+"/set_ftrace_filter", unix.F_OK) != nil {
		err = errors.New("it has no function tracer")
	} else if err == nil {
		err = errors.Join(
			write(tracing+"/options/context-info", "0"),
			write(tracing+"/options/print-parent", "0"),
			write(tracing+"/set_ftrace_filter", strings.Join(patterns, "\n")+"\n"),
		)
	}
	if err == nil {
		err = write(tracing+"/current_tracer", "function")
	}
	if err != nil {
		return nil, status.Errorf(codes.Unimplemented, "this kernel cannot trace %s: %v", strings.Join(patterns, ", "), err)
	}
	defer func() {
		err = errors.Join(err, write(tracing+"/current_tracer", "nop"), write(tracing+"/set_ftrace_filter", "\n"))
	}()
	if err := work(); err != nil {
		return nil, err
	}
	trace, err := os.ReadFile(tracing + "/trace")
	for line := range strings.Lines(string(trace)) {
		if fields := strings.Fields(line); len(fields) > 0 && !strings.HasPrefix(line, "#") {
			calls = append(calls, fields[0])
		}
	}
	return calls, err
}
