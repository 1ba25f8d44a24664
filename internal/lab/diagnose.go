package lab

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// diagnose says why a call to a plugin failed. If the driver or its library is to
// blame, it also leaves a finding for Inspect.
func (l *Real) diagnose(plugin *target.Plugin, failure error) error {
	switch status.Code(failure) {
	case codes.DeadlineExceeded:
		return l.diagnoseSilence(plugin)
	case codes.Unavailable, codes.Canceled:
		return l.diagnoseDeath(plugin, failure)
	}
	return refusedBatch(failure)
}

func (l *Real) diagnoseSilence(plugin *target.Plugin) error {
	threads, err := l.threads(plugin.Pid)
	if err != nil {
		l.silent = l.silent || l.node.Alive().Err() == nil
		l.node.Close()
		return fmt.Errorf("%s stopped answering", l.node.Name)
	}
	answers := func(call func(context.Context) error) bool {
		ctx, cancel := context.WithTimeout(l.ctx, l.node.Scale(probeTimeout))
		defer cancel()
		return call(ctx) == nil
	}
	describe := func(ctx context.Context) error { _, err := plugin.Describe(ctx, &wire.DescribeRequest{}); return err }
	execute := func(ctx context.Context) error { _, err := plugin.Execute(ctx, &wire.Batch{}); return err }
	switch {
	case slices.ContainsFunc(threads, func(t *agentpb.Thread) bool { return t.GetState() == "T" }):
		return errors.New("the plugin is frozen: a signal stopped it")
	case !answers(describe):
		return errors.New("the plugin is frozen: it answers no call")
	case answers(execute):
		// Batches run in turn, so the late one has ended.
		return errors.New("a batch ended after its deadline: the machine is too slow")
	}
	l.findings.noteEnding(hangOf(threads, hangSymptom))
	return errors.New(hangSymptom)
}

func hangOf(threads []*agentpb.Thread, symptom string) report.Finding {
	for _, thread := range threads {
		stack := thread.GetKernelStack()
		if function := kernellog.Suspect(stack); function != "" &&
			(thread.GetState() == "D" || strings.Contains(stack, "uverbs")) {
			hang := report.NewFinding(report.HangFinding, "hang", function, symptom+"\n"+stack)
			hang.Frames = kernellog.Frames(stack)
			return hang
		}
	}
	return report.NewFinding(report.HangFinding, "hang: "+symptom, "",
		symptom+", and no thread is seen to sleep in the driver")
}

// The Go runtime catches a fault in C code, and prints this before it exits. After
// the goroutine that made the call come all the others, which say nothing.
var crashInC = regexp.MustCompile(
	`(?s)\b(SIG(?:SEGV|BUS|ABRT|ILL|FPE)): .*?signal arrived during cgo execution\s*(?:[^\n]+\n){0,8}`)

func (l *Real) diagnoseDeath(plugin *target.Plugin, failure error) error {
	l.awaitEnd(plugin)
	exit := plugin.Exit()
	if exit == nil {
		return fmt.Errorf("the connection to the plugin broke: %s", status.Convert(failure).Message())
	}
	stderr := plugin.Stderr.Take()
	if crash := crashInC.FindStringSubmatch(stderr); crash != nil {
		l.findings.noteEnding(report.NewFinding(report.ProviderFinding, "provider crash: "+crash[1], "",
			stderr[:strings.Index(stderr, crash[0])]+crash[0]))
		return errors.New("the plugin crashed inside libibverbs or its provider")
	}
	if exit.GetSignal() != 0 {
		return fmt.Errorf("the plugin was killed by %s", unix.SignalName(syscall.Signal(exit.GetSignal())))
	}
	return fmt.Errorf("the plugin exited with status %d\n%s", exit.GetCode(), stderr)
}

func (l *Real) threads(pid int32) ([]*agentpb.Thread, error) {
	ctx, cancel := context.WithTimeout(l.ctx, 2*l.node.Scale(probeTimeout))
	defer cancel()
	list, err := l.node.Agent.Threads(ctx, &agentpb.Process{Pid: pid})
	return list.GetThreads(), err
}
