package monitor

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/monitor/srcline"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/pcap"
)

// evidence is what has been seen since the last inspection.
type evidence struct {
	// Silent says that the machine has stopped answering, although it has not ended.
	Silent bool
	// Disruptions are the kinds that were started.
	Disruptions []string

	findings []report.Finding
	gaps     []judge.Gap
	// log is the kernel's.
	log strings.Builder
	// ended has made a call into the lab fail. fatal has killed a task or the kernel, and
	// stall may keep it from answering.
	ended, fatal, stall *report.Finding
}

// Note takes each finding once.
func (e *evidence) Note(finding report.Finding) {
	if i := slices.IndexFunc(e.findings, finding.Same); i >= 0 {
		e.findings[i].Leaked = max(e.findings[i].Leaked, finding.Leaked)
	} else {
		e.findings = append(e.findings, finding)
	}
}

// NoteEnding is for a finding because of which a call fails.
func (e *evidence) NoteEnding(finding report.Finding) {
	e.Note(finding)
	e.ended = cmp.Or(e.ended, &finding)
}

// noteGap is for a monitor that could not look, although the lab goes on.
func (e *evidence) noteGap(reason string, cause *report.Finding) {
	if !slices.ContainsFunc(e.gaps, func(gap judge.Gap) bool { return gap.Reason == reason }) {
		e.gaps = append(e.gaps, judge.Gap{Reason: reason, Cause: cause})
	}
}

func (e *evidence) first(kinds ...string) *report.Finding {
	for _, finding := range e.findings {
		if slices.Contains(kinds, finding.Kind) {
			return &finding
		}
	}
	return nil
}

// Has reports whether there is a finding of any of the kinds.
func (e *evidence) Has(kinds ...string) bool { return e.first(kinds...) != nil }

// HasGaps reports whether any monitor could not look.
func (e *evidence) HasGaps() bool { return len(e.gaps) > 0 }

// Crashed reports whether the kernel has killed a task or itself.
func (e *evidence) Crashed() bool { return e.fatal != nil }

// Take returns what has been seen since it was last called, with the source line of each frame.
func (w *Watch) Take() Inspection {
	seen := w.take()
	for i := range seen.Findings {
		w.locate(&seen.Findings[i])
	}
	if len(seen.Findings) > 0 {
		seen.KernelLog = w.Lines.Annotate(seen.KernelLog)
	}
	return seen
}

func (w *Watch) locate(f *report.Finding) {
	if name := w.Lines.UsualName(f.Function, f.Frames); name != f.Function {
		f.Function = name
		f.Title = f.Headline()
	}
	f.Sources = w.Lines.Lookup(f.Detail)
	f.Detail = srcline.Annotate(f.Detail, f.Sources)
}

// take ties each breakdown to its cause. A crash explains any, but a hang or a stall only a silence.
func (e *evidence) take() Inspection {
	// Causes come before their consequences.
	rank := func(f report.Finding) int {
		return slices.Index([]bool{f.Kind != report.LeakFinding, !f.InDevice, true}, true)
	}
	slices.SortStableFunc(e.findings, func(a, b report.Finding) int { return rank(a) - rank(b) })
	i := Inspection{Findings: e.findings, Blind: e.gaps, KernelLog: e.log.String(), Disruptions: e.Disruptions,
		ended: cmp.Or(e.ended, e.fatal), lost: e.fatal, stall: e.stall}
	if e.Silent {
		i.lost = cmp.Or(i.lost, e.first(report.HangFinding), e.stall)
		i.ended = cmp.Or(i.ended, i.lost)
	}
	*e = evidence{}
	return i
}

// An Inspection is what the monitors saw during a spec.
type Inspection struct {
	Findings  []report.Finding
	KernelLog string
	// Disruptions are the kinds that were started. Frames are those of a software driver's wire, if one has watched
	// that.
	Disruptions []string
	Frames      []pcap.Frame
	// Broken says why the lab could not finish looking.
	Broken error
	// Blind has each monitor that could not look, although the lab went on.
	Blind []judge.Gap
	// Number counts the lab's inspections.
	Number int
	// Replaced says that the guest has gone, and the next spec gets a new one.
	Replaced bool

	// ended is the finding that made a call into the lab fail, and lost the one behind Broken.
	// stall explains a call that has missed its deadline.
	ended, lost, stall *report.Finding
}

// Blames reports whether a finding has made a call into the lab fail.
func (i Inspection) Blames() bool { return i.ended != nil }

// Join adds what was seen on another machine during the same spec.
func (i *Inspection) Join(other Inspection) {
	i.Findings, i.Blind = append(i.Findings, other.Findings...), append(i.Blind, other.Blind...)
	i.KernelLog += other.KernelLog
	if i.Broken == nil {
		i.Broken, i.lost = other.Broken, other.lost
	}
	i.Number, i.ended, i.stall = other.Number, cmp.Or(i.ended, other.ended), cmp.Or(i.stall, other.stall)
}

// Observation is for the judge. failure is that of the call into the lab that ended the work, or nil.
func (i Inspection) Observation(failure error) judge.Observation {
	o := judge.Observation{Findings: i.Findings, Disruptions: i.Disruptions}
	if i.Broken != nil {
		o.Gaps = append(o.Gaps, gap(i.Broken, i.lost))
	}
	if status.Code(failure) == codes.DeadlineExceeded {
		i.ended = cmp.Or(i.ended, i.stall)
	}
	if failure != nil {
		o.Gaps = append(o.Gaps, gap(failure, i.ended))
	}
	o.Gaps = append(o.Gaps, i.Blind...)
	return o
}

// Err is for work that has no verdict: it is why the monitors have not seen all, or nil.
func (i Inspection) Err() error {
	if i.Broken == nil && len(i.Blind) > 0 {
		return errors.New(i.Blind[0].Reason)
	}
	return i.Broken
}

func gap(err error, cause *report.Finding) judge.Gap {
	return judge.Gap{Reason: err.Error(), Cause: cause, Taints: errors.As(err, new(DeviceError))}
}
