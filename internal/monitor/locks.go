package monitor

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// CheckLocks notes each call that has not released just the locks that it took. One thread alone seldom feels that.
func (w *Watch) CheckLocks(batch []*wire.Op, results []*wire.Result) {
	for i, result := range results[:min(len(results), len(batch))] {
		w.checkLocks(ops.Of(batch[i]).GetTitle(), batch[i], result)
		for _, inTask := range result.GetTask().GetResults() {
			w.checkLocks("a call of a task", batch[i], inTask)
		}
	}
}

func (w *Watch) checkLocks(call string, op *wire.Op, result *wire.Result) {
	if held := result.GetLocksHeld(); held != 0 {
		wrong := map[bool]string{true: " keeps a lock", false: " releases a lock that it has not taken"}[held > 0]
		w.Note(report.NewFinding(report.ProviderFinding, "provider: "+call+wrong, "", ops.Describe(op, result)))
	}
}
