package run

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/lab"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/target"
)

// prepare builds each guest before anything runs, so that a mistake or a compile error
// comes first. It returns only a [UsageError]: any other is kept for the report.
func (r *Runner) prepare() error {
	if err := r.claimOut(); err != nil {
		return err
	}
	for _, s := range r.subjects {
		if s.target == VMTarget {
			s.vm, s.unprepared = r.Prepare(r.ctx, target.Config{Agent: r.Agent, Plugin: s.Path, Manifest: s.Manifest, MemoryMiB: r.guestMiB, Progress: r.Progress})
		}
		if errors.As(s.unprepared, new(UsageError)) {
			return s.unprepared
		}
	}
	return nil
}

// open makes the subject's lab fit for use, and returns what monitors saw meanwhile.
// Only one lab is open at a time.
func (r *Runner) open(s *subject) ([]report.Finding, error) {
	var findings []report.Finding
	opening := s.lab == nil
	switch {
	case !opening:
	case s.unprepared != nil:
		return nil, s.unprepared
	case s.target == ModelTarget:
		r.closeLabs()
		s.lab = lab.NewModel(r.ctx, s.Path, r.Defect)
	case isMachine(s.target):
		r.closeLabs()
		machines, seen, err := r.OpenMachines(r.ctx, r.Agent, s.Plugin)
		if err != nil {
			return seen, err
		}
		s.lab, findings = machines, seen
	default:
		r.closeLabs()
		_, _ = fmt.Fprintln(r.Progress, "Booting Linux", s.vm.Kernel.Release)
		s.lab = lab.NewVM(r.ctx, s.vm)
	}
	more, err := s.lab.Ready()
	if findings = append(findings, more...); opening && err == nil {
		named := s.stack
		s.stack = s.lab.Stack()
		s.stack.Plugin, s.stack.Target = named.Plugin, named.Target
		_, _ = fmt.Fprintln(r.Progress, s.stack.Describe())
	}
	return findings, err
}

// openFor is open, with the findings put in a report.
func (r *Runner) openFor(into *report.Report, s *subject) error {
	findings, err := r.open(s)
	for _, finding := range findings {
		into.AddFinding(finding)
	}
	return err
}

func (r *Runner) closeLabs() {
	for _, s := range r.subjects {
		if s.lab != nil {
			s.lab.Close()
			s.lab = nil
		}
	}
}

// ready is open for a spec.
func (r *Runner) ready(s *subject) error {
	opening := s.lab == nil
	if opening {
		r.findLeakedMemory()
	}
	findings, err := r.open(s)
	if len(findings) > 0 {
		record{Findings: findings}.attach()
	}
	if opening && err == nil {
		record{Stack: &s.stack}.attach()
	}
	return err
}

func (s *subject) noteInspection(number int, result report.Result) {
	if s.inspected == nil {
		s.inspected = map[int]string{}
	}
	s.inspected[number] = result.Title()
}

// findLeakedMemory scans the lab that is open, whose specs have all ended.
func (r *Runner) findLeakedMemory() {
	for _, s := range r.subjects {
		if s.lab == nil || r.ctx.Err() != nil {
			continue
		}
		if slices.Contains(s.stack.Monitors, agentpb.Kmemleak) {
			_, _ = fmt.Fprintln(r.Progress, "Scanning for leaked memory")
		}
		scan, err := s.lab.FindLeakedMemory()
		entry := record{Subject: s.stack.Name(), Findings: scan.Findings}
		for _, leak := range scan.Leaks {
			leak.Detail = "allocated during " + cmp.Or(s.inspected[leak.Inspection], "no spec") + "\n" + leak.Detail
			entry.Findings = append(entry.Findings, leak.Finding)
		}
		if err != nil && r.ctx.Err() == nil {
			entry.Errors = []string{err.Error()}
		}
		if len(entry.Findings)+len(entry.Errors) > 0 {
			entry.attach()
		}
	}
}
