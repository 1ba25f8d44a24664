package lab

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const hangSymptom = "a verb did not return"

// findings gathers what monitors saw since the last Inspect.
type findings struct {
	all []report.Finding
	// ended has made a call into the lab fail. fatal has killed a task or the kernel, and stall may keep it from
	// answering.
	ended, fatal, stall *report.Finding
	blind               []judge.Gap
}

func (f *findings) note(finding report.Finding) {
	if i := slices.IndexFunc(f.all, finding.Same); i >= 0 {
		f.all[i].Leaked = max(f.all[i].Leaked, finding.Leaked)
	} else {
		f.all = append(f.all, finding)
	}
}

// noteEnding is for a finding because of which a call fails.
func (f *findings) noteEnding(finding report.Finding) {
	f.note(finding)
	f.ended = cmp.Or(f.ended, &finding)
}

func (f *findings) noteBlind(reason string, cause *report.Finding) {
	if !slices.ContainsFunc(f.blind, func(gap judge.Gap) bool { return gap.Reason == reason }) {
		f.blind = append(f.blind, judge.Gap{Reason: reason, Cause: cause})
	}
}

// take ties each breakdown to its cause. A crash explains any, but a hang or a stall only a silence.
func (f *findings) take(silent bool) Inspection {
	// Causes come before their consequences.
	rank := func(finding report.Finding) int { return map[string]int{report.LeakFinding: 1}[finding.Kind] }
	slices.SortStableFunc(f.all, func(a, b report.Finding) int { return rank(a) - rank(b) })
	i := Inspection{Findings: f.all, Blind: f.blind, ended: cmp.Or(f.ended, f.fatal), lost: f.fatal, stall: f.stall}
	if silent {
		i.lost = cmp.Or(i.lost, f.first(report.HangFinding), f.stall)
		i.ended = cmp.Or(i.ended, i.lost)
	}
	*f = findings{}
	return i
}

func (f *findings) first(kinds ...string) *report.Finding {
	for _, finding := range f.all {
		if slices.Contains(kinds, finding.Kind) {
			return &finding
		}
	}
	return nil
}

func (f *findings) has(kinds ...string) bool { return f.first(kinds...) != nil }

func (f *findings) noteLeaks(census, ceiling *agentpb.Counts) {
	for _, excess := range census.Above(ceiling) {
		f.note(leakOf(excess))
	}
}

// noteDeviceLeaks takes a [deviceCounts].
func (f *findings) noteDeviceLeaks(census, ceiling *agentpb.Counts) {
	for _, excess := range census.Above(ceiling) {
		leak := leakOf(excess)
		leak.InDevice = true
		f.note(leak)
	}
}

func leakOf(excess agentpb.Excess) report.Finding {
	leak := report.NewFinding(report.LeakFinding, "leak: "+excess.What, "",
		fmt.Sprintf("%s: %d before the spec, %d after it", excess.What, excess.Ceiling, excess.Seen))
	leak.Leaked = excess.Seen - excess.Ceiling
	return leak
}

// withOpenContexts is the ceiling for when all but the contexts has been destroyed.
func withOpenContexts(baseline *agentpb.Counts) *agentpb.Counts {
	ceiling := &agentpb.Counts{Objects: map[string]int64{}, PinnedPages: math.MaxInt64}
	maps.Copy(ceiling.Objects, baseline.GetObjects())
	ceiling.Objects["ctx"] = math.MaxInt64
	return ceiling
}

func (f *findings) noteViolations(state *wire.DeviceState) {
	for _, violation := range state.GetViolations() {
		f.note(report.NewFinding(report.DeviceFinding, "device: "+violation.GetTitle(), "", violation.GetDetail()))
	}
}

// deviceCounts counts what a device holds, but for the chunks and spare objects that a driver rightly keeps.
func deviceCounts(state *wire.DeviceState) *agentpb.Counts {
	counts := map[string]int64{"pages lent to the device": int64(state.GetLentPages())}
	for _, object := range state.GetObjects() {
		// A driver may make each vector's EQ at its first use, and keep it.
		if !object.GetSpare() && object.GetKind() != wire.DeviceObject_EQ {
			counts[strings.ToLower(object.GetKind().String())+" in the device"]++
		}
	}
	for _, table := range state.GetTables() {
		if !table.GetRetains() {
			counts[strings.ToLower(table.GetKind().String())+" context chunks"] = int64(len(table.GetChunks()))
		}
	}
	return &agentpb.Counts{Objects: counts}
}
