// Package replay records what a lab is asked, and shrinks that to the steps that a finding needs.
package replay

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// An Outcome is how one playing of some steps went.
type Outcome struct {
	// Steps are those that were played, and Calls what a [Recorder] saw of that.
	Steps, Calls []*replayfile.Step
	judge.Observation
	KernelLog string
	// Ops are the last calls, for people to read.
	Ops []string
}

// Broken is the outcome of a playing that could not begin.
func Broken(err error) *Outcome {
	return &Outcome{Observation: judge.Observation{Gaps: []judge.Gap{{Reason: err.Error()}}}}
}

// Has reports whether the outcome has the finding that the file is of.
func (o *Outcome) Has(file *replayfile.File) bool {
	_, has := o.Shows(file)
	return has
}

// Shows returns the finding that the file is of, if the outcome has it.
func (o *Outcome) Shows(file *replayfile.File) (report.Finding, bool) {
	i := slices.IndexFunc(o.Findings, func(f report.Finding) bool {
		return report.Printable(f.Title) == file.GetFinding().GetTitle() || f.Title == file.GetTrial().GetTitle()
	})
	if i < 0 {
		return report.Finding{}, false
	}
	return o.Findings[i], true
}
