package monitor

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A MemoryScan is what kmemleak has found in a lab's guests.
type MemoryScan struct {
	Leaks []Leak
	// Unload is what was seen as the driver was unloaded for the scan, and whatever kept it from being made.
	Unload judge.Observation
	// Unscanned are the inspections whose guest was lost before it could be scanned.
	Unscanned []Unscanned
}

// A Leak is one object.
type Leak struct {
	report.Finding
	// Inspection is the number of the first one after the allocation, or 0 if there was none or it is not to blame.
	Inspection int
}

// Unscanned is an inspection that no scan has covered.
type Unscanned struct {
	Inspection int
	// LostIn is the inspection that ended the guest, and Cause the finding of it that did, if any.
	LostIn int
	Cause  *report.Finding
}

// UnscannedReason is that of the gap which it leaves.
const UnscannedReason = "the guest was lost before kmemleak could scan it"

// Kmemleak keeps the time of each inspection. The kernel knows when each object
// was allocated, so one scan at the end tells which spec leaked it.
type Kmemleak struct {
	// pending are this guest's inspections that a scan has yet to cover.
	pending []moment
	found   MemoryScan
	// handedOver is 0 unless the running spec has called [Watch.HandOver].
	handedOver int64
	// disruptions are those of the last inspection.
	disruptions []string
}

// HandOver says that what is allocated from now on is for the next spec to free.
func (w *Watch) HandOver() error {
	seen, err := w.observe(nil, false)
	w.Kmemleak.handedOver = seen.GetTicks() + 1
	return err
}

type moment struct {
	inspection  int
	ticks       int64
	at          time.Time
	disruptions []string
}

// Check notes the time, if the spec has left nothing at work.
func (k *Kmemleak) Check(w *Watch, end *End) error {
	if end.Idle && cmp.Or(end.Lost, end.Broken) == nil && slices.Contains(w.Monitors, agentpb.Kmemleak) {
		k.pending = append(k.pending, moment{end.Number, cmp.Or(k.handedOver, end.GetTicks()), time.Now(),
			w.Disruptions})
	}
	k.handedOver, k.disruptions = 0, w.Disruptions
	return nil
}

// IsOverdue reports whether a crash would leave many specs unscanned, where disruptions make one likely.
func (k *Kmemleak) IsOverdue() bool {
	const atStake = 2 * time.Minute
	return len(k.disruptions) > 0 && len(k.pending) > 0 && time.Since(k.pending[0].at) > atStake
}

// Stop scans a guest that is about to be replaced, for the sake of its earlier specs.
func (k *Kmemleak) Stop(w *Watch, mayAsk bool) {
	if mayAsk && len(k.pending) > 0 {
		_ = k.Scan(w, false) // The specs then count as unscanned.
	}
	cause := cmp.Or(w.fatal, w.first(report.HangFinding), w.stall)
	if cause != nil {
		cause.Disruptions = k.disruptions
	}
	for _, m := range k.pending {
		k.found.Unscanned = append(k.found.Unscanned, Unscanned{m.inspection, w.inspections, cause})
	}
	k.pending = nil
}

// A task outlives many specs, so the time of its allocation says nothing of which has kept a reference to it.
const leakedTask = "leak: a task that has ended"

var makesTask = regexp.MustCompile(`^(kernel_clone|bprm_execve)$`)

// Scan takes what was allocated after the last pending inspection only if trustLatest is set.
func (k *Kmemleak) Scan(w *Watch, trustLatest bool) error {
	ctx, cancel := w.Deadline(w.Scale(15 * time.Second))
	defer cancel()
	request := &agentpb.ScanRequest{}
	if !trustLatest && len(k.pending) > 0 {
		request.UntilTicks = k.pending[len(k.pending)-1].ticks
	}
	scan, err := w.Agent.ScanMemory(ctx, request)
	if err != nil {
		return fmt.Errorf("scan for leaked memory: %w", err)
	}
	for _, object := range scan.GetObjects() {
		text := object.GetReport()
		suspect := cmp.Or(kernellog.Suspect(text), "the kernel")
		leak := Leak{Finding: report.NewFinding(report.LeakFinding, "leak: memory", suspect, text)}
		leak.Frames, leak.Leaked = kernellog.Frames(text), 1
		if i := slices.IndexFunc(k.pending, func(m moment) bool { return m.ticks > object.GetTicks() }); i >= 0 {
			leak.Inspection, leak.Disruptions = k.pending[i].inspection, k.pending[i].disruptions
		} else if !trustLatest {
			continue
		}
		if slices.ContainsFunc(leak.Frames, makesTask.MatchString) {
			leak.Inspection, leak.Problem, leak.Function, leak.Title = 0, leakedTask, "", leakedTask
		}
		w.locate(&leak.Finding)
		k.found.Leaks = append(k.found.Leaks, leak)
	}
	k.pending = nil
	return nil
}

// Take returns what all scans so far have found.
func (k *Kmemleak) Take() (found MemoryScan) {
	found, k.found = k.found, MemoryScan{}
	return found
}
