package lab

import (
	"context"
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/kernellog"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
)

// Inspect ends a spec. After any finding the guest goes too, since WARN_ONCE and
// lockdep then stay silent, and a leak would be blamed on the next spec.
func (l *VM) Inspect(left Leftovers) Inspection {
	if left == InProcesses && !l.findings.crashedOrHung() && l.Guest.Alive().Err() == nil {
		l.killPlugins()
	}
	var broken error
	if left == InKernel || l.findings.crashedOrHung() {
		_, broken = l.Census() // For the kernel log only: leaks would be mere consequences.
	} else {
		broken = l.findLeaks(l.baseline)
	}
	console := l.Guest.Console
	if broken != nil {
		broken = l.loseGuest(broken)
		// The console has the last words that the agent could not pass on.
		l.log.Reset()
		l.log.WriteString(console.Take())
	}
	console.Take()
	l.readLog()
	findings, log := l.takeEvidence()
	if len(findings) > 0 || broken != nil || left == InKernel {
		l.endGuest()
	}
	return Inspection{Findings: findings, KernelLog: log, Broken: broken}
}

// loseGuest gives a dying kernel time to finish its report, and says what happened.
func (l *VM) loseGuest(silence error) error {
	ctx, cancel := context.WithTimeout(l.Guest.Alive(), l.Guest.Scale(probeTimeout))
	defer cancel()
	<-ctx.Done()
	cause := context.Cause(l.Guest.Alive())
	if cause == nil {
		cause = fmt.Errorf("the agent does not answer: %w", silence)
	}
	l.Guest.Close()
	return cause
}

// FindLeakedObjects compares with the census from before the first spec.
func (l *VM) FindLeakedObjects() error { return l.findLeaks(withOpenContexts(l.baseline)) }

func (l *VM) findLeaks(ceiling *agentpb.Census) error {
	census, err := l.observe(ceiling)
	l.findings.noteLeaks(census, ceiling)
	return err
}

// Census counts what is alive now.
func (l *VM) Census() (*agentpb.Census, error) { return l.observe(nil) }

func (l *VM) observe(ceiling *agentpb.Census) (*agentpb.Census, error) {
	settle := l.Guest.Scale(settleTimeout)
	request := &agentpb.ObserveRequest{Ceiling: ceiling, SettleNs: int64(settle)}
	for _, plugin := range l.plugins {
		request.Pids = append(request.Pids, plugin.Pid)
	}
	ctx, cancel := l.Deadline(settle)
	defer cancel()
	observation, err := l.Guest.Agent.Observe(ctx, request)
	l.log.WriteString(observation.GetKernelLog())
	return observation.GetCensus(), err
}

func (l *VM) readLog() {
	for _, incident := range kernellog.Parse(l.log.String()) {
		l.findings.note(KernelFinding, incident.Title, incident.Text)
	}
}

func (l *VM) takeEvidence() (findings []report.Finding, log string) {
	findings, log = l.findings.take(), l.log.String()
	l.log.Reset()
	return findings, log
}
