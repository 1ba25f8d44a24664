package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress"
	"github.com/rdmacheck/rdmacheck/internal/engine/sweep"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// ReplayOptions are the flags that only replay has.
type ReplayOptions struct {
	Shrink, EmitC bool
	// ShrinkTime bounds the shrinking.
	ShrinkTime time.Duration
	// Stem starts the path of each file that is written.
	Stem string
}

// A replayer plays files on one subject.
type replayer struct {
	*Runner
	subject *subject
	// calls and last are those of the latest playing, or of the latest that showed the finding.
	calls  []*replayfile.Step
	last   *replay.Outcome
	hasHit bool
	// lacking is what the file needs, and the stack is without.
	lacking []string
}

// Replay reruns a finding, and returns the exit status.
func (r *Runner) Replay(ctx context.Context, plugins []Plugin, file *replayfile.File,
	options ReplayOptions) (status int, err error) {
	if r.ctx = ctx; r.HasMachine() && file.GetTrial() != nil {
		return 0, Usagef("a finding of a sweep is replayed only on --target model or vm")
	}
	if r.subjects, err = r.pair(plugins); err != nil {
		return 0, err
	}
	defer r.closeLabs()
	p := &replayer{Runner: r, subject: r.subjects[0]}
	if err := r.prepare(); err != nil {
		return 0, err
	}
	if err := p.ready(); err != nil {
		return 0, err
	}
	p.lacking = replay.Lacking(file, p.subject.lab)
	p.say("Replaying %d steps for: %s", len(file.GetSteps()), file.GetFinding().GetTitle())
	rate, verdict, err := p.measure(file)
	if err != nil {
		return 0, err
	}
	if options.Shrink && rate == 0 {
		p.say("What does not show cannot be shrunk; a rare race needs a larger --repeat.")
	} else if options.Shrink {
		if file, err = p.shrink(file, rate, options); err != nil {
			return 0, err
		}
	}
	if options.EmitC {
		if err := p.emit(file, options.Stem+"-repro"); err != nil {
			return 0, err
		}
	}
	if p.subject.stack.Evidence == report.ModelEvidence {
		p.say("That is the model, and says nothing of any driver.")
	}
	return verdict.ExitStatus(), nil
}

func (p *replayer) say(format string, arguments ...any) {
	_, _ = fmt.Fprintln(p.Progress, report.Printable(fmt.Sprintf(format, arguments...)))
}

func (p *replayer) ready() error {
	_, err := p.open(p.subject)
	return err
}

func (p *replayer) play(file *replayfile.File) (outcome *replay.Outcome, calls []*replayfile.Step) {
	if err := p.ready(); err != nil {
		return replay.Broken(err), nil
	}
	recorder := &replay.Recorder{Lab: p.subject.lab}
	if file.GetTrial() != nil {
		outcome = sweep.Replay(recorder, p.ready, file)
	} else {
		outcome = &stress.Replay(p.ctx, recorder, file).Outcome
	}
	if file.NeedsScan() {
		scan := recorder.Leaks().ScanMemory()
		for _, leak := range scan.Leaks {
			outcome.Findings = append(outcome.Findings, leak.Finding)
		}
		if outcome.Gaps = append(outcome.Gaps, scan.Unload.Gaps...); len(scan.Unscanned) > 0 {
			outcome.Gaps = append(outcome.Gaps, judge.Gap{Reason: monitor.UnscannedReason})
		}
	}
	return outcome, recorder.Calls
}

// judge answers only for the finding that is sought. No known list has a say in whether that has shown.
func (p *replayer) judge(file *replayfile.File, outcome *replay.Outcome) judge.Ruling {
	var o judge.Observation
	if shown, hit := outcome.Shows(file); hit {
		o.Findings = []report.Finding{shown}
	}
	if len(p.lacking) > 0 {
		o.Gaps = []judge.Gap{{Reason: "it needs what this stack lacks: " + strings.Join(p.lacking, ", ")}}
	}
	o.Gaps = append(o.Gaps, outcome.Gaps...)
	if steps := len(file.GetSteps()); steps == 0 {
		o.Gaps = append(o.Gaps, judge.Gap{Reason: "the file has no step"})
	} else if skipped := steps - len(outcome.Steps); skipped > 0 {
		o.Gaps = append(o.Gaps,
			judge.Gap{Reason: fmt.Sprintf("%d of its %d steps could not be played", skipped, steps)})
	}
	return judge.Judge{}.Rule(o)
}

// measure returns the hit rate, and the verdict of all playings. One that is neither a hit nor whole does not count.
func (p *replayer) measure(file *replayfile.File) (rate float64, verdict judge.Ruling, err error) {
	rulings, others := map[report.Verdict][]judge.Ruling{}, map[string]int{}
	for round := 0; round < p.rounds() && p.ctx.Err() == nil; round++ {
		outcome, calls := p.play(file)
		ruling := p.judge(file, outcome)
		rulings[ruling.Verdict] = append(rulings[ruling.Verdict], ruling)
		if hit := ruling.Verdict == report.Fail; hit || !p.hasHit {
			p.calls, p.last, p.hasHit = calls, outcome, hit
		}
		shown, _ := outcome.Shows(file)
		for _, title := range titles(outcome.Findings) {
			if title != shown.Title {
				others[title]++
			}
		}
	}
	if err := p.ctx.Err(); err != nil {
		return 0, verdict, err
	}
	hits, misses, partial := rulings[report.Fail], rulings[report.Pass], rulings[report.Error]
	if rounds := len(hits) + len(misses); rounds > 0 {
		rate = float64(len(hits)) / float64(rounds)
		p.say("Hit rate: %d of %d (%.0f%%)", len(hits), rounds, 100*rate)
	}
	for _, title := range slices.Sorted(maps.Keys(others)) {
		p.say("Also seen, %d times: %s", others[title], title)
	}
	if len(partial) > 0 {
		p.say("%d of %d playings show nothing, since %s", len(partial), p.rounds(), partial[0].Reason)
	}
	switch {
	case len(hits) > 0:
		return rate, hits[0], nil
	case len(partial) >= len(misses):
		p.say("This replay has not shown that the bug is gone.")
		return 0, partial[0], nil
	}
	return 0, misses[0], nil
}

func (p *replayer) shrink(file *replayfile.File, rate float64, options ReplayOptions) (*replayfile.File, error) {
	// So many tries miss a candidate that is as good as the file one time in ten.
	const miss, mostTries = 0.1, 20
	tries := int(min(max(math.Ceil(math.Log(miss)/math.Log(1-rate)), 1), mostTries))
	ctx, cancel := context.WithTimeout(p.ctx, options.ShrinkTime)
	defer cancel()
	path := options.Stem + ".min.json"
	var unsaved error
	save := func(best *replayfile.File) {
		var encoded []byte
		if encoded, unsaved = best.Encode(); unsaved == nil {
			unsaved = renameio.WriteFile(path, encoded, 0o644)
		}
	}
	if save(file); unsaved != nil {
		return nil, Usagef("--out: %w", unsaved)
	}
	hasCause := slices.ContainsFunc(file.GetSteps(), (*replayfile.Step).GetCause)
	before, reported := len(file.GetSteps()), time.Now()
	best := replay.Shrink(ctx, file, func(candidate *replayfile.File) ([]*replayfile.Step, bool) {
		for range tries {
			outcome, calls := p.play(candidate)
			if !outcome.Has(file) {
				continue
			}
			if hasCause {
				// Steps that are missing may give the same symptom on any driver.
				if control, _ := p.play(sweep.Control(candidate)); control.Has(file) {
					return nil, false
				}
			}
			p.calls, p.last = calls, outcome
			return outcome.Steps, true
		}
		return nil, false
	}, func(best *replayfile.File) {
		if save(best); time.Since(reported) > 10*time.Second {
			reported = time.Now()
			p.say("  %d steps so far", len(best.GetSteps()))
		}
	})
	if unsaved != nil {
		return nil, unsaved
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		p.say("The time for shrinking is over; shrink the result to go on.")
	}
	p.say("Shrunk from %d to %d steps, in %s", before, len(best.GetSteps()), path)
	_, _, err := p.measure(best)
	return best, err
}
