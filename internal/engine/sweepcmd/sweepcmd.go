// Package sweepcmd is `rdmacheck sweep`: it has package sweep work on each subject, and makes the reports.
package sweepcmd

import (
	"errors"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/engine/sweep"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const (
	// name stands for the suite and the fault of a result.
	name      = "sweep"
	statement = "After any one failure inside a verb, an error is reported, nothing leaks, " +
		"the objects involved still work, a retry succeeds, and everything can be destroyed."
)

// ChooseVerbs returns the verbs that the names mean, or all for none.
func ChooseVerbs(chosen []string) ([]sweep.Verb, error) {
	verbs := sweep.Verbs()
	matching := func(names ...string) []sweep.Verb {
		return lists.Keep(verbs, func(v sweep.Verb) bool {
			return len(names) == 0 || slices.ContainsFunc(names, v.Matches)
		})
	}
	for _, name := range chosen {
		if family := matching(report.FamilyOf(name)); len(family) == 0 {
			return nil, usage.Unknown("verb", name, slices.Compact(lists.Map(verbs, sweep.Verb.Family)))
		} else if len(matching(name)) == 0 {
			return nil, usage.Unknown("verb", name, namesOf(family))
		}
	}
	return matching(chosen...), nil
}

func namesOf(verbs []sweep.Verb) []string {
	return lists.Map(verbs, func(verb sweep.Verb) string { return verb.Name })
}

// Run sweeps the verbs. An error means that there is no report.
func Run(j *job.Job, chosen []sweep.Verb) error {
	if j.HasMachine() || j.Peer() != "" {
		return usage.Errorf("a sweep crashes kernels and reloads drivers, " +
			"so it runs only on --target model or vm, with no peer")
	}
	var own []sweep.Verb
	for i, verb := range chosen {
		if j.Shard.Has(i) {
			own = append(own, verb)
		}
	}
	j.Rules = []report.Rule{{ID: sweep.Rule, Statement: statement}}
	if err := j.Start(); err != nil {
		return err
	}
	j.Say("Sweeping %d verbs, seed %d", len(own), *j.Seed)
	for _, s := range j.ChangedFirst() {
		t := &turn{Job: j, subject: s, chosen: chosen,
			own: subjects.RelevantFirst(s, own, func(verb sweep.Verb) string { return verb.Name })}
		var err error
		for _, round := range j.Rounds() {
			if err == nil && j.Context.Err() == nil {
				err = t.sweep(round)
			}
		}
		if errors.Is(err, sweep.ErrNoInjection) && len(j.Subjects) == 1 {
			return usage.Errorf("--kernel %s: %w", j.KernelName(), err)
		}
		t.update()
		s.NoteError(err)
		j.End(s, t.reach)
	}
	j.Publish("no verb was swept")
	return nil
}

// A turn is one subject's.
type turn struct {
	*job.Job
	subject *subjects.Subject
	// own are those of the chosen verbs that are this part's.
	chosen, own []sweep.Verb
	begun       []*sweptVerb
	// others belong to no verb.
	others []report.Finding
}

// A sweptVerb's result may yet change, at first use or by a scan.
type sweptVerb struct {
	*sweep.Tally
	round int
	// shown is empty until its first sweep has ended.
	shown report.Verdict
}

func (t *turn) ready() error {
	findings, err := t.subject.Ready()
	t.others = append(t.others, findings...)
	return err
}

func (t *turn) sweep(round int) error {
	s, first := t.subject, len(t.begun)
	if err := t.ready(); err != nil {
		return err
	}
	others, err := (&sweep.Sweep{
		Context: t.Context, Lab: s.Lab, Ready: t.ready, Seed: *t.Seed, Rule: s.Rule,
		Origin:  t.ReplayStack(s.Report.Stack),
		OnStep:  func(step string) { t.Say("%s", step) },
		OnBegin: func(tally *sweep.Tally) { t.begun = append(t.begun, &sweptVerb{Tally: tally, round: round}) },
		OnTrial: t.saveIfDue,
		OnVerb: func() {
			verb := t.begun[len(t.begun)-1]
			result := t.result(verb)
			verb.shown = result.Verdict
			t.saveIfDue()
			t.OnResult(s.Report.Stack, result, len(t.own)*len(t.Rounds())*len(t.Subjects))
		},
	}).Run(t.own)
	t.others = append(t.others, others...)
	for _, verb := range t.begun[first:] {
		result := t.result(verb)
		if result.Verdict != verb.shown && (result.Verdict == report.Fail || result.Verdict.Bad() && verb.shown != "") {
			t.Say("\n%s", result.Explain(report.Brief))
		}
	}
	return err
}

func (t *turn) saveIfDue() {
	if t.SaveDue(time.Second) && len(t.update().Results) > 0 {
		t.Save()
	}
}

// update makes the report anew. It has a verb that was not swept to its end only if that has failed.
func (t *turn) update() *report.Report {
	r := t.subject.NewReport()
	r.AddFindings(t.others...)
	for _, verb := range t.begun {
		result := t.result(verb)
		if verb.shown == "" && result.Verdict != report.Fail {
			continue
		}
		r.Results = append(r.Results, result)
		if verb.Unsupported == "" {
			r.Sweep = append(r.Sweep, verb.Counts())
			r.AddFaults(report.Fault{Name: name, Fired: uint64(verb.Failures), Seconds: verb.Seconds})
		}
		r.AddFindings(verb.Findings()...)
	}
	return r
}

func (t *turn) result(verb *sweptVerb) report.Result {
	ruling, evidence := verb.Verdict(t.subject.Judge)
	result := ruling.Result(report.Result{Suite: name, Rule: sweep.Rule, Name: verb.Verb.Name, Fault: name,
		DecidedBy: report.ByDriver, Round: verb.round, Seconds: verb.Seconds})
	result.CutShort = verb.CutShort
	if result.Verdict.Bad() {
		evidence.Statement, evidence.Rerun = statement, t.Rerun(t.subject, "--verb", verb.Verb.Name)
		result.Failure = evidence
	}
	return result
}

func (t *turn) reach(entry known.Finding) (passed, partly bool) {
	if slices.ContainsFunc(entry.Rule, func(rule string) bool { return rule != sweep.Rule }) {
		return false, true
	}
	var swept []string
	for _, verb := range t.begun {
		if entry.HasVerb(verb.Verb.Name) && verb.shown != "" && !t.result(verb).Verdict.Bad() {
			swept, passed = append(swept, verb.Verb.Name), passed || slices.ContainsFunc(verb.Tried, entry.HasFailure)
		}
	}
	chosen, own := namesOf(t.chosen), namesOf(t.own)
	return passed, slices.ContainsFunc(lists.Keep(namesOf(sweep.Verbs()), entry.HasVerb), func(verb string) bool {
		return !slices.Contains(chosen, verb) || slices.Contains(own, verb) && !slices.Contains(swept, verb)
	})
}
