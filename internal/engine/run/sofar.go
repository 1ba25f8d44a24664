package run

import (
	"fmt"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// soFar returns a subject's report for the saves on the way.
func (r *Runner) soFar(s *subject) *report.Report {
	if s.soFar == nil {
		s.soFar = report.New(*r.Seed, r.Strict)
		s.soFar.Stack = s.stack
	}
	return s.soFar
}

// saveSoFar writes the reports every second, or as seldom as keeps that to a twentieth of the time.
func (r *Runner) saveSoFar(changed *subject) {
	start := time.Now()
	if changed.unsaved = true; r.Out == "" || start.Before(r.nextSave) || len(r.soFar(changed).Results) == 0 {
		return
	}
	var run, unsaved report.Run
	for _, s := range r.subjects {
		if run = append(run, r.soFar(s)); s.unsaved {
			unsaved, s.unsaved = append(unsaved, s.soFar), false
		}
	}
	r.warnUnsaved(r.save(run, r.began, unsaved...))
	r.nextSave = start.Add(max(time.Second, 20*time.Since(start)))
}

func (r *Runner) warnUnsaved(err error) {
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		_, _ = fmt.Fprintln(r.Progress, "The report could not be rewritten, and the last whole one stays:", cause)
	}
}
