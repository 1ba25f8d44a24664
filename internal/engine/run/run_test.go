package run

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/faults"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// The tests of harness/cli run whole trees, since each takes a process.

func TestPassesAreNamedWithoutTheirOptions(t *testing.T) {
	g := NewWithT(t)
	parse := func(texts ...string) ([]pass, error) {
		return Options{Faults: faults.All(), faults: texts}.parsePasses()
	}
	passes, err := parse("qp-churn:rate=0+memory-pressure", "none")
	g.Expect(lists.Map(passes, pass.name), err).To(HaveExactElements("qp-churn+memory-pressure", "none"))
	g.Expect(parse("none+qp-churn")).Error().To(MatchError(ContainSubstring("combines with nothing")))
	g.Expect(parse("qp-churn+qp-churn")).Error().To(MatchError(ContainSubstring("names qp-churn twice")))
	g.Expect(parse("qp-churn", "qp-churn:rate=1")).Error().To(MatchError(ContainSubstring("is given twice")))
}

func TestAScanThatWasNotMadeTakesBackOnlyAPass(t *testing.T) {
	s := &subject{Subject: &subjects.Subject{Report: report.New(1, false)}}
	var unscanned []report.Result
	for _, verdict := range []report.Verdict{report.Pass, report.Deviation, report.Fail, report.Unsupported} {
		s.add(record{Result: &report.Result{Name: string(verdict), Verdict: verdict}})
		unscanned = append(unscanned, report.Result{Name: string(verdict), Verdict: report.Error})
	}
	s.add(record{Result: &report.Result{Name: "scanned", Verdict: report.Pass}})
	s.add(record{Unscanned: unscanned})
	NewWithT(t).Expect(lists.Map(s.Report.Results, func(r report.Result) report.Verdict { return r.Verdict })).
		To(HaveExactElements(report.Error, report.Error, report.Fail, report.Unsupported, report.Pass))
}
