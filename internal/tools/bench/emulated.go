package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// measureEmulated compares, for each emulated device, the clean SRQ specs that it and the software driver both execute.
func measureEmulated(ctx context.Context, software subject, scratch string, emulated ...subject) error {
	const rounds = 3
	log.Printf("The clean SRQ specs, %d times on each driver, in turn", rounds)
	type figures struct {
		ours, baseline []time.Duration
		stack          string
		shared         int
	}
	all := make([]figures, len(emulated))
	for range rounds {
		theirs, _, err := software.cleanSRQSpecs(ctx, scratch)
		if err != nil {
			return err
		}
		for i, each := range emulated {
			own, outcome, err := each.cleanSRQSpecs(ctx, scratch)
			if err != nil {
				return err
			}
			var ownSum, theirSum time.Duration
			f := &all[i]
			f.stack, f.shared = outcome.Describe(), 0
			for title, took := range own {
				if other, both := theirs[title]; both {
					ownSum, theirSum, f.shared = ownSum+took, theirSum+other, f.shared+1
				}
			}
			f.ours, f.baseline = append(f.ours, ownSum), append(f.baseline, theirSum)
		}
	}
	for _, f := range all {
		printHeading(f.stack)
		compare(fmt.Sprintf("%d clean SRQ specs, against rxe", f.shared), median(f.ours), median(f.baseline), 2)
	}
	return nil
}

// cleanSRQSpecs gives the time of each spec that was executed, by its title.
func (s subject) cleanSRQSpecs(ctx context.Context, out string) (map[string]time.Duration, report.Report, error) {
	if output, err := s.command(ctx, "run", "--suite", "srq", "--fault", run.NoFault, "--seed", "1", "--out", out).
		CombinedOutput(); err != nil {
		return nil, report.Report{}, fmt.Errorf("the run did not pass: %w\n%s", err, output)
	}
	outcome, err := readReport(filepath.Join(out, "report.json"))
	times := map[string]time.Duration{}
	for _, result := range outcome.Results {
		if result.Verdict.Judged() {
			times[result.Title()] = seconds(result.Seconds)
		}
	}
	return times, outcome, err
}
