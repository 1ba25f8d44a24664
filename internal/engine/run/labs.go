package run

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// prepare builds each guest before anything runs, so that a mistake or a compile error
// comes first. It returns only a [UsageError]: any other is kept for the report.
func (r *Runner) prepare() error {
	if err := r.claimOut(); err != nil {
		return err
	}
	for _, s := range r.subjects {
		if s.target == VMTarget {
			s.vm, s.unprepared = r.Prepare(r.ctx, target.Config{Agent: r.Agent, Plugin: s.Path, Manifest: s.Manifest,
				MemoryMiB: r.guestMiB, Progress: r.Progress})
		}
		if errors.As(s.unprepared, new(UsageError)) {
			return s.unprepared
		}
	}
	return nil
}

// errDriverFailed ends a subject's turn. It is no error of the lab, and a finding says the rest.
var errDriverFailed = errors.New("the driver gives no working device")

// open makes the subject's lab fit for use, and returns what monitors saw meanwhile.
func (r *Runner) open(s *subject) ([]report.Finding, error) {
	findings, err := r.start(s)
	ruling := r.rule(s, judge.Observation{Findings: findings})
	if errors.As(err, new(lab.DriverError)) && ruling.Verdict == report.Fail {
		err = fmt.Errorf("%w: %w", errDriverFailed, err)
	}
	return ruling.Findings, err
}

// rule is the judge's, and notes the entries that were met.
func (r *Runner) rule(s *subject, o judge.Observation) judge.Ruling {
	ruling := r.judgeOf(s).Rule(o)
	s.meet(ruling.Met)
	return ruling
}

func (s *subject) meet(origins []string) {
	for _, origin := range origins {
		s.met[origin] = true
	}
}

// noteError is for what has ended a subject's turn, or a part of it.
func (r *Runner) noteError(into *report.Report, err error) {
	if err != nil && r.ctx.Err() == nil && !errors.Is(err, errDriverFailed) &&
		!slices.Contains(into.Errors, err.Error()) {
		into.Errors = append(into.Errors, err.Error())
	}
}

// start keeps only one lab open at a time.
func (r *Runner) start(s *subject) ([]report.Finding, error) {
	var findings []report.Finding
	opening := s.lab == nil
	switch {
	case !opening:
	case s.unprepared != nil:
		return nil, s.unprepared
	case s.target == ModelTarget:
		r.closeLabs()
		s.lab = lab.New(r.ctx, target.NewModel(s.Path, r.Defect))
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
		s.lab = lab.New(r.ctx, s.vm)
	}
	more, err := s.lab.Ready()
	if findings = append(findings, more...); opening && err == nil {
		named := s.stack
		s.stack = s.lab.Info().Stack
		s.stack.Plugin, s.stack.Target = named.Plugin, named.Target
		_, _ = fmt.Fprintln(r.Progress, s.stack.Describe())
	}
	return findings, err
}

// openFor is open, with the findings put in a report.
func (r *Runner) openFor(into *report.Report, s *subject) error {
	findings, err := r.open(s)
	into.AddFindings(findings...)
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
		r.note(s, record{Findings: findings})
	}
	if opening && err == nil {
		r.note(s, record{Stack: &s.stack})
	}
	return err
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
		scan := s.lab.Leaks().ScanMemory()
		unload := r.rule(s, scan.Unload)
		entry := record{Subject: s.stack.Name(), Findings: unload.Findings}
		if unload.Verdict == report.Error && r.ctx.Err() == nil {
			entry.Errors = []string{unload.Reason}
		}
		for _, leak := range scan.Leaks {
			spec, during := s.inspected[leak.Inspection], "no spec"
			if spec.Rule != "" {
				during = spec.Title()
			}
			leak.Detail = "allocated during " + during + "\n" + leak.Detail
			entry.Findings = append(entry.Findings,
				r.rule(s, judge.Observation{Rule: spec.Rule, Findings: []report.Finding{leak.Finding}}).Findings...)
		}
		for _, unscanned := range scan.Unscanned {
			if spec, ok := s.inspected[unscanned.Inspection]; ok {
				gap := judge.Gap{Reason: monitor.UnscannedReason, Cause: unscanned.Cause}
				spec.Verdict, spec.Reason, spec.CutShort = r.rule(s,
					judge.Observation{Rule: s.inspected[unscanned.LostIn].Rule, Gaps: []judge.Gap{gap}}).Outcome()
				entry.Unscanned = append(entry.Unscanned, spec)
			}
		}
		r.note(s, entry)
	}
}
