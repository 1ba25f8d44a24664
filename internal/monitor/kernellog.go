package monitor

import (
	"cmp"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// kernelLog finds the kernel's reports of bugs, and the checkers that have stopped.
type kernelLog struct{}

func (kernelLog) Check(w *Watch, end *End) error {
	w.parseLog()
	log := w.log.String()
	if len(end.GetSwitchedOff()) > 0 && strings.Contains(log, "Cannot allocate a kmemleak_object") {
		w.noteGap("kmemleak has run out of memory, and stopped", nil)
	}
	// Lockdep switches itself off at any report. If the log does not say why a
	// checker did in a way that we know, that is a finding in itself.
	for _, checker := range end.GetSwitchedOff() {
		if w.HasGaps() {
			break
		}
		if !w.Has(report.KernelFinding) {
			w.Note(report.NewFinding(report.KernelFinding, checker+": switched itself off", "", log))
		}
		w.noteGap(checker+" has switched itself off, and saw nothing from then on", w.first(report.KernelFinding))
	}
	return nil
}

// readWholeReports is for a report that was read while it was printed, and so lacks the stack that names it.
func (w *Watch) readWholeReports() {
	if len(kernellog.Parse(w.log.String())) > 0 {
		rest, _ := w.Observe(&agentpb.ObserveRequest{RestOfLog: true}) // What has been read stands.
		w.log.WriteString(rest.GetKernelLog())
	}
}

func (w *Watch) parseLog() {
	for _, incident := range kernellog.Parse(w.log.String()) {
		finding := report.NewFinding(report.KernelFinding, incident.Problem, incident.Function, incident.Text)
		// The kernel says this with a warning, from a place that has nothing to do with the cause.
		if strings.Contains(incident.Text, "device driver has pending DMA allocations") {
			finding = report.NewFinding(report.LeakFinding, "leak: DMA mappings", "", incident.Text)
		}
		finding.Frames = incident.Frames
		switch {
		case incident.Blinds:
			w.noteGap("a checker of the kernel's has stopped: "+incident.Title, nil)
			continue
		case w.Owns != nil && !w.Owns(incident.Text):
			continue
		case incident.Fatal:
			w.fatal = cmp.Or(w.fatal, &finding)
		case incident.Stalls:
			w.stall = cmp.Or(w.stall, &finding)
		}
		w.Note(finding)
	}
}

// TakeBetweenSpecs returns the findings for which no spec is to blame. What a monitor has
// missed may be the next spec's too, so the gaps stay.
func (w *Watch) TakeBetweenSpecs() []report.Finding {
	w.parseLog()
	seen := w.Take()
	w.gaps = seen.Blind
	return seen.Findings
}

// NoProbe is the title of the finding that a driver made no device.
const NoProbe = "the driver does not probe"

// NoteUnusable notes that the driver gives no working device. Its log may say why.
func (w *Watch) NoteUnusable(title, detail string) {
	_, _ = w.observe(nil, false) // The inspection tells if the log cannot be read.
	w.noteWithLog(title, detail)
}

// NoteFailedBoot is NoteUnusable for a guest that has gone, with what was seen as its driver loaded.
func (w *Watch) NoteFailedBoot(why, log string, device *wire.DeviceState) {
	w.log.WriteString(log)
	w.parseLog()
	w.noteViolations(device)
	w.noteWithLog(NoProbe, why)
}

func (w *Watch) noteWithLog(title, detail string) {
	const most = 60
	if w.log.Len() > 0 {
		detail += "\nthe kernel's log ends:\n" + tail.Lines(w.log.String(), most)
	}
	w.NoteEnding(report.NewFinding(report.ProbeFinding, title, "", detail))
}
