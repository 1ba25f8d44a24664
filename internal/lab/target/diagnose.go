package target

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func (p *nodePlugin) diagnoseSilence() error {
	n := p.node
	threads, err := n.threads(p.Pid)
	if err != nil {
		n.watch.Silent = n.watch.Silent || n.alive.Err() == nil
		n.disconnect()
		return fmt.Errorf("%s stopped answering", n.Name)
	}
	switch {
	case slices.ContainsFunc(threads, func(t *agentpb.Thread) bool { return t.GetState() == "T" }):
		return errors.New("the plugin is frozen: a signal stopped it")
	case !answers(n, p.service.Describe, &wire.DescribeRequest{}):
		return errors.New("the plugin is frozen: it answers no call")
	case answers(n, p.service.Execute, &wire.Batch{}):
		return errors.New("a batch missed its deadline, though its verbs return: the machine is too slow")
	}
	p.node.watch.NoteEnding(hangOf(threads, hangSymptom))
	return errors.New(hangSymptom)
}

func answers[Request, Reply any](n *Node, call method[Request, Reply], request Request) bool {
	_, err := within(n.ctx, n.scale(probeTimeout), call, request)
	return err == nil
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

func (p *nodePlugin) diagnoseDeath(failure error) error {
	p.awaitEnd()
	exit := p.Exit()
	if exit == nil {
		return fmt.Errorf("the connection to the plugin broke: %w", withoutStatus(failure))
	}
	stderr := p.Stderr()
	if crash := crashInC.FindStringSubmatch(stderr); crash != nil {
		p.node.watch.NoteEnding(report.NewFinding(report.ProviderFinding, "provider crash: "+crash[1], "",
			stderr[:strings.Index(stderr, crash[0])]+crash[0]))
		return errors.New("the plugin crashed inside libibverbs or its provider")
	}
	if exit.GetSignal() != 0 {
		return fmt.Errorf("the plugin was killed by %s", unix.SignalName(syscall.Signal(exit.GetSignal())))
	}
	return fmt.Errorf("the plugin exited with status %d\n%s", exit.GetCode(), stderr)
}

func (n *Node) threads(pid int32) ([]*agentpb.Thread, error) {
	list, err := within(n.ctx, 2*n.scale(probeTimeout), n.Agent.Threads, &agentpb.Process{Pid: pid})
	return list.GetThreads(), err
}
