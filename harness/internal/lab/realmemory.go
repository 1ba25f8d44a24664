package lab

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/kernellog"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
)

// LeakedMemory starts the title of what only a scan finds.
const LeakedMemory = "leak: memory from "

const scanTime = 15 * time.Second

// A memoryMonitor keeps the time of each inspection. kmemleak knows when each object
// was allocated, so one scan at the end tells which spec leaked it.
type memoryMonitor struct {
	inspections int
	// clean are this guest's inspections that found nothing, and that a scan has yet to cover.
	clean []moment
	found MemoryScan
}

type moment struct {
	inspection int
	ticks      int64
}

func (m *memoryMonitor) inspected(ticks int64, clean bool) (number int) {
	if m.inspections++; clean {
		m.clean = append(m.clean, moment{m.inspections, ticks})
	}
	return m.inspections
}

func (m *memoryMonitor) loseGuest() {
	for _, moment := range m.clean {
		m.found.Unscanned = append(m.found.Unscanned, moment.inspection)
	}
	m.clean = nil
}

// note takes what was allocated after the last clean inspection only if trustLatest is set.
func (m *memoryMonitor) note(objects []*agentpb.Unreferenced, trustLatest bool) {
	for _, object := range objects {
		leak := Leak{Finding: report.Finding{
			Kind: LeakFinding, Title: LeakedMemory + cmp.Or(kernellog.Suspect(object.GetReport()), "the kernel"), Count: 1, Detail: object.GetReport(),
		}}
		if i := slices.IndexFunc(m.clean, func(moment moment) bool { return moment.ticks > object.GetTicks() }); i >= 0 {
			leak.Inspection = m.clean[i].inspection
		} else if !trustLatest {
			continue
		}
		m.found.Leaks = append(m.found.Leaks, leak)
	}
	m.clean = nil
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
	if l.node.Has(agentpb.Kmemleak) && len(l.memory.clean) > 0 {
		_ = l.scan(false) // The specs then count as unscanned.
	}
}

// FindLeakedMemory reloads the driver first, which lets go of whatever only its own lists held,
// and shows what it leaves in an emulated device. It ends the guest, whose leaks a later scan would report again.
func (l *Real) FindLeakedMemory() (found MemoryScan, err error) {
	if l.node != nil && (l.node.Has(agentpb.Kmemleak) || l.SoftDevice() != nil) {
		l.killPlugins()
		reloaded := l.restartDevice()
		inspection := l.Inspect(Nothing)
		switch l.memory.found.Findings = inspection.Findings; {
		case l.node != nil && reloaded == nil && l.node.Has(agentpb.Kmemleak):
			err = l.scan(true)
		case len(inspection.Findings) == 0:
			err = errors.Join(reloaded, inspection.Broken)
		}
		l.endNode()
	}
	found, l.memory.found = l.memory.found, MemoryScan{}
	return found, err
}
