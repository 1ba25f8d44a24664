package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
	"github.com/rdmacheck/rdmacheck/internal/monitor/points"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Inspect ends a spec. After a finding in the kernel the guest goes too, since WARN_ONCE
// and lockdep then stay silent, and a leak would be blamed on the next spec.
func (l *Real) Inspect(left Leftovers) Inspection {
	hang := l.findings.first(report.HangFinding)
	if (left == InProcesses || l.findings.has(report.ProviderFinding)) && hang == nil && l.node.Alive().Err() == nil {
		l.killPlugins()
		hang = l.findings.first(report.HangFinding)
	}
	// What is still at work holds its objects, and has leaked none.
	countable := left != InKernel && hang == nil
	ceiling, deviceCeiling := l.baseline, l.emulation.baseline
	if !countable {
		ceiling, deviceCeiling = nil, nil
	}
	observation, broken := l.observe(ceiling, true)
	l.findings.noteLeaks(observation.GetCounts(), ceiling)
	console := l.node.Console
	if broken != nil {
		broken, deviceCeiling = l.loseNode(broken), nil
		// The console has the last words that the agent could not pass on.
		l.log.WriteString(console.Take())
		l.struck = cmp.Or(l.struck, points.Struck(l.log.String()))
	}
	console.Take()
	deviceError := l.inspectDevice(deviceCeiling)
	l.readLog()
	l.explainSilence(observation.GetSwitchedOff())
	if uncounted := observation.GetUncounted(); hang != nil {
		l.findings.noteBlind("leaks cannot be counted while a call hangs", hang)
	} else if uncounted != "" && countable {
		l.findings.noteBlind("leaks cannot be counted: "+uncounted, l.findings.fatal)
	}

	scannable := countable && cmp.Or(deviceError, broken) == nil
	spoilt := !scannable || observation.GetUncounted() != "" || len(l.findings.blind) > 0 ||
		l.findings.has(report.KernelFinding, report.LeakFinding, report.DeviceFinding, report.ProbeFinding)
	number := l.memory.inspected(observation.GetTicks(), scannable && l.node.Has(agentpb.Kmemleak))
	if spoilt {
		if broken == nil {
			l.salvageLeaks()
		}
		l.memory.loseGuest(cmp.Or(l.findings.fatal, hang, l.findings.stall))
		l.endNode()
	}
	inspection := l.takeEvidence()
	inspection.Broken, inspection.Replaced, inspection.Number = cmp.Or(deviceError, broken), spoilt, number
	return inspection
}

// explainSilence is for monitors that have switched themselves off, as lockdep does at any report.
// If the log does not say why in a way that we know, that is a finding in itself.
func (l *Real) explainSilence(monitors []string) {
	if len(monitors) > 0 && strings.Contains(l.log.String(), "Cannot allocate a kmemleak_object") {
		l.findings.noteBlind("kmemleak has run out of memory, and stopped", nil)
	}
	for _, monitor := range monitors {
		if len(l.findings.blind) > 0 {
			continue
		}
		if !l.findings.has(report.KernelFinding) {
			l.findings.note(report.NewFinding(report.KernelFinding, monitor+": switched itself off", "",
				l.log.String()))
		}
		l.findings.noteBlind(monitor+" has switched itself off, and saw nothing from then on",
			l.findings.first(report.KernelFinding))
	}
}

// loseNode gives a dying kernel time to finish its report, and says what happened.
func (l *Real) loseNode(silence error) error {
	ctx, cancel := context.WithTimeout(l.node.Alive(), l.node.Scale(probeTimeout))
	defer cancel()
	<-ctx.Done()
	cause := context.Cause(l.node.Alive())
	if cause == nil {
		l.silent = true
		cause = fmt.Errorf("the agent in %s does not answer: %w", l.node.Name, silence)
	}
	l.node.Close()
	return cause
}

// CheckObjects compares with the census from before the first spec.
func (l *Real) CheckObjects() error {
	ceiling := withOpenContexts(l.baseline)
	observation, err := l.observe(ceiling, false)
	l.findings.noteLeaks(observation.GetCounts(), ceiling)
	return cmp.Or(err, uncounted(observation))
}

// Counts counts what is alive now.
func (l *Real) Count() (*agentpb.Counts, error) {
	observation, err := l.observe(nil, true)
	return observation.GetCounts(), cmp.Or(err, uncounted(observation))
}

func uncounted(observation *agentpb.Observation) error {
	if why := observation.GetUncounted(); why != "" {
		return errors.New(why)
	}
	return nil
}

func (l *Real) observe(ceiling *agentpb.Counts, thorough bool) (*agentpb.Observation, error) {
	settle := l.node.Scale(settleTimeout)
	request := &agentpb.ObserveRequest{Ceiling: ceiling, SettleNs: int64(settle), Thorough: thorough}
	for _, plugin := range l.plugins {
		request.Pids = append(request.Pids, plugin.Pid)
	}
	ctx, cancel := l.Deadline(settle)
	defer cancel()
	observation, err := l.node.Agent.Observe(ctx, request)
	if l.log.WriteString(observation.GetKernelLog()); observation.GetLogOverflowed() {
		l.findings.noteBlind("the kernel log overflowed, so a report may have been lost", nil)
	}
	l.struck = cmp.Or(observation.GetInjected(), l.struck)
	return observation, err
}

func (l *Real) readLog() {
	for _, incident := range kernellog.Parse(l.log.String()) {
		finding := report.NewFinding(report.KernelFinding, incident.Problem, incident.Function, incident.Text)
		finding.Frames = incident.Frames
		switch {
		case incident.Blinds:
			l.findings.noteBlind("a checker of the kernel's has stopped: "+incident.Title, nil)
			continue
		case !l.site.owns(incident.Text):
			continue
		case incident.Fatal:
			l.findings.fatal = cmp.Or(l.findings.fatal, &finding)
		case incident.Stalls:
			l.findings.stall = cmp.Or(l.findings.stall, &finding)
		}
		l.findings.note(finding)
	}
}

func (l *Real) takeEvidence() Inspection {
	inspection := l.findings.take(l.silent)
	inspection.KernelLog, l.silent = l.log.String(), false
	l.log.Reset()
	return inspection
}
