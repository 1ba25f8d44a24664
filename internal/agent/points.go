package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/ftrace"
)

// A probe sits on the return of the function that decides each injection. The kernel
// could print the stack itself, but does not for __GFP_NOWARN, as with all of vmalloc's pages.
type probe struct {
	// failures and dryRun read two trace buffers.
	failures, dryRun int
}

const (
	probeEvent = "rdmacheck/point"
	dryRunDir  = tracing + "/instances/dry-run"
)

func (a *agent) TraceFailures(context.Context, *empty) (*empty, error) {
	if a.probe != nil {
		return nil, nil
	}
	err := a.mountTracefs()
	if err == nil {
		err = defineProbe()
	}
	if err != nil {
		return nil, fmt.Errorf("telling points apart takes a kernel with CONFIG_KPROBE_EVENTS: %w", err)
	}
	// Failures go to the main buffer, which an oops prints.
	err = errors.Join(os.Mkdir(dryRunDir, 0o755), writeControl(dryRunDir+"/tracing_on", "0"),
		writeControl("/proc/sys/kernel/ftrace_dump_on_oops", "1"))
	failures, failuresErr := openBuffer(tracing, "failed != 0")
	dryRun, dryRunErr := openBuffer(dryRunDir, fmt.Sprintf("comm == %q", path.Base(agentpb.PluginPath)))
	if err := errors.Join(err, failuresErr, dryRunErr); err != nil {
		return nil, err
	}
	a.probe = &probe{failures, dryRun}
	return nil, nil
}

func defineProbe() (err error) {
	const failed = " failed=$retval:u8"
	// Before Linux 6.9 a return probe has no arguments, and in old kernels the function has another name.
	for _, probe := range []string{"should_fail_ex" + failed + " bytes=$arg2:u32", "should_fail_ex" + failed,
		"should_fail" + failed} {
		if err = writeControl(tracing+"/kprobe_events", "r:"+probeEvent+" "+probe+"\n"); err == nil {
			break
		}
	}
	return err
}

func openBuffer(dir, filter string) (pipe int, err error) {
	pipe, err = unix.Open(dir+"/trace_pipe", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return pipe, errors.Join(err,
		writeControl(dir+"/options/stacktrace", "1"),
		writeControl(dir+"/options/sym-offset", "1"),
		writeControl(dir+"/events/"+probeEvent+"/filter", filter),
		writeControl(dir+"/events/"+probeEvent+"/enable", "1"),
	)
}

func (a *agent) injectedPoint() (*wire.Point, error) {
	if a.probe == nil {
		return nil, nil
	}
	trace, err := drainFile(a.probe.failures, strings.Clone)
	return ftrace.Injected(trace), err
}

func (a *agent) StartDryRun(ctx context.Context, _ *empty) (*empty, error) {
	if _, err := a.TraceFailures(ctx, nil); err != nil {
		return nil, err
	}
	return nil, writeControl(dryRunDir+"/tracing_on", "1")
}

func (a *agent) EndDryRun(context.Context, *empty) (*agentpb.Points, error) {
	if err := writeControl(dryRunDir+"/tracing_on", "0"); err != nil {
		return nil, err
	}
	trace, err := drainFile(a.probe.dryRun, strings.Clone)
	return &agentpb.Points{Points: ftrace.Counted(trace, a.exempt)}, err
}
