package run

import (
	"cmp"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Each case of a workload is a spec, and so has the faults, shards, rounds and reboots of any other.

// A Console connects a user's command to its user.
type Console struct {
	// Attempt has its input and outputs.
	workload.Attempt
	// Ended is told how each run of it has ended that no fault has killed.
	Ended func(workload.Outcome)
}

func (r *runner) hasPrograms() bool { return len(r.Programs.Workloads) > 0 }

// listCases boots a guest for each subject that needs one for that.
func (r *runner) listCases() (err error) {
	for _, s := range lists.Keep(r.subjects, func(*subject) bool { return r.hasPrograms() }) {
		if s.cases, err = s.Cases(); usage.Is(err) {
			return err
		} else if err != nil {
			// One spec carries the error, as it would that of any lab that does not start.
			s.unlisted, s.cases = err, []workload.Case{{Name: "the list of cases", Workload: r.Programs.Workloads[0]}}
		}
	}
	return nil
}

// suitesOf has one for each workload.
func (r *runner) suitesOf(s *subject) []harness.Suite {
	return lists.Map(r.Programs.Workloads, func(w *workload.Workload) harness.Suite {
		specs := func(*harness.Lab) {
			for _, c := range lists.Keep(s.cases, func(c workload.Case) bool { return c.Workload == w }) {
				ginkgo.It(c.Name, harness.ByDriver, func() { r.play(r.slot.Current(), c) })
			}
		}
		return harness.Suite{Name: w.String(),
			Rules: []harness.Rule{{ID: workload.Rule.ID, Statement: workload.Rule.Statement, Specs: specs}}}
	})
}

// caseOf is nil for a spec that is none.
func (s *subject) caseOf(spec Spec) *workload.Case {
	if i := slices.IndexFunc(s.cases, func(c workload.Case) bool { return c.Name == spec.Name }); i >= 0 {
		return &s.cases[i]
	}
	return nil
}

// startCase ends the spec of one that would not survive a fault of the pass, or needs another device.
func startCase(s *session.Session, c workload.Case, p pass) {
	for _, name := range p.names {
		if !c.Workload.Bears(name) {
			s.NotRun(report.Unsupported, "the workload does not list "+name+" among its faults")
		}
	}
	if lack := c.LackIn(s.Lab.Info()); lack != "" {
		s.NotRun(report.Unsupported, lack)
	}
	s.Start(c.Settings())
}

func (r *runner) play(s *session.Session, c workload.Case) {
	console := cmp.Or(r.Console, &Console{Ended: func(workload.Outcome) {}})
	once := workload.Case.Play
	if staller, isStalled := session.Find[*stalling](s); isStalled {
		once = staller.play
	}
	play := func(how workload.Attempt) workload.Outcome {
		how.Meanwhile, how.IsSpoiled = s.Tick, s.IsSpoiled
		outcome, err := once(c, s.Lab, how)
		s.Note(c.Name + ": " + cmp.Or(outcome.Ending, "it passes"))
		s.BreakOn(err)
		if s.IsSpoiled() {
			s.RecoverFromSpoiling()
			s.BreakOn(c.Reset(s.Lab))
		}
		return outcome
	}
	var outcome workload.Outcome
	killer, isKilled := session.Find[*killing](s)
	if isKilled {
		outcome = killer.kill(console.Attempt, play)
	}
	// A case must pass again. A command is run as often as its user has said, and may never end.
	if !isKilled {
		outcome = play(console.Attempt)
	}
	if outcome.Killed && c.Workload.Command == nil {
		outcome = play(console.Attempt)
	}
	if !outcome.Killed {
		console.Ended(outcome)
	}
	switch {
	case outcome.Verdict == report.Unsupported:
		s.Decline(report.Unsupported, outcome.Ending)
	case outcome.Verdict == report.Error:
		s.CannotJudge(outcome.Explain())
	case outcome.Verdict == report.Fail && !outcome.Killed:
		s.Found(c.Failure(outcome))
	case !outcome.Exit.GetTouchedRdma():
		s.Decline(report.Skipped, workload.Untouched)
	}
}

// hasPassedCase reports whether a case that one of the titles says fails has been judged.
func hasPassedCase(results []report.Result, titles []string) bool {
	return slices.ContainsFunc(results, func(result report.Result) bool {
		return result.Verdict.Judged() && slices.Contains(titles, workload.FailureTitle(result.Name))
	})
}

// roundOf keeps the rounds of a case apart in their draws, since each is meant to meet another moment.
func roundOf(at place) string {
	if at.rule.ID != workload.Rule.ID {
		return ""
	}
	return strings.Repeat("+", at.round)
}
