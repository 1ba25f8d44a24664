package lab

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// The kinds of finding.
const (
	KernelFinding   = report.KernelFinding
	LeakFinding     = "leak"
	HangFinding     = "hang"
	ProviderFinding = "provider"
	DeviceFinding   = "device"
)

const hangSymptom = "a verb did not return"

const hangIn = "hang in "

// NamesFunction reports whether a finding's title says where in the code the fault is.
func NamesFunction(finding report.Finding) bool {
	return finding.Kind == KernelFinding || strings.HasPrefix(finding.Title, hangIn)
}

const inDevice = " in the device"

// IsLeakInDevice reports whether a finding is of an object that the driver has left in the device.
func IsLeakInDevice(finding report.Finding) bool {
	return finding.Kind == LeakFinding && strings.HasSuffix(finding.Title, inDevice)
}

// OfKind returns the findings that are of one of the kinds.
func OfKind(all []report.Finding, kinds ...string) []report.Finding {
	return slices.DeleteFunc(slices.Clone(all), func(finding report.Finding) bool { return !slices.Contains(kinds, finding.Kind) })
}

// findings gathers what monitors saw since the last Inspect.
type findings []report.Finding

func (f *findings) note(kind, title, detail string) {
	if !slices.ContainsFunc(*f, func(other report.Finding) bool { return other.Title == title }) {
		*f = append(*f, report.Finding{Kind: kind, Title: title, Count: 1, Detail: detail})
	}
}

func (f *findings) take() (taken []report.Finding) {
	taken, *f = *f, nil
	return taken
}

func (f *findings) has(kinds ...string) bool {
	return slices.ContainsFunc(*f, func(finding report.Finding) bool { return slices.Contains(kinds, finding.Kind) })
}

func (f *findings) noteLeaks(census, ceiling *agentpb.Census) {
	for _, excess := range census.Above(ceiling) {
		f.note(LeakFinding, "leak: "+excess.What, fmt.Sprintf("%s: %d before the spec, %d after it", excess.What, excess.Ceiling, excess.Seen))
	}
}

// withOpenContexts is the ceiling for when all but the contexts has been destroyed.
func withOpenContexts(baseline *agentpb.Census) *agentpb.Census {
	ceiling := &agentpb.Census{Objects: map[string]int64{}, PinnedPages: math.MaxInt64}
	maps.Copy(ceiling.Objects, baseline.GetObjects())
	ceiling.Objects["ctx"] = math.MaxInt64
	return ceiling
}

func (f *findings) noteViolations(state *wire.DeviceState) {
	for _, violation := range state.GetViolations() {
		f.note(DeviceFinding, "device: "+violation.GetTitle(), violation.GetDetail())
	}
}

// deviceCensus counts what a device holds, but for the chunks and spare objects that a driver rightly keeps.
func deviceCensus(state *wire.DeviceState) *agentpb.Census {
	counts := map[string]int64{"pages lent to the device": int64(state.GetLentPages())}
	for _, object := range state.GetObjects() {
		// A driver may make each vector's EQ at its first use, and keep it.
		if !object.GetSpare() && object.GetKind() != wire.DeviceObject_EQ {
			counts[strings.ToLower(object.GetKind().String())+inDevice]++
		}
	}
	for _, table := range state.GetTables() {
		if !table.GetRetains() {
			counts[strings.ToLower(table.GetKind().String())+" context chunks"] = int64(len(table.GetChunks()))
		}
	}
	return &agentpb.Census{Objects: counts}
}
