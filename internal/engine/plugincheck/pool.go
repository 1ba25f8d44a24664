package plugincheck

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/labs"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// poolTimeout is for specs that take well under a second, unless the pool deadlocks.
const poolTimeout = 20 * time.Second

// checkPool runs the pool's specs on the model, where only the plugin's own pool can fail them.
func (s *subject) checkPool(ctx context.Context, suite harness.Suite) (breach error) {
	ctx, cancel := context.WithTimeout(ctx, poolTimeout)
	defer cancel()
	var r *report.Report
	j := &job.Job{OnReport: func(reports report.Run) { r = reports[0] }, Set: labs.Set{
		Settings: &settings.Settings{Where: settings.Where{Targets: []string{settings.Model}}, Seed: new(uint64(1))},
		Context:  ctx, Progress: io.Discard, Binaries: []labs.Plugin{{Path: s.path, Manifest: s.plugin.Manifest}},
	}}
	if err := run.Run(j, run.Options{Suites: []harness.Suite{suite}}); err != nil {
		return err
	}
	// One failure for each rule says enough.
	told := map[string]bool{}
	for _, result := range r.Results {
		if result.Verdict.Bad() && !told[result.Rule] {
			told[result.Rule] = true
			// After a panic, the stack follows an empty line.
			reason, _, _ := strings.Cut(result.Reason, "\n\n")
			breach = errors.Join(breach, fmt.Errorf("%s %s: %.300s", result.Rule, result.Name, reason))
		}
	}
	if ctx.Err() != nil {
		return errors.Join(breach,
			fmt.Errorf("the specs had not ended after %s, as if the pool were deadlocked", poolTimeout))
	} else if breach == nil && !r.Judged() {
		return note("not checked, since the model has no SRQs")
	}
	return breach
}
