package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/internal/known"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/sweep"
)

// A sweep's results stand in the report under these names.
const (
	sweepName      = "sweep"
	sweepRule      = "SWEEP"
	sweepStatement = "After any one failure inside a verb, an error is reported, nothing leaks, " +
		"the objects involved still work, a retry succeeds, and everything can be destroyed."
)

// ChooseVerbs returns the verbs that the names mean, or all for none.
func ChooseVerbs(chosen []string) ([]sweep.Verb, error) {
	verbs := sweep.Verbs()
	for _, name := range chosen {
		if slices.ContainsFunc(verbs, func(verb sweep.Verb) bool { return verb.Matches(name) }) {
			continue
		}
		family, _, _ := strings.Cut(name, "/")
		if kin := slices.DeleteFunc(slices.Clone(verbs), func(verb sweep.Verb) bool { return !verb.Matches(family) }); len(kin) > 0 {
			return nil, Unknown("verb", name, names(kin, func(verb sweep.Verb) string { return verb.Name }))
		}
		return nil, Unknown("verb", name, slices.Compact(names(verbs, sweep.Verb.Family)))
	}
	return slices.DeleteFunc(verbs, func(verb sweep.Verb) bool { return len(chosen) > 0 && !slices.ContainsFunc(chosen, verb.Matches) }), nil
}

// Sweep sweeps the verbs of each plugin on each target. An error means that there is no report.
func (r *Runner) Sweep(ctx context.Context, plugins []Plugin, verbs []sweep.Verb) (err error) {
	if r.HasMachine() || r.Peer() != "" {
		return Usagef("a sweep crashes kernels and reloads drivers, so it runs only on --target model or vm, with no peer")
	}
	var own []sweep.Verb
	for i, verb := range verbs {
		if r.Shard.Has(i) {
			own = append(own, verb)
		}
	}
	verbs = own
	r.ctx, r.total = ctx, len(verbs)*r.rounds()
	if r.subjects, err = r.pair(plugins); err != nil {
		return err
	}
	defer r.closeLabs()
	if err := r.prepare(); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(r.Progress, "Sweeping %d verbs, seed %d\n", len(verbs), *r.Seed)
	r.total *= len(r.subjects)
	began := time.Now()
	var run report.Run
	for _, s := range r.subjects {
		swept := report.New(*r.Seed, r.Strict)
		for round := 0; round < r.rounds() && len(swept.Errors) == 0 && ctx.Err() == nil; round++ {
			switch err := r.sweepSubject(swept, s, verbs, r.roundNumber(round)); {
			case errors.Is(err, sweep.ErrNoInjection) && len(r.subjects) == 1:
				return Usagef("--kernel %s: %w", r.KernelName(), err)
			case err != nil && ctx.Err() == nil:
				swept.Errors = append(swept.Errors, err.Error())
			}
		}
		swept.Stack, swept.Interrupted = s.stack, ctx.Err() != nil
		s.markKnown(swept)
		run = append(run, swept)
	}
	r.publish(run, began, "no verb was swept")
	return nil
}

func (r *Runner) sweepSubject(swept *report.Report, s *subject, verbs []sweep.Verb, round int) error {
	ready := func() error { return r.openFor(swept, s) }
	if err := ready(); err != nil {
		return err
	}
	list := s.knownFor(s.stack)
	// A verb's result may yet change, so only the last word on it is kept.
	shown := map[*sweep.Tally]report.Verdict{}
	tallies, others, err := (&sweep.Sweep{
		Context: r.ctx, Lab: s.lab, Ready: ready, Seed: *r.Seed, Stack: s.stack, Origin: r.replayStack(s),
		OnStep: func(step string) { _, _ = io.WriteString(r.Progress, step+"\n") },
		OnVerb: func(tally *sweep.Tally) {
			result := r.judgeVerb(s, tally, list, round)
			shown[tally] = result.Verdict
			r.OnResult(s.stack, result, r.total)
		},
	}).Run(verbs)
	for _, finding := range others {
		swept.AddFinding(finding)
	}
	for _, tally := range tallies {
		result := r.judgeVerb(s, tally, list, round)
		verdict, finished := shown[tally]
		if !finished && !result.Verdict.Bad() {
			continue
		}
		if result.Verdict.Bad() && result.Verdict != verdict {
			_, _ = fmt.Fprintf(r.Progress, "\n%s\n", result.Explain(report.Brief))
		}
		swept.Results = append(swept.Results, result)
		if tally.Unsupported == "" {
			swept.Sweep = append(swept.Sweep, tally.Counts())
			swept.AddFault(report.Fault{Name: sweepName, Fired: uint64(tally.Failures), Seconds: tally.Seconds})
		}
		for _, finding := range tally.Findings {
			swept.AddFinding(finding.Finding)
		}
	}
	return err
}

// judgeVerb gives the evidence of the first finding that fails the verb.
func (r *Runner) judgeVerb(s *subject, tally *sweep.Tally, list known.List, round int) report.Result {
	result := report.Result{
		Suite: sweepName, Rule: sweepRule, Name: tally.Verb.Name, Fault: sweepName, DecidedBy: "driver", Round: round, Seconds: tally.Seconds, Verdict: report.Pass,
	}
	fail := func(verdict report.Verdict, reason string, evidence sweep.Evidence) {
		if result.Failure == nil {
			result.Verdict, result.Reason = verdict, reason
			rerun := r.rerun(s, "--verb", tally.Verb.Name)
			result.Failure = &report.Failure{Statement: sweepStatement, Ops: evidence.Ops, KernelLog: evidence.KernelLog, Rerun: rerun}
		}
	}
	var excuses []string
	for _, finding := range tally.Findings {
		result.Findings = append(result.Findings, finding.Title)
		if cause, isKnown := list.Finding(finding.Finding); !isKnown || r.Strict {
			fail(report.Fail, finding.Explain(), finding.Evidence)
		} else if !slices.Contains(excuses, cause.Explain()) {
			excuses = append(excuses, cause.Explain())
		}
	}
	for _, breakdown := range tally.Breakdowns {
		fail(report.Error, breakdown.Err.Error(), breakdown.Evidence)
	}
	switch {
	case result.Failure != nil:
	case tally.InDoubt:
		result.Verdict, result.Reason = report.Skipped, tally.Unsupported
	case tally.Unsupported != "":
		result.Verdict, result.Reason = report.Unsupported, tally.Unsupported
	case len(excuses) > 0:
		result.Verdict, result.Reason = report.Deviation, strings.Join(excuses, "\n")
	}
	return result
}
