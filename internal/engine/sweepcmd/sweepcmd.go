// Package sweepcmd is `rdmacheck sweep`: it has package sweep work on each subject, and makes the reports.
package sweepcmd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/engine/sweep"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const (
	// name stands for the suite and the fault of a result.
	name      = "sweep"
	statement = "After any one failure inside a verb, an error is reported, nothing leaks, " +
		"the objects involved still work, a retry succeeds, and everything can be destroyed."
	resetStatement = "After a reset at any one command of a verb, the verb returns, everything can be destroyed, " +
		"nothing leaks, and a new context works."
	exerciseStatement = "After any one failure inside a program, a probe or a removal, " +
		"the kernel does not complain, hang or leak, and the same works again."
)

// Options are the flags that only sweep has.
type Options struct {
	// Verbs is empty for all that are ops, or for the job's programs.
	Verbs, Points []string
	// Jobs is 0 for a guest on each core.
	Jobs int
	// Fault is empty, or device-reset with its options.
	Fault string
}

// reset gives the kind that Fault names.
func (o Options) reset() (wire.Disruption_Kind, error) {
	const fault = "device-reset"
	choices := lists.Map(sweep.Resets, func(kind wire.Disruption_Kind) string { return fault + ":kind=" + kind.Name() })
	switch i := slices.Index(choices, o.Fault); {
	case o.Fault == "":
		return wire.Disruption_NONE, nil
	case o.Fault == fault || i >= 0:
		return sweep.Resets[max(i, 0)], nil
	}
	return 0, usage.Unknown("fault of a sweep", o.Fault, append([]string{fault}, choices...))
}

// chooseVerbs returns the verbs that the names mean.
func chooseVerbs(chosen []string) ([]sweep.Verb, error) {
	if len(chosen) == 0 {
		return sweep.Verbs(), nil
	}
	verbs := allVerbs()
	matching := func(names ...string) []sweep.Verb {
		return lists.Keep(verbs, func(v sweep.Verb) bool { return slices.ContainsFunc(names, v.Matches) })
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

func allVerbs() []sweep.Verb { return append(sweep.Verbs(), sweep.DriverVerbs()...) }

func namesOf(verbs []sweep.Verb) []string {
	return lists.Map(verbs, func(verb sweep.Verb) string { return verb.Name })
}

// check gives the verbs, of which there are none beside programs.
func (o Options) check(j *job.Job) (verbs []sweep.Verb, err error) {
	hasPrograms := len(j.Programs.Workloads) > 0
	if _, err = o.reset(); err == nil && !hasPrograms {
		verbs, err = chooseVerbs(o.Verbs)
	}
	switch watched := j.GuestOptions.GDB || j.GuestOptions.Keep; {
	case err != nil:
		return nil, err
	case j.HasMachine() || j.Peer() != "":
		return nil, usage.Errorf("a sweep crashes kernels and reloads drivers, " +
			"so it runs only on --target model or vm, with no peer")
	case hasPrograms && len(o.Verbs) > 0:
		return nil, usage.Errorf("--verb goes with no program; --case and --point choose within those")
	case len(o.Points) > 0 && slices.ContainsFunc(verbs, func(v sweep.Verb) bool { return !v.IsExercise() }):
		return nil, usage.Errorf("--point goes with a command, --workload, or --verb probe or remove")
	case o.Fault != "" && (hasPrograms || slices.ContainsFunc(verbs, sweep.Verb.IsExercise)):
		return nil, usage.Errorf("a sweep resets the device only in verbs; for a program, use exec or run with --fault")
	case o.Jobs > 1 && watched:
		return nil, usage.Errorf("--gdb and --keep are for one guest at a time, and so go with --jobs 1")
	}
	return verbs, nil
}

// Run sweeps the verbs or the programs. An error means that there is no report.
func Run(j *job.Job, options Options) error {
	verbs, err := options.check(j)
	if err != nil {
		return err
	}
	j.Rules = []report.Rule{{ID: sweep.Rule, Statement: statement}}
	if options.Fault != "" {
		j.Rules[0].Statement, j.Selection["--fault"] = resetStatement, options.Fault
	}
	if verbs == nil || slices.ContainsFunc(verbs, sweep.Verb.IsExercise) {
		j.Parts.Clients, j.Parts.Injector = true, image.IsBuiltHere(j.KernelName())
		j.Rules[0].Statement += " " + exerciseStatement
	}
	if err := j.Start(); err != nil {
		return err
	}
	var turns []*turn
	for _, s := range j.ChangedFirst() {
		t := &turn{Job: j, Options: options, subject: s, chosen: verbs}
		if turns = append(turns, t); verbs == nil {
			var cases []workload.Case
			if cases, t.err = s.Cases(); usage.Is(t.err) {
				return t.err
			}
			t.chosen, j.Selection["cases"] = sweep.OfCases(cases), job.Digest(namesOf(sweep.OfCases(cases)))
		}
		for i, verb := range t.chosen {
			if j.Shard.Has(i) {
				t.own = append(t.own, verb)
			}
		}
		t.own = subjects.RelevantFirst(s, t.own, func(verb sweep.Verb) string { return verb.Name })
	}
	j.Say("Sweeping %d %s, seed %d", len(turns[0].own), map[bool]string{true: "cases", false: "verbs"}[verbs == nil],
		*j.Seed)
	for _, t := range turns {
		for _, round := range j.Rounds() {
			if t.err == nil && j.Context.Err() == nil {
				t.err = t.sweep(round)
			}
		}
		if (errors.Is(t.err, sweep.ErrNoInjection) || errors.Is(t.err, sweep.ErrNoInjector)) && len(turns) == 1 {
			return usage.Errorf("--kernel %s: %w", j.KernelName(), t.err)
		}
		if r := t.update(); t.err == nil && len(options.Points) > 0 && len(r.Faults) > 0 && r.Faults[0].Fired == 0 {
			t.err = errors.New("no point was hit that --point names")
		}
		t.subject.NoteError(t.err)
		j.End(t.subject, t.reach)
	}
	j.Publish("nothing was swept")
	return nil
}

// A turn is one subject's.
type turn struct {
	*job.Job
	Options
	subject *subjects.Subject
	// own are those of the chosen verbs that are this part's.
	chosen, own []sweep.Verb
	begun       []*sweptVerb
	// others belong to no verb.
	others []report.Finding
	// err has ended the turn.
	err error
}

// A sweptVerb's result may yet change, at first use or by a scan.
type sweptVerb struct {
	*sweep.Tally
	round int
	// shown is empty until its first sweep has ended.
	shown report.Verdict
}

func (t *turn) note(findings []report.Finding, err error) error {
	t.others = append(t.others, findings...)
	return err
}

// guests is how many work side by side. The model takes seconds, and gives the same from run to run.
func (t *turn) guests() int {
	if t.subject.VM == nil || t.GuestOptions.GDB || t.GuestOptions.Keep {
		return 1
	}
	t.subject.VM.KeepSpare()
	return cmp.Or(t.Jobs, t.subject.VM.MostAtOnce())
}

func (t *turn) sweep(round int) error {
	s, first := t.subject, len(t.begun)
	if err := t.note(s.Ready()); err != nil {
		return err
	}
	labs := []lab.Lab{s.Lab}
	for range t.guests() - 1 {
		labs = append(labs, s.AnotherLab())
		defer labs[len(labs)-1].Close()
	}
	reset, _ := t.reset() // It has been checked.
	others, err := (&sweep.Sweep{
		Reset:   reset,
		Context: t.Context, Labs: labs, Seed: *t.Seed, Points: t.Points, Rule: s.Rule,
		Origin:  t.ReplayStack(s.Report.Stack),
		Judge:   func(findings []report.Finding, err error) error { return t.note(s.JudgeReady(findings, err)) },
		Repeat:  func(verb sweep.Verb, label string) string { return t.rerun(verb, "--point", label) },
		OnStep:  func(step string) { t.Say("%s", step) },
		OnBegin: func(tally *sweep.Tally) { t.begun = append(t.begun, &sweptVerb{Tally: tally, round: round}) },
		OnTrial: func(tally *sweep.Tally) {
			t.saveIfDue()
			// An exercise may take many minutes.
			if tally.Verb.IsExercise() {
				t.OnStatus(fmt.Sprintf("%s: %d points so far", tally.Verb.Name, tally.Points))
			}
		},
		OnVerb: func(tally *sweep.Tally) {
			verb := t.begun[slices.IndexFunc(t.begun, func(v *sweptVerb) bool { return v.Tally == tally })]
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
		evidence.Statement, evidence.Rerun = statement, cmp.Or(evidence.Rerun, t.rerun(verb.Verb))
		if result.Failure = evidence; verb.Verb.IsExercise() {
			evidence.Statement = exerciseStatement
		} else if t.Fault != "" {
			evidence.Statement = resetStatement
		}
	}
	return result
}

func (t *turn) rerun(verb sweep.Verb, flags ...string) string {
	if verb.Case != nil {
		return t.RerunCase(t.subject, *verb.Case, flags...)
	}
	if t.Fault != "" {
		flags = append(flags, "--fault", t.Fault)
	}
	return t.Rerun(t.subject, append([]string{"--verb", verb.Name}, flags...)...)
}

func (t *turn) reach(entry known.Finding) (passed, partly bool) {
	if slices.ContainsFunc(entry.Rule, func(rule string) bool { return rule != sweep.Rule }) ||
		len(t.Programs.Workloads)+len(t.Points)+len(t.Fault) > 0 {
		return false, true
	}
	var swept []string
	for _, verb := range t.begun {
		if entry.HasVerb(verb.Verb.Name) && verb.shown != "" && !t.result(verb).Verdict.Bad() {
			swept, passed = append(swept, verb.Verb.Name), passed || slices.ContainsFunc(verb.Tried, entry.HasFailure)
		}
	}
	// An entry with no verb is due in a whole sweep, which has no probe.
	due := namesOf(sweep.Verbs())
	if len(entry.Verb) > 0 {
		due = lists.Keep(namesOf(allVerbs()), entry.HasVerb)
	}
	chosen, own := namesOf(t.chosen), namesOf(t.own)
	return passed, slices.ContainsFunc(due, func(verb string) bool {
		return !slices.Contains(chosen, verb) || slices.Contains(own, verb) && !slices.Contains(swept, verb)
	})
}
