package pagetest

import (
	"fmt"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Inflate repeats the results of a real run with failures until there are so many, of which every tenth fails.
// Each hundred has a rule of its own, and no two failures have the same evidence, so the page cannot fold them.
func Inflate(r *report.Report, results int) {
	failed := lists.Keep(r.Results, func(result report.Result) bool { return result.Verdict == report.Fail })
	passed := lists.Keep(r.Results, func(result report.Result) bool { return result.Verdict == report.Pass })
	statement := r.Rules[0].Statement
	r.Results, r.Rules = nil, nil
	for i := range results {
		result := passed[i%len(passed)]
		if i%10 == 0 {
			result = failed[i/10%len(failed)]
			failure := *result.Failure
			failure.KernelLog = fmt.Sprintf("the log of result %d.", i)
			result.Failure, result.Reason = &failure, fmt.Sprintf("%s (%d)", result.Reason, i)
		}
		if i%100 == 0 {
			r.Rules = append(r.Rules, report.Rule{ID: fmt.Sprint("MANY-", len(r.Rules)+1), Statement: statement})
		}
		result.Rule, result.Name = r.Rules[len(r.Rules)-1].ID, fmt.Sprintf("%s (%d)", result.Name, i)
		r.Results = append(r.Results, result)
	}
}
