package lab

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const scanTime = 15 * time.Second

// A memoryMonitor keeps the time of each inspection. kmemleak knows when each object
// was allocated, so one scan at the end tells which spec leaked it.
type memoryMonitor struct {
	inspections int
	// pending are this guest's inspections that a scan has yet to cover.
	pending []moment
	found   monitor.MemoryScan
}

type moment struct {
	inspection int
	ticks      int64
}

func (m *memoryMonitor) inspected(ticks int64, scannable bool) (number int) {
	if m.inspections++; scannable {
		m.pending = append(m.pending, moment{m.inspections, ticks})
	}
	return m.inspections
}

func (m *memoryMonitor) loseGuest(cause *report.Finding) {
	for _, moment := range m.pending {
		m.found.Unscanned = append(m.found.Unscanned,
			monitor.Unscanned{Inspection: moment.inspection, LostIn: m.inspections, Cause: cause})
	}
	m.pending = nil
}

// note takes what was allocated after the last pending inspection only if trustLatest is set.
func (m *memoryMonitor) note(objects []*agentpb.Unreferenced, trustLatest bool) {
	for _, object := range objects {
		leak := monitor.Leak{Finding: report.NewFinding(report.LeakFinding, "leak: memory",
			cmp.Or(kernellog.Suspect(object.GetReport()), "the kernel"), object.GetReport())}
		leak.Frames, leak.Leaked = kernellog.Frames(object.GetReport()), 1
		if i := slices.IndexFunc(m.pending, func(moment moment) bool {
			return moment.ticks > object.GetTicks()
		}); i >= 0 {
			leak.Inspection = m.pending[i].inspection
		} else if !trustLatest {
			continue
		}
		m.found.Leaks = append(m.found.Leaks, leak)
	}
	m.pending = nil
}

func (l *Real) scan(trustLatest bool) error {
	ctx, cancel := l.Deadline(l.node.Scale(scanTime))
	defer cancel()
	scan, err := l.node.Agent.ScanMemory(ctx, &emptypb.Empty{})
	if err != nil {
		return fmt.Errorf("scan for leaked memory: %w", err)
	}
	l.memory.note(scan.GetObjects(), trustLatest)
	return nil
}

// salvageLeaks scans a guest that is about to be replaced, for the sake of its earlier specs.
func (l *Real) salvageLeaks() {
	if l.node.Has(agentpb.Kmemleak) && len(l.memory.pending) > 0 {
		_ = l.scan(false) // The specs then count as unscanned.
	}
}

// ScanMemory reloads the driver first, which lets go of whatever only its own lists held,
// and shows what it leaves in an emulated device. It ends the guest, whose leaks a later scan would report again.
func (l *Real) ScanMemory() (found monitor.MemoryScan) {
	var unload judge.Observation
	if l.node != nil && (l.node.Has(agentpb.Kmemleak) || l.SoftDevice() != nil) {
		l.killPlugins()
		reloaded := l.restartDevice()
		if unload = l.Inspect(Nothing).Observation(reloaded); l.node != nil && l.node.Has(agentpb.Kmemleak) {
			if err := l.scan(reloaded == nil); err != nil {
				unload.Gaps = append(unload.Gaps, gap(err, nil))
			}
		}
		l.endNode()
	}
	found, l.memory.found = l.memory.found, monitor.MemoryScan{}
	found.Unload = unload
	return found
}
