package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/engine/sweep"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A sweep's results stand in the report under these names.
const (
	sweepName      = "sweep"
	sweepRule      = sweep.Rule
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
		if kin := slices.DeleteFunc(slices.Clone(verbs), func(verb sweep.Verb) bool {
			return !verb.Matches(family)
		}); len(kin) > 0 {
			return nil, Unknown("verb", name, names(kin, func(verb sweep.Verb) string { return verb.Name }))
		}
		return nil, Unknown("verb", name, slices.Compact(names(verbs, sweep.Verb.Family)))
	}
	return slices.DeleteFunc(verbs, func(verb sweep.Verb) bool {
		return len(chosen) > 0 && !slices.ContainsFunc(chosen, verb.Matches)
	}), nil
}

// Sweep sweeps the verbs of each plugin on each target. An error means that there is no report.
func (r *Runner) Sweep(ctx context.Context, plugins []Plugin, verbs []sweep.Verb) (err error) {
	if r.HasMachine() || r.Peer() != "" {
		return Usagef(
			"a sweep crashes kernels and reloads drivers, so it runs only on --target model or vm, with no peer")
	}
	var own []sweep.Verb
	for i, verb := range verbs {
		if r.Shard.Has(i) {
			own = append(own, verb)
		}
	}
	all, verbs := verbs, own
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
	r.began = time.Now()
	var run report.Run
	for _, s := range r.subjects {
		swept := &sweeping{Runner: r, subject: s, others: report.New(*r.Seed, r.Strict)}
		for round := 0; round < r.rounds() && err == nil && ctx.Err() == nil; round++ {
			err = swept.sweep(verbs, r.roundNumber(round))
		}
		if errors.Is(err, sweep.ErrNoInjection) && len(r.subjects) == 1 {
			return Usagef("--kernel %s: %w", r.KernelName(), err)
		}
		r.noteError(swept.others, err)
		each := swept.report()
		each.Interrupted, err = ctx.Err() != nil, nil
		r.reviewFindings(each, s, func(entry known.Finding) (bool, bool) { return swept.reach(entry, all, verbs) })
		run = append(run, each)
	}
	r.publish(run, r.began, "no verb was swept")
	return nil
}

// A sweeping is one subject's turn.
type sweeping struct {
	*Runner
	subject *subject
	verbs   []*sweptVerb
	// others has what belongs to no verb.
	others *report.Report
}

// A sweptVerb's result may yet change, at first use or by a scan.
type sweptVerb struct {
	*sweep.Tally
	round int
	// shown is empty until its first sweep has ended.
	shown report.Verdict
}

func (w *sweeping) sweep(verbs []sweep.Verb, round int) error {
	s, first := w.subject, len(w.verbs)
	ready := func() error { return w.openFor(w.others, s) }
	if err := ready(); err != nil {
		return err
	}
	others, err := (&sweep.Sweep{
		Context: w.ctx, Lab: s.lab, Ready: ready, Seed: *w.Seed, Stack: s.stack, Origin: w.replayStack(s),
		Rule:    func(o judge.Observation) judge.Ruling { return w.rule(s, o) },
		OnStep:  func(step string) { _, _ = io.WriteString(w.Progress, step+"\n") },
		OnBegin: func(tally *sweep.Tally) { w.verbs = append(w.verbs, &sweptVerb{Tally: tally, round: round}) },
		OnTrial: w.saveIfDue,
		OnVerb: func() {
			verb := w.verbs[len(w.verbs)-1]
			result := w.result(verb)
			verb.shown = result.Verdict
			w.saveIfDue()
			w.OnResult(s.stack, result, w.total)
		},
	}).Run(verbs)
	w.others.AddFindings(others...)
	for _, verb := range w.verbs[first:] {
		if result := w.result(verb); result.Verdict.Bad() && result.Verdict != verb.shown &&
			(verb.shown != "" || result.Verdict == report.Fail) {
			_, _ = fmt.Fprintf(w.Progress, "\n%s\n", result.Explain(report.Brief))
		}
	}
	return err
}

func (w *sweeping) saveIfDue() {
	if w.Out != "" && !time.Now().Before(w.nextSave) {
		w.report()
		w.saveSoFar(w.subject)
	}
}

// report has a verb that was not swept to its end only if it has failed. A later save has it too.
func (w *sweeping) report() *report.Report {
	swept := report.New(*w.Seed, w.Strict)
	swept.Stack, swept.Errors = w.subject.stack, w.others.Errors
	swept.AddFindings(w.others.Findings...)
	for _, verb := range w.verbs {
		result := w.result(verb)
		if verb.shown == "" && result.Verdict != report.Fail {
			continue
		}
		swept.Results = append(swept.Results, result)
		if verb.Unsupported == "" {
			swept.Sweep = append(swept.Sweep, verb.Counts())
			swept.AddFault(report.Fault{Name: sweepName, Fired: uint64(verb.Failures), Seconds: verb.Seconds})
		}
		swept.AddFindings(verb.Findings()...)
	}
	w.subject.soFar, w.subject.unsaved = swept, true
	return swept
}

func (w *sweeping) result(verb *sweptVerb) report.Result {
	ruling, evidence := verb.Verdict(w.judgeOf(w.subject))
	result := report.Result{
		Suite: sweepName, Rule: sweepRule, Name: verb.Verb.Name, Fault: sweepName, DecidedBy: "driver",
		Round: verb.round, Seconds: verb.Seconds,
		Verdict: ruling.Verdict, Reason: ruling.Reason, CutShort: verb.CutShort, Findings: titles(ruling.Findings),
	}
	if result.Verdict.Bad() {
		result.Failure = &report.Failure{Statement: sweepStatement, Ops: evidence.Ops, KernelLog: evidence.KernelLog,
			Rerun: w.rerun(w.subject, "--verb", verb.Verb.Name)}
	}
	return result
}

// reach takes the verbs that were chosen, and those of them that are this part's.
func (w *sweeping) reach(entry known.Finding, chosen, own []sweep.Verb) (passed, partly bool) {
	if slices.ContainsFunc(entry.Rule, func(rule string) bool { return rule != sweepRule }) {
		return false, true
	}
	has := func(verbs []sweep.Verb, name string) bool {
		return slices.ContainsFunc(verbs, func(verb sweep.Verb) bool { return verb.Name == name })
	}
	var swept []sweep.Verb
	for _, verb := range w.verbs {
		if entry.HasVerb(verb.Verb.Name) && verb.shown != "" && !w.result(verb).Verdict.Bad() {
			swept, passed = append(swept, verb.Verb), passed || slices.ContainsFunc(verb.Tried(), entry.HasFailure)
		}
	}
	return passed, slices.ContainsFunc(sweep.Verbs(), func(verb sweep.Verb) bool {
		return entry.HasVerb(verb.Name) && (!has(chosen, verb.Name) || (has(own, verb.Name) && !has(swept, verb.Name)))
	})
}
