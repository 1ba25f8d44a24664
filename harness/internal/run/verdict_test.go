package run

import (
	"errors"
	"testing"

	"github.com/onsi/ginkgo/v2/types"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/internal/known"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
)

func TestTheDriverIsBlamedOnlyOnEvidence(t *testing.T) {
	type fact func(*evidence)
	failed := func(e *evidence) { e.failure = &types.Failure{Message: "a check"} }
	broke := func(e *evidence) { failed(e); e.Broken = errors.New("the plugin died") }
	lostGuest := func(e *evidence) { e.inspection.Broken = errors.New("QEMU ended") }
	deviated := func(e *evidence) { e.Checks = []report.Check{{Verdict: report.Deviation, Known: "f: r"}} }
	strict := func(e *evidence) { e.strict = true }
	unsupported := func(e *evidence) { e.NotRun, e.skipReason = report.Unsupported, "no xrc" }
	found := func(title string) fact {
		return func(e *evidence) { e.inspection.Findings = append(e.inspection.Findings, report.Finding{Title: title}) }
	}
	for name, test := range map[string]struct {
		facts []fact
		want  report.Verdict
	}{
		"nothing":                           {nil, report.Pass},
		"strict alone":                      {[]fact{strict}, report.Pass},
		"a failed check":                    {[]fact{failed}, report.Fail},
		"a failed check, then a lost guest": {[]fact{failed, lostGuest}, report.Fail},
		"a dead plugin":                     {[]fact{broke}, report.Error},
		"a guest lost after the last op":    {[]fact{lostGuest}, report.Error},
		"a crash that killed the plugin":    {[]fact{broke, lostGuest, found("new")}, report.Fail},
		"a known crash":                     {[]fact{broke, lostGuest, found("old")}, report.Deviation},
		"a known crash and a new one":       {[]fact{found("old"), found("new")}, report.Fail},
		"a known finding and a bad check":   {[]fact{found("old"), failed}, report.Fail},
		"a known finding, strictly":         {[]fact{found("old"), strict}, report.Fail},
		"a deviation":                       {[]fact{deviated}, report.Deviation},
		"a deviation, strictly":             {[]fact{deviated, strict}, report.Fail},
		"a deviation, then a dead plugin":   {[]fact{deviated, broke}, report.Error},
		"a missing feature":                 {[]fact{unsupported}, report.Unsupported},
		"a finding beside a skip":           {[]fact{unsupported, found("new")}, report.Fail},
	} {
		e := evidence{known: known.List{Findings: []known.Finding{{Title: "old"}}}}
		for _, apply := range test.facts {
			apply(&e)
		}
		verdict, _ := e.judge()
		NewWithT(t).Expect(verdict).To(Equal(test.want), name)
	}
}
