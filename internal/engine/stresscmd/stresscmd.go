// Package stresscmd is `rdmacheck stress`: it has package stress work on each subject, and keeps the reports up to
// date.
package stresscmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab/sharedhost"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

const (
	statement = "Under random calls and faults, each accepted request completes once and in order " +
		"or is accounted for, payloads are intact, events match what was armed, nothing hangs, " +
		"and resources and capacity return to their baseline."
	// A run with less than this has shown nothing.
	leastOps, leastCompletions = 1000, 100
	// maxResults bounds the report and its files. Further titles are counted, and have no evidence.
	maxResults = 200
	// maxEvidenceBytes bounds a kernel log.
	maxEvidenceBytes = 256 << 10
	saveEvery        = 15 * time.Second
)

// Options are the flags that only stress has.
type Options struct {
	// Duration is shared by the plugins and targets.
	Duration time.Duration
	stress.Options
	FailFast bool
}

// Run stresses each subject in turn. An error means that there is no report.
func Run(j *job.Job, options Options) error {
	if err := cmp.Or(usage.Among("phase", stress.Phases(), options.Phases...), j.RefusePeer("stress")); err != nil {
		return err
	}
	// An episode has other QPs beside those of --qps.
	if most := sharedhost.MaxQPs * 3 / 4; j.HasMachine() && !j.Dedicated() && options.QPs > most {
		return usage.Errorf("on a real machine, --qps above %d needs --dedicated", most)
	}
	j.Rules = []report.Rule{{ID: stress.Rule, Statement: statement}}
	if err := j.Start(); err != nil {
		return err
	}
	options.Duration /= time.Duration(len(j.Subjects))
	j.Say("Stressing %d stacks for %s each, seed %d", len(j.Subjects), options.Duration.Round(time.Second/10), *j.Seed)
	for _, s := range j.ChangedFirst() {
		if j.Context.Err() == nil {
			t := &turn{Job: j, Options: options, subject: s, totals: stress.NewTotals()}
			s.NoteError(t.run())
		}
		// What is random passes no trigger for certain.
		j.End(s, func(known.Finding) (passed, partly bool) { return false, true })
	}
	j.Publish("nothing was stressed")
	return nil
}

// A turn is one subject's.
type turn struct {
	*job.Job
	Options
	subject      *subjects.Subject
	totals       *stress.Totals
	began, shown time.Time
	stop         context.CancelFunc
}

func (t *turn) ready() error {
	findings, err := t.subject.Ready()
	if len(findings) > 0 {
		t.note(&stress.Episode{Ruling: judge.Ruling{Findings: findings}})
	}
	return err
}

func (t *turn) run() error {
	ctx, stop := context.WithCancel(t.Context)
	defer stop()
	// What the first boot shows does not end the turn.
	t.began, t.stop = time.Now(), func() {}
	if err := t.ready(); err != nil {
		return err
	}
	t.began, t.stop = time.Now(), stop
	s := t.subject
	work := &stress.Stress{Context: ctx, Lab: s.Lab, Ready: t.ready, Seed: *t.Seed, Shard: t.Shard, Rule: s.Rule,
		Options: t.Options.Options, Totals: t.totals, OnProgress: t.progress, OnEpisode: t.note}
	if !t.Strict {
		work.Known = s.Judge.Known
	}
	err := work.Run(t.began.Add(t.Duration))
	t.update()
	if why, ok := errors.AsType[stress.UnsupportedError](err); ok {
		result := newResult("the run carries its load")
		result.Verdict, result.Reason = report.Unsupported, why.Error()
		s.Report.Results = append(s.Report.Results, result)
		return nil
	}
	if ctx.Err() == nil {
		s.Report.Results = append(s.Report.Results, judgeLoad(t.totals, time.Since(t.began)))
	}
	return err
}

func newResult(name string) report.Result {
	return report.Result{Suite: report.StressSuite, Rule: stress.Rule, Name: name, Fault: report.StressSuite,
		DecidedBy: report.ByDriver, Verdict: report.Error}
}

func judgeLoad(t *stress.Totals, took time.Duration) report.Result {
	result := newResult("the run carries its load")
	result.Seconds, result.CutShort = took.Seconds(), t.CutShort+t.Unscanned
	switch {
	case t.Ops < leastOps || t.Completions < leastCompletions:
		result.Reason = fmt.Sprintf("too little load: %d ops and %d completions, where %d and %d are the least",
			t.Ops, t.Completions, leastOps, leastCompletions)
	case 2*t.Abandoned > t.Episodes:
		result.Reason = fmt.Sprintf("too little load: %d of %d episodes ended early for want of memory",
			t.Abandoned, t.Episodes)
	case t.Abandoned+t.CutShort >= t.Episodes:
		result.Reason = "known faults have kept every episode from its end"
	default:
		result.Verdict = report.Pass
	}
	return result
}

// note gives each breakdown and each finding that the report has not had a result of its own.
func (t *turn) note(e *stress.Episode) {
	r := t.subject.Report
	before := len(r.Results)
	if e.Ruling.Verdict == report.Error {
		// Its first line says what broke, and its numbers only when.
		result := newResult("the lab broke: " + digits.ReplaceAllString(report.FirstLine(e.Ruling.Reason), ""))
		result.Reason, result.Failure = clip(e.Ruling.Reason), t.evidence(e)
		if before >= maxResults {
			t.subject.NoteError(errors.New("the lab broke after the report was full"))
		}
		t.add(result)
	}
	for _, finding := range e.Ruling.Findings {
		finding.Detail = clip(finding.Detail)
		had := len(r.Findings)
		if index := t.keep(finding, e); index == had {
			t.add(t.resultOf(finding, index, e))
		}
	}
	if len(r.Results) > before {
		t.update()
		t.Save()
	}
	t.progress()
}

var digits = regexp.MustCompile(`\d`)

func clip(text string) string { return report.Clip(text, maxEvidenceBytes) }

func (t *turn) evidence(e *stress.Episode) *report.Failure {
	flags := append(settings.Flag("--phase", strings.Join(t.Phases, ",")),
		"--duration", t.Duration.String(), "--qps", fmt.Sprint(t.QPs))
	return &report.Failure{Statement: statement, Ops: e.Ops, KernelLog: clip(e.KernelLog),
		Rerun: t.Rerun(t.subject, flags...)}
}

func (t *turn) resultOf(finding report.Finding, index int, e *stress.Episode) report.Result {
	result := t.subject.Rule(judge.Observation{Findings: []report.Finding{finding}}).
		Result(newResult(finding.Title))
	if e.ByReference && finding.Kind == report.CheckFinding {
		result.DecidedBy = report.ByReference
	}
	if result.Verdict != report.Fail {
		return result
	}
	result.Failure = t.evidence(e)
	if finding.Kind == report.KernelFinding {
		// The whole log may start at the boot. The replay file has it.
		result.Failure.KernelLog = finding.Detail
	}
	if len(e.Steps) > 0 {
		result.Failure.Rerun = cmp.Or(t.ReplayCommand(t.subject, index), result.Failure.Rerun)
	}
	return result
}

func (t *turn) add(result report.Result) {
	r := t.subject.Report
	same := func(other report.Result) bool { return other.Name == result.Name && other.Verdict == result.Verdict }
	if len(r.Results) >= maxResults || slices.ContainsFunc(r.Results, same) {
		return
	}
	r.Results = append(r.Results, result)
	t.Say("\n%s", result.Explain(report.Brief))
	if t.FailFast && result.Verdict == report.Fail {
		t.stop()
	}
}

// keep adds an occurrence to the report, with its replay if that is the shortest so far, and returns its place.
func (t *turn) keep(finding report.Finding, e *stress.Episode) int {
	r, steps := t.subject.Report, e.Steps
	if len(r.Results) >= maxResults && !slices.ContainsFunc(r.Findings, finding.Joins) {
		more := report.NewFinding(finding.Kind, "more findings than a report keeps", "", finding.Title)
		more.Known = finding.Known
		finding, steps = more, nil
	}
	r.AddFindings(finding)
	index := slices.IndexFunc(r.Findings, finding.Joins)
	if kept := &r.Findings[index]; len(steps) > 0 && kept.Wants(len(steps)) {
		file := replayfile.New(finding, clip(e.KernelLog), t.ReplayStack(r.Stack), e.Seed)
		file.Settings, file.Spared, file.Steps = e.Settings, t.totals.Spared, steps
		kept.Recording, _ = file.Encode() // Its ops have been sent, and its text is printable.
		kept.Steps = len(steps)
	}
	return index
}

func (t *turn) update() {
	r, elapsed := t.subject.Report, time.Since(t.began)
	r.Stress, r.Spared, r.Faults = []report.Stressed{t.totals.After(elapsed)}, t.totals.Uninjected, []report.Fault{}
	for _, name := range slices.Sorted(maps.Keys(t.totals.Fired)) {
		r.AddFaults(report.Fault{Name: name, Fired: t.totals.Fired[name], Seconds: elapsed.Seconds()})
	}
}

func (t *turn) progress() {
	if time.Since(t.shown) > time.Second/4 {
		t.shown = time.Now()
		r, n, elapsed := t.subject.Report, t.totals, time.Since(t.began)
		t.OnStatus(fmt.Sprintf("%s: %s of %s, %d episodes, %d ops (%.0f/s), %d completions, %d QPs, %d findings",
			r.Name(), elapsed.Round(time.Second), t.Duration.Round(time.Second), n.Episodes, n.Ops,
			float64(n.Ops)/elapsed.Seconds(), n.Completions, n.QPs, len(r.Findings)))
	}
	if t.SaveDue(saveEvery) {
		t.update()
		t.Save()
	}
}
