package lab

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/monitor/points"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// FailsInKernel is true of a kernel with fault injection.
func (l *Real) FailsInKernel() bool { return l.node.Machine.GetFailNth() }

// Injected is what the agent, or else the console of a dead guest, has told.
func (l *Real) Injected() *wire.Point { return l.struck }

func (l *Real) traceFailures() error {
	ctx, cancel := choreDeadline(l)
	defer cancel()
	_, err := l.node.Agent.TraceFailures(ctx, &emptypb.Empty{})
	return err
}

// DryRun has the agent trace the plugin's passages.
func (l *Real) DryRun(body func()) ([]*wire.Point, error) {
	l.tracing = true
	ctx, cancel := choreDeadline(l)
	defer cancel()
	if _, err := l.node.Agent.StartDryRun(ctx, &emptypb.Empty{}); err != nil {
		return nil, errors.New(status.Convert(err).Message())
	}
	body()
	ctx, cancel = choreDeadline(l)
	defer cancel()
	survey, err := l.node.Agent.EndDryRun(ctx, &emptypb.Empty{})
	return survey.GetPoints(), err
}

// FailSlab has the agent set up failslab.
func (l *Real) FailSlab(afterBytes uint32, body func()) error {
	l.tracing = true
	set := func(on bool) error {
		ctx, cancel := choreDeadline(l)
		defer cancel()
		_, err := l.node.Agent.FailSlab(ctx, &agentpb.FailSlabRequest{On: on, AfterBytes: afterBytes})
		return err
	}
	if err := set(true); err != nil {
		return err
	}
	body()
	return set(false)
}

// Filter has the agent set the injectors' filters.
func (l *Real) Filter(kind wire.Point_Kind, frame string, body func()) error {
	set := func(request *agentpb.FilterRequest) error {
		ctx, cancel := choreDeadline(l)
		defer cancel()
		_, err := l.node.Agent.FilterFailures(ctx, request)
		return err
	}
	module, function, offset := points.SplitFrame(frame)
	if err := set(&agentpb.FilterRequest{Kind: kind, Module: module, Function: function, Offset: offset}); err != nil {
		return err
	}
	body()
	return set(&agentpb.FilterRequest{})
}

// Reload leaves the modules below the RDMA driver, which would double its time.
func (l *Real) Reload() error { return l.reload(&agentpb.ReloadRequest{OnlyLast: true}) }

// restartDevice reloads all modules of the manifest, and so has the driver shut the device down.
func (l *Real) restartDevice() error {
	// A driver that loads takes long runs of memory.
	if err := l.Squeeze(false); err != nil {
		return err
	}
	return l.reload(&agentpb.ReloadRequest{})
}

// reload needs every context to be closed.
func (l *Real) reload(request *agentpb.ReloadRequest) error {
	const agent = 1
	ctx, cancel := choreDeadline(l)
	defer cancel()
	outcome, err := l.node.Agent.Reload(ctx, request)
	switch {
	case status.Code(err) == codes.DeadlineExceeded:
		if threads, err := l.threads(agent); err == nil {
			l.findings.noteEnding(hangOf(threads, "the driver did not reload"))
		}
	case status.Code(err) == codes.FailedPrecondition:
		_, _ = l.observe(nil, false) // Inspect tells if the log cannot be read.
		l.noteNoDevice(status.Convert(err).Message())
	case outcome.GetErrno() != 0:
		l.findings.note(report.NewFinding(report.LeakFinding, "leak: module reference", "",
			"the driver's module stays in use after its device has gone"))
	}
	if err != nil {
		return fmt.Errorf("reload the driver: %s", status.Convert(err).Message())
	}
	return l.noteLoad()
}
