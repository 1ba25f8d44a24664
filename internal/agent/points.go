package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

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

func (a *agent) TraceFailures(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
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
	p := &probe{}
	var errs [2]error
	// Failures go to the main buffer, which an oops prints.
	err = errors.Join(os.Mkdir(dryRunDir, 0o755), writeControl(dryRunDir+"/tracing_on", "0"),
		writeControl("/proc/sys/kernel/ftrace_dump_on_oops", "1"))
	p.failures, errs[0] = openBuffer(tracing, "failed != 0")
	p.dryRun, errs[1] = openBuffer(dryRunDir, fmt.Sprintf("comm == %q", path.Base(agentpb.PluginPath)))
	if err := errors.Join(err, errs[0], errs[1]); err != nil {
		return nil, err
	}
	a.probe = p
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

func drainTrace(pipe int) (string, error) {
	var text strings.Builder
	for buffer := make([]byte, 8192); ; {
		switch n, err := unix.Read(pipe, buffer); {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EAGAIN), n == 0:
			return text.String(), nil
		case err != nil:
			return "", err
		default:
			text.Write(buffer[:n])
		}
	}
}

func (a *agent) injectedPoint() (*wire.Point, error) {
	if a.probe == nil {
		return nil, nil
	}
	trace, err := drainTrace(a.probe.failures)
	return ftrace.Injected(trace), err
}

func (a *agent) StartDryRun(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	if _, err := a.TraceFailures(ctx, nil); err != nil {
		return nil, err
	}
	return nil, writeControl(dryRunDir+"/tracing_on", "1")
}

func (a *agent) EndDryRun(context.Context, *emptypb.Empty) (*agentpb.Points, error) {
	if err := writeControl(dryRunDir+"/tracing_on", "0"); err != nil {
		return nil, err
	}
	trace, err := drainTrace(a.probe.dryRun)
	return &agentpb.Points{Points: ftrace.Counted(trace, a.exempt)}, err
}
