package lab

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/kernellog"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
)

// Monitors names the monitors that watch every spec.
func Monitors() []string { return []string{"kernel-log", "resources"} }

// The kinds of finding.
const (
	KernelFinding   = "kernel"
	LeakFinding     = "leak"
	HangFinding     = "hang"
	ProviderFinding = "provider"
)

// An Inspection is what the monitors saw during a spec.
type Inspection struct {
	Findings  []report.Finding
	KernelLog string
	// Broken says why the lab could not finish looking.
	Broken error
}

// Leftovers says what a spec did not clean up.
type Leftovers int

// What a spec may leave.
const (
	Nothing Leftovers = iota
	// InProcesses go when the plugin processes are killed.
	InProcesses
	// InKernel go only with the guest.
	InKernel
)

// Inspect ends a spec. After any finding the guest goes too, since WARN_ONCE and
// lockdep then stay silent, and a leak would be blamed on the next spec.
func (l *Lab) Inspect(left Leftovers) Inspection {
	crashedOrHung := func() bool {
		return slices.ContainsFunc(l.findings, func(f report.Finding) bool { return f.Kind != LeakFinding })
	}
	if left == InProcesses && !crashedOrHung() && l.Guest.Alive().Err() == nil {
		l.killPlugins()
	}
	var broken error
	if left == InKernel || crashedOrHung() {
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
		l.Close()
	}
	return Inspection{Findings: findings, KernelLog: log, Broken: broken}
}

// loseGuest gives a dying kernel time to finish its report, and says what happened.
func (l *Lab) loseGuest(silence error) error {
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

// FindLeakedObjects is for when all but the contexts has been destroyed. Closing a
// context frees whatever it still owns, and so would hide a leak.
func (l *Lab) FindLeakedObjects() error {
	ceiling := &agentpb.Census{Objects: maps.Clone(l.baseline.GetObjects()), PinnedPages: math.MaxInt64}
	ceiling.Objects["ctx"] = math.MaxInt64
	return l.findLeaks(ceiling)
}

func (l *Lab) findLeaks(ceiling *agentpb.Census) error {
	census, err := l.observe(ceiling)
	for _, excess := range census.Above(ceiling) {
		l.note(LeakFinding, "leak: "+excess.What, fmt.Sprintf("%s: %d before the spec, %d after it", excess.What, excess.Ceiling, excess.Seen))
	}
	return err
}

// Census counts what is alive now.
func (l *Lab) Census() (*agentpb.Census, error) { return l.observe(nil) }

func (l *Lab) observe(ceiling *agentpb.Census) (*agentpb.Census, error) {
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

func (l *Lab) readLog() {
	for _, incident := range kernellog.Parse(l.log.String()) {
		l.note(KernelFinding, incident.Title, incident.Text)
	}
}

func (l *Lab) note(kind, title, detail string) {
	if !slices.ContainsFunc(l.findings, func(f report.Finding) bool { return f.Title == title }) {
		l.findings = append(l.findings, report.Finding{Kind: kind, Title: title, Count: 1, Detail: detail})
	}
}

func (l *Lab) takeEvidence() (findings []report.Finding, log string) {
	findings, log, l.findings = l.findings, l.log.String(), nil
	l.log.Reset()
	return findings, log
}
