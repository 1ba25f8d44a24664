package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/formatter"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/engine/contract"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/specs/srqpool"
)

const (
	poolPart, poolRules = "pool", "rules"
	// poolTimeout is for specs that take well under a second, unless the pool deadlocks.
	poolTimeout = 20 * time.Second
)

// checkPool runs the pool's specs on the model, where only the plugin's own pool can fail them.
// They are part of the contract, so it does not matter whether the program has that suite.
func checkPool(ctx context.Context, path string) contract.Outcome {
	ctx, cancel := context.WithTimeout(ctx, poolTimeout)
	defer cancel()
	outcome := contract.Outcome{Part: poolPart, Name: poolRules,
		Promise: "The plugin's SRQ pool passes `rdmacheck run --suite srqpool` on the model."}
	r, err := runPoolSpecs(ctx, path)
	if err != nil {
		outcome.Breach = err
		return outcome
	}
	outcome.Breach = firstOfEachRule(r.Results)
	judged := slices.ContainsFunc(r.Results, func(result report.Result) bool { return result.Verdict.Judged() })
	if ctx.Err() != nil {
		outcome.Breach = errors.Join(outcome.Breach,
			fmt.Errorf("the specs had not ended after %s, as if the pool were deadlocked", poolTimeout))
	} else if outcome.Breach == nil && !judged {
		outcome.Note = "not checked, since the model has no SRQs"
	}
	return outcome
}

// firstOfEachRule gives one failure for each rule that has any.
func firstOfEachRule(results []report.Result) (err error) {
	told := map[string]bool{}
	for _, result := range results {
		if result.Verdict.Bad() && !told[result.Rule] {
			told[result.Rule] = true
			// After a panic, the stack follows an empty line.
			reason, _, _ := strings.Cut(result.Reason, "\n\n")
			err = errors.Join(err, fmt.Errorf("%s %s: %.300s", result.Rule, result.Name, reason))
		}
	}
	return err
}

func runPoolSpecs(ctx context.Context, path string) (r *report.Report, err error) {
	settings := run.Settings{Where: run.Where{Targets: []string{run.ModelTarget}}, Seed: new(uint64(1))}
	plan, err := run.NewPlan(settings, []harness.Suite{srqpool.Suite()}, nil)
	if err != nil {
		return nil, err
	}
	plugins, err := loadPlugins(ctx, []string{path}, nil)
	if err != nil {
		return nil, err
	}
	formatter.ColorableStdOut = io.Discard
	config, _ := ginkgo.GinkgoConfiguration()
	runner := &run.Runner{Plan: plan, Progress: io.Discard, OnReport: func(reports report.Run) { r = reports[0] }}
	err = runner.Run(ctx, plugins, noTest{}, config)
	return r, err
}
