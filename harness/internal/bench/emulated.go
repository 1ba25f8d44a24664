package main

import (
	"context"
	"fmt"
	"log"
	"path/filepath"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/run"
)

// measureEmulated compares the clean SRQ specs that both drivers execute.
func measureEmulated(ctx context.Context, emulated, software subject, scratch string) error {
	const rounds = 3
	log.Printf("The clean SRQ specs, %d times on each driver, in turn", rounds)
	var ours, baseline []time.Duration
	var stack string
	var shared int
	for range rounds {
		theirs, _, err := software.cleanSRQSpecs(ctx, scratch)
		if err != nil {
			return err
		}
		own, outcome, err := emulated.cleanSRQSpecs(ctx, scratch)
		if err != nil {
			return err
		}
		var ownSum, theirSum time.Duration
		stack, shared = outcome.Describe(), 0
		for title, took := range own {
			if other, both := theirs[title]; both {
				ownSum, theirSum, shared = ownSum+took, theirSum+other, shared+1
			}
		}
		ours, baseline = append(ours, ownSum), append(baseline, theirSum)
	}
	printHeading(stack)
	compare(fmt.Sprintf("%d clean SRQ specs, against rxe", shared), median(ours), median(baseline), 2)
	return nil
}

// cleanSRQSpecs gives the time of each spec that was executed, by its title.
func (s subject) cleanSRQSpecs(ctx context.Context, out string) (map[string]time.Duration, report.Report, error) {
	if output, err := s.command(ctx, "run", "--suite", "srq", "--fault", run.NoFault, "--seed", "1", "--out", out).CombinedOutput(); err != nil {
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
