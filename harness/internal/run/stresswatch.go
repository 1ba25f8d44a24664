package run

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/rdmacheck/rdmacheck/harness/internal/known"
	"github.com/rdmacheck/rdmacheck/harness/internal/replay"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/stress"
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
	known  known.List
	// steps has the length of each finding's replay.
	steps map[string]int

	began, saved, shown time.Time
	share               time.Duration
	unsaved             bool
	stop                context.CancelFunc
}

func (w *watch) run(share time.Duration) {
	s := w.subject
	var boots []report.Finding
	ready := func() error {
		findings, err := w.open(s)
		boots = append(boots, findings...)
		return err
	}
	if err := ready(); err != nil {
		for _, finding := range boots {
			w.report.AddFinding(finding)
		}
		w.report.Errors = append(w.report.Errors, err.Error())
		return
	}
	w.report.Stack, w.known, w.began, w.share = s.stack, s.knownFor(s.stack), time.Now(), share
	ctx, stop := context.WithCancel(w.ctx)
	defer stop()
	w.stop = stop
	job := &stress.Stress{
		Context: ctx, Lab: s.lab, Ready: ready, Seed: *w.Seed, Shard: w.Shard, Options: w.Options, Totals: w.totals, OnProgress: w.progress,
		OnEpisode: func(e *stress.Episode) {
			w.note(&stress.Episode{Outcome: replay.Outcome{Findings: boots}})
			boots = nil
			w.note(e)
		},
	}
	if !w.Strict {
		job.Known = w.known
	}
	if err := job.Run(w.began.Add(share)); err != nil {
		w.report.Errors = append(w.report.Errors, err.Error())
	}
	if w.update(); ctx.Err() == nil {
		w.report.Results = append(w.report.Results, w.judgeLoad())
	}
}

func (w *watch) result(name string, verdict report.Verdict) report.Result {
	return report.Result{Suite: report.StressSuite, Rule: stressRule, Name: name, Fault: report.StressSuite, DecidedBy: "driver", Verdict: verdict}
}

func (w *watch) judgeLoad() report.Result {
	result, t := w.result("the run carries its load", report.Pass), w.totals
	result.Seconds = time.Since(w.began).Seconds()
	switch {
	case t.Ops < leastOps || t.Completions < leastCompletions:
		result.Verdict, result.Reason = report.Error, fmt.Sprintf("too little load: %d ops and %d completions, where %d and %d are the least", t.Ops, t.Completions, leastOps, leastCompletions)
	case 2*t.Abandoned > t.Episodes:
		result.Verdict, result.Reason = report.Error, fmt.Sprintf("too little load: %d of %d episodes ended early for want of memory", t.Abandoned, t.Episodes)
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
	isNew := func(name string) bool {
		return len(w.report.Results) < maxResults && !slices.ContainsFunc(w.report.Results, func(r report.Result) bool { return r.Name == name })
	}
	add := func(result report.Result) {
		w.report.Results, w.unsaved = append(w.report.Results, result), true
		_, _ = fmt.Fprintf(w.Progress, "\n%s\n", result.Explain(report.Brief))
	}
	if e.Broken != nil {
		// Its first line says what broke, and its numbers only when.
		name, _, _ := strings.Cut(strings.Map(withoutDigits, e.Broken.Error()), "\n")
		if result := w.result("the lab broke: "+name, report.Error); isNew(result.Name) {
			result.Reason, result.Failure = clip(e.Broken.Error()), evidence()
			add(result)
		}
	}
	for _, finding := range e.Findings {
		cause, isKnown := w.known.Finding(finding)
		first := isNew(finding.Title)
		if finding.Known, finding.Detail = isKnown, clip(finding.Detail); len(w.report.Results) >= maxResults && w.steps[finding.Title] == 0 {
			finding = report.Finding{Kind: finding.Kind, Title: "more findings than a report keeps", Count: 1, Known: false, Detail: finding.Title}
			e.Steps = nil
		}
		w.report.AddFinding(finding)
		index := slices.IndexFunc(w.report.Findings, func(f report.Finding) bool { return f.Title == finding.Title })
		if shortest, has := w.steps[finding.Title]; len(e.Steps) > 0 && (!has || len(e.Steps) < shortest) {
			file := replay.New(finding, clip(e.KernelLog), w.replayStack(w.subject), e.Seed)
			file.Settings, file.Spared, file.Steps = e.Settings, w.totals.Spared, e.Steps
			w.report.Findings[index].Recording, _ = file.Encode() // Its ops have been sent, and its text is printable.
			w.steps[finding.Title] = len(e.Steps)
		}
		if !first {
			continue
		}
		result := w.result(finding.Title, report.Deviation)
		if result.Findings, result.Reason = []string{finding.Title}, cause.Explain(); !isKnown || w.Strict {
			result.Verdict, result.Reason, result.Failure = report.Fail, finding.Explain(), evidence()
			if finding.Kind == report.KernelFinding {
				// The whole log may start at the boot. The replay file has it.
				result.Failure.KernelLog = finding.Detail
			}
			if len(e.Steps) > 0 && w.dir != "" {
				result.Failure.Rerun = shellquote.Join(slices.Concat([]string{w.Command[0], "replay", filepath.Join(w.dir, report.ReplayName(index))}, w.flagsForReplay(w.subject))...)
			}
			if w.FailFast {
				w.stop()
			}
		}
		add(result)
	}
	w.progress()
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
	w.report.Seconds, w.report.Stress, w.report.Faults = elapsed.Seconds(), []report.Stressed{w.totals.After(elapsed)}, nil
	for _, name := range slices.Sorted(maps.Keys(w.totals.Fired)) {
		w.report.AddFault(report.Fault{Name: name, Fired: w.totals.Fired[name], Seconds: elapsed.Seconds()})
	}
}

func (w *watch) progress() {
	now, t := time.Now(), w.totals
	if elapsed := now.Sub(w.began); now.Sub(w.shown) > time.Second/4 {
		w.shown = now
		w.OnStatus(fmt.Sprintf("%s: %s of %s, %d episodes, %d ops (%.0f/s), %d completions, %d QPs, %d findings",
			w.subject.stack.Name(), elapsed.Round(time.Second), w.share.Round(time.Second), t.Episodes, t.Ops, float64(t.Ops)/elapsed.Seconds(), t.Completions, t.QPs, len(w.report.Findings)))
	}
	if w.save == nil || (!w.unsaved && now.Sub(w.saved) < saveEvery) {
		return
	}
	w.update()
	w.saved, w.unsaved = now, false
	if err := w.save(); err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		_, _ = fmt.Fprintln(w.Progress, "The report could not be rewritten, and the last whole one stays:", cause)
	}
}
