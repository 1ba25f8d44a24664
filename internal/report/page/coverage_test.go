package page_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
)

func TestCoverageShowsTheLargestUnreachedFunctionFirstWithItsSource(t *testing.T) {
	const markup = "</script><img src=x>"
	file := coverage.File{Path: "acme.c", Module: "acme", Source: "small\nran\nlarge\n" + markup + "\nfailed\n",
		Counts: map[int]int64{1: 2, 2: 0, 3: 0, 5: 0}, ErrorLines: []int{5},
		Functions: []coverage.Function{{Name: "small", First: 1, Last: 2, Calls: 2},
			{Name: "large", First: 3, Last: 5}}}
	covered := report.NewCoverage(coverage.Files{file}, &coverage.Patch{Since: "HEAD",
		Changes: []coverage.Change{{Path: "acme.c", Line: 5, Text: markup, State: coverage.Unreached}}})
	withResults, alone := onModel("rxe", []string{"SRQ-3"}, "", "", ""), report.New(1, false)
	alone.Command, alone.Plugin, alone.Target = "exec", "rxe", "vm"
	for _, r := range []*report.Report{withResults, alone} {
		r.Coverage = covered
		out := saved(t, r)
		p := open(t, out)
		p.Expect(out + "/coverage.info").To(BeARegularFile())
		p.Expect(p.text(".patch")).To(ContainSubstring(markup))
		p.Expect(p.texts("#function-list .verdict")).
			To(HaveExactElements("2 lines, never called", "1 of 2 lines not reached"))
		p.click("#function-list summary")
		p.Eventually(func() []string { return p.all(".source div", "textContent") }).
			Should(HaveExactElements("30large", "4"+markup, "50Efailed"))
		p.Expect(p.all(".source div", "className")).To(HaveExactElements("fail", "", "fail"))
		p.Expect(p.all("img", "src")).To(BeEmpty())
	}
}
