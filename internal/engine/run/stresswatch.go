package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/rdmacheck/rdmacheck/internal/engine/stress"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

const (
	// A run with less than this has shown nothing.
	leastOps, leastCompletions = 1000, 100
	// maxResults bounds the report and its files. Further titles are counted, and have no evidence.
	maxResults = 200
	// maxEvidenceBytes bounds a kernel log.
	maxEvidenceBytes = 256 << 10
	saveEvery        = 15 * time.Second
)

// A watch keeps the report of one subject up to date.
type watch struct {
	*Runner
	StressOptions
	subject *subject
	report  *report.Report
	// dir and save are set with --out.
	dir    string
	save   func() error
	totals *stress.Totals
	// steps has the length of each finding's replay, by its place in the report.
	steps map[int]int

	began, saved, shown time.Time
	share               time.Duration
	unsaved             bool
	stop                context.CancelFunc
}

func (w *watch) run(share time.Duration) {
	s := w.subject
	ready := func() error {
		findings, err := w.open(s)
		if len(findings) > 0 {
			w.note(&stress.Episode{Ruling: judge.Ruling{Findings: findings}})
		}
		return err
	}
	w.began, w.share, w.stop = time.Now(), share, func() {}
	if err := ready(); err != nil {
		w.noteError(w.report, err)
		return
	}
	w.report.Stack, w.began = s.stack, time.Now()
	ctx, stop := context.WithCancel(w.ctx)
	defer stop()
	w.stop = stop
	job := &stress.Stress{
		Context: ctx, Lab: s.lab, Ready: ready, Seed: *w.Seed, Shard: w.Shard, Options: w.Options, Totals: w.totals,
		OnProgress: w.progress,
		OnEpisode:  w.note, Rule: func(o judge.Observation) judge.Ruling { return w.rule(s, o) },
	}
	if !w.Strict {
		job.Known = s.knownFor(s.stack)
	}
	w.noteError(w.report, job.Run(w.began.Add(share)))
	if w.update(); ctx.Err() == nil {
		w.report.Results = append(w.report.Results, w.judgeLoad())
	}
}

func (w *watch) result(name string, verdict report.Verdict) report.Result {
	return report.Result{Suite: report.StressSuite, Rule: stressRule, Name: name, Fault: report.StressSuite,
		DecidedBy: "driver", Verdict: verdict}
}

func (w *watch) judgeLoad() report.Result {
	result, t := w.result("the run carries its load", report.Pass), w.totals
	result.Seconds, result.CutShort = time.Since(w.began).Seconds(), t.CutShort+t.Unscanned
	switch {
	case t.Ops < leastOps || t.Completions < leastCompletions:
		result.Verdict, result.Reason = report.Error,
			fmt.Sprintf("too little load: %d ops and %d completions, where %d and %d are the least", t.Ops,
				t.Completions, leastOps, leastCompletions)
	case 2*t.Abandoned > t.Episodes:
		result.Verdict, result.Reason = report.Error,
			fmt.Sprintf("too little load: %d of %d episodes ended early for want of memory", t.Abandoned, t.Episodes)
	case t.Abandoned+t.CutShort >= t.Episodes:
		result.Verdict, result.Reason = report.Error, "known faults have kept every episode from its end"
	}
	return result
}

func (w *watch) note(e *stress.Episode) {
	evidence := func() *report.Failure {
		rerun := w.rerun(w.subject, "--duration", w.share.String(), "--qps", fmt.Sprint(w.QPs))
		if len(w.Phases) > 0 {
			rerun += " --phase " + strings.Join(w.Phases, ",")
		}
		return &report.Failure{Statement: stressStatement, Ops: e.Ops, KernelLog: clip(e.KernelLog), Rerun: rerun}
	}
	isNew := func(result report.Result) bool {
		return len(w.report.Results) < maxResults &&
			!slices.ContainsFunc(w.report.Results, func(r report.Result) bool {
				return r.Name == result.Name && r.Verdict == result.Verdict
			})
	}
	add := func(result report.Result) {
		w.report.Results, w.unsaved = append(w.report.Results, result), true
		_, _ = fmt.Fprintf(w.Progress, "\n%s\n", result.Explain(report.Brief))
	}
	if e.Ruling.Verdict == report.Error {
		// Its first line says what broke, and its numbers only when.
		name, _, _ := strings.Cut(strings.Map(withoutDigits, e.Ruling.Reason), "\n")
		if result := w.result("the lab broke: "+name, report.Error); isNew(result) {
			result.Reason, result.Failure = clip(e.Ruling.Reason), evidence()
			add(result)
		} else if len(w.report.Results) >= maxResults {
			w.noteError(w.report, errors.New("the lab broke after the report was full"))
		}
	}
	for _, finding := range e.Ruling.Findings {
		finding.Detail = clip(finding.Detail)
		// Each finding is a result of its own.
		ruling := w.judgeOf(w.subject).Rule(judge.Observation{Findings: []report.Finding{finding}})
		result, index := w.result(finding.Title, ruling.Verdict), w.keep(finding, e)
		if !isNew(result) {
			continue
		}
		if e.ByReference && finding.Kind == report.CheckFinding {
			result.DecidedBy = report.ByReference
		}
		if result.Findings, result.Reason = []string{finding.Title}, ruling.Reason; result.Verdict == report.Fail {
			if result.Failure = evidence(); finding.Kind == report.KernelFinding {
				// The whole log may start at the boot. The replay file has it.
				result.Failure.KernelLog = finding.Detail
			}
			if len(e.Steps) > 0 && w.dir != "" {
				result.Failure.Rerun = shellquote.Join(slices.Concat([]string{w.Command[0], "replay",
					filepath.Join(w.dir, report.ReplayName(index))}, w.flagsForReplay(w.subject))...)
			}
			if w.FailFast {
				w.stop()
			}
		}
		add(result)
	}
	w.progress()
}

// keep adds an occurrence to the report, with its replay if that is the shortest so far, and returns its place.
func (w *watch) keep(finding report.Finding, e *stress.Episode) int {
	steps := e.Steps
	if len(w.report.Results) >= maxResults && !slices.ContainsFunc(w.report.Findings, finding.Joins) {
		more := report.NewFinding(finding.Kind, "more findings than a report keeps", "", finding.Title)
		more.Known = finding.Known
		finding, steps = more, nil
	}
	w.report.AddFindings(finding)
	index := slices.IndexFunc(w.report.Findings, finding.Joins)
	if shortest, has := w.steps[index]; len(steps) > 0 && (!has || len(steps) < shortest) {
		file := replayfile.New(finding, clip(e.KernelLog), w.replayStack(w.subject), e.Seed)
		file.Settings, file.Spared, file.Steps = e.Settings, w.totals.Spared, steps
		w.report.Findings[index].Recording, _ = file.Encode() // Its ops have been sent, and its text is printable.
		w.steps[index] = len(steps)
	}
	return index
}

func withoutDigits(r rune) rune {
	if r >= '0' && r <= '9' {
		return -1
	}
	return r
}

func clip(text string) string { return report.Clip(text, maxEvidenceBytes) }

func (w *watch) update() {
	elapsed := time.Since(w.began)
	w.report.Seconds, w.report.Stress, w.report.Faults = elapsed.Seconds(),
		[]report.Stressed{w.totals.After(elapsed)}, nil
	w.report.Spared = w.totals.Uninjected
	for _, name := range slices.Sorted(maps.Keys(w.totals.Fired)) {
		w.report.AddFault(report.Fault{Name: name, Fired: w.totals.Fired[name], Seconds: elapsed.Seconds()})
	}
}

func (w *watch) progress() {
	now, t := time.Now(), w.totals
	if elapsed := now.Sub(w.began); now.Sub(w.shown) > time.Second/4 {
		w.shown = now
		w.OnStatus(fmt.Sprintf("%s: %s of %s, %d episodes, %d ops (%.0f/s), %d completions, %d QPs, %d findings",
			w.subject.stack.Name(), elapsed.Round(time.Second), w.share.Round(time.Second), t.Episodes, t.Ops,
			float64(t.Ops)/elapsed.Seconds(), t.Completions, t.QPs, len(w.report.Findings)))
	}
	if w.save == nil || (!w.unsaved && now.Sub(w.saved) < saveEvery) {
		return
	}
	w.update()
	w.saved, w.unsaved = now, false
	w.warnUnsaved(w.save())
}
