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
	"github.com/rdmacheck/rdmacheck/internal/monitor/srcline"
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
	_, err := await(n, probeTimeout, 0, call, request)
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
	detail := symptom + ", and no thread is seen to sleep in the driver"
	for _, thread := range threads {
		detail += fmt.Sprintf("\nthread %d, %s, in state %s\n%s", thread.GetTid(), thread.GetName(), thread.GetState(),
			thread.GetKernelStack())
	}
	return report.NewFinding(report.HangFinding, "hang: "+symptom, "", detail)
}

// The Go runtime catches a fault in C code, and prints this before it exits. After
// the goroutine that made the call come all the others, which say nothing.
var crashInC = regexp.MustCompile(
	`(?s)\b(SIG(?:SEGV|BUS|ABRT|ILL|FPE)): .*?signal arrived during cgo execution\s*(?:[^\n]+\n){0,8}`)

// sanitizerReport has the kind of fault, and the stack of the access. The legend of the shadow bytes is left out.
var sanitizerReport = regexp.MustCompile(
	`(?s)ERROR: AddressSanitizer: (?:attempting )?([\w-]+).*?((?:\n +#\d[^\n]*)+).*?SUMMARY: [^\n]*`)

// providerCrash reads what a plugin has printed as it died, and is nil unless its library is to blame.
func providerCrash(stderr string, lines *srcline.Table) *report.Finding {
	var finding report.Finding
	if match := sanitizerReport.FindStringSubmatch(stderr); match != nil {
		frames, suspect := lines.Functions(match[2]), ""
		// The C library's headers wrap memcpy and its like.
		if i := slices.IndexFunc(frames, func(f string) bool { return !kernellog.IsPlumbing(f, false) }); i >= 0 {
			suspect = frames[i]
		}
		finding = report.NewFinding(report.ProviderFinding, "AddressSanitizer: "+match[1], suspect, match[0])
		finding.Frames = frames
	} else if match := crashInC.FindStringSubmatch(stderr); match != nil {
		detail := stderr[:strings.Index(stderr, match[0])] + match[0]
		finding = report.NewFinding(report.ProviderFinding, "provider crash: "+match[1], "", detail)
		finding.Frames = lines.Functions(detail)
	} else {
		return nil
	}
	return &finding
}

func (p *nodePlugin) diagnoseDeath(failure error) error {
	p.awaitEnd()
	exit := p.Exit()
	if exit == nil {
		return fmt.Errorf("the connection to the plugin broke: %w", withoutStatus(failure))
	}
	stderr := p.Stderr()
	if crash := providerCrash(stderr, p.node.watch.Lines); crash != nil {
		p.node.watch.NoteEnding(*crash)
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
