package lab

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/kernellog"
	"github.com/rdmacheck/rdmacheck/harness/internal/points"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
)

// Inspect ends a spec. After a finding in the kernel the guest goes too, since WARN_ONCE
// and lockdep then stay silent, and a leak would be blamed on the next spec.
func (l *Real) Inspect(left Leftovers) Inspection {
	if (left == InProcesses || l.findings.has(ProviderFinding)) && !l.findings.has(HangFinding) && l.node.Alive().Err() == nil {
		l.killPlugins()
	}
	ceiling, deviceCeiling := l.baseline, l.emulation.baseline
	if left == InKernel || l.findings.has(HangFinding) {
		ceiling, deviceCeiling = nil, nil // Leaks would be mere consequences.
	}
	observation, broken := l.observe(ceiling, true)
	l.findings.noteLeaks(observation.GetCensus(), ceiling)
	console := l.node.Console
	if broken != nil {
		broken = l.loseNode(broken)
		// The console has the last words that the agent could not pass on.
		if last := console.Take(); last != "" {
			l.log.Reset()
			l.log.WriteString(last)
		}
		l.struck = cmp.Or(l.struck, points.Struck(l.log.String()))
	}
	console.Take()
	if broken != nil || l.findings.has(LeakFinding) {
		deviceCeiling = nil // Its objects would only tell of the same.
	}
	deviceError := l.inspectDevice(deviceCeiling)
	l.readLog()
	silenced := l.explainSilence(observation.GetSilenced())
	spoilt := cmp.Or(deviceError, broken) != nil || silenced || left == InKernel || l.findings.has(KernelFinding, HangFinding, LeakFinding, DeviceFinding)
	inspection := Inspection{Broken: cmp.Or(deviceError, broken), Replaced: spoilt, Number: l.memory.inspected(observation.GetTicks(), !spoilt && l.node.Has(agentpb.Kmemleak))}
	if spoilt {
		if broken == nil {
			l.salvageLeaks()
		}
		l.endNode()
	}
	inspection.Findings, inspection.KernelLog = l.takeEvidence()
	if deviceError != nil {
		inspection.Findings = nil
	}
	return inspection
}

// A monitor that runs out of room is no fault of the driver's.
var outOfRoom = regexp.MustCompile(`BUG: MAX_\w+ too low|Cannot allocate a kmemleak_object`)

// explainSilence reports whether a monitor has switched itself off. If the log does
// not say why in a way that we know, that is a finding in itself.
func (l *Real) explainSilence(monitors []string) bool {
	for _, monitor := range monitors {
		if !l.findings.has(KernelFinding) && !outOfRoom.MatchString(l.log.String()) {
			l.findings.note(KernelFinding, monitor+": switched itself off", l.log.String())
		}
	}
	return len(monitors) > 0
}

// loseNode gives a dying kernel time to finish its report, and says what happened.
func (l *Real) loseNode(silence error) error {
	ctx, cancel := context.WithTimeout(l.node.Alive(), l.node.Scale(probeTimeout))
	defer cancel()
	<-ctx.Done()
	cause := context.Cause(l.node.Alive())
	if cause == nil {
		cause = fmt.Errorf("the agent in %s does not answer: %w", l.node.Name, silence)
	}
	l.node.Close()
	return cause
}

// FindLeakedObjects compares with the census from before the first spec.
func (l *Real) FindLeakedObjects() error {
	ceiling := withOpenContexts(l.baseline)
	observation, err := l.observe(ceiling, false)
	l.findings.noteLeaks(observation.GetCensus(), ceiling)
	return err
}

// Census counts what is alive now.
func (l *Real) Census() (*agentpb.Census, error) {
	observation, err := l.observe(nil, true)
	return observation.GetCensus(), err
}

func (l *Real) observe(ceiling *agentpb.Census, thorough bool) (*agentpb.Observation, error) {
	settle := l.node.Scale(settleTimeout)
	request := &agentpb.ObserveRequest{Ceiling: ceiling, SettleNs: int64(settle), Thorough: thorough}
	for _, plugin := range l.plugins {
		request.Pids = append(request.Pids, plugin.Pid)
	}
	ctx, cancel := l.Deadline(settle)
	defer cancel()
	observation, err := l.node.Agent.Observe(ctx, request)
	l.log.WriteString(observation.GetKernelLog())
	l.struck = cmp.Or(observation.GetStruck(), l.struck)
	return observation, err
}

func (l *Real) readLog() {
	for _, incident := range kernellog.Parse(l.log.String()) {
		if l.site.owns(incident.Text) {
			l.findings.note(KernelFinding, incident.Title, incident.Text)
		}
	}
}

func (l *Real) takeEvidence() (findings []report.Finding, log string) {
	findings, log = l.findings.take(), l.log.String()
	l.log.Reset()
	return findings, log
}
