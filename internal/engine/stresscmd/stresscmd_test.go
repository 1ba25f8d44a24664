package stresscmd

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

func newTurn(t *testing.T) *turn {
	j := &job.Job{OnStatus: func(string) {}, Set: subjects.Set{
		Context: t.Context(), Progress: io.Discard,
		Binaries: []subjects.Plugin{{Manifest: &wire.Manifest{Name: "acme"}}},
		Settings: &settings.Settings{Where: settings.Where{Targets: []string{settings.Model}}, Seed: new(uint64(1))},
	}}
	NewWithT(t).Expect(j.Start()).To(Succeed())
	return &turn{Job: j, subject: j.Subjects[0], totals: stress.NewTotals()}
}

func finding(title string, steps int) *stress.Episode {
	e := &stress.Episode{}
	e.Ruling.Findings = []report.Finding{report.NewFinding(report.CheckFinding, title, "", "")}
	e.Steps = slices.Repeat([]*replayfile.Step{{Process: "a", Act: &replayfile.Step_Op{Op: wire.On(1, &wire.Open{})}}},
		steps)
	return e
}

func TestAFindingHasOneResultAndItsShortestReplay(t *testing.T) {
	g, turn := NewWithT(t), newTurn(t)
	for _, steps := range []int{3, 2, 0, 4} {
		turn.note(finding("it loses", steps))
	}
	r := turn.subject.Report
	g.Expect(r.Results).To(HaveExactElements(And(HaveField("Name", "it loses"), HaveField("Verdict", report.Fail))))
	g.Expect(r.Findings).To(HaveExactElements(HaveField("Count", 4)))
	g.Expect(replayfile.Decode(r.Findings[0].Recording)).To(HaveField("GetSteps()", HaveLen(2)))
}

func TestAFullReportStillCountsFindingsAndBreakdowns(t *testing.T) {
	g, turn := NewWithT(t), newTurn(t)
	broken := func(reason string) {
		turn.note(&stress.Episode{Ruling: judge.Ruling{Verdict: report.Error, Reason: reason}})
	}
	broken("lost after 3 s")
	broken("lost after 14 s")
	r := turn.subject.Report
	g.Expect(r.Results).To(HaveLen(1))
	for i := range maxResults + 1 {
		turn.note(finding(fmt.Sprint("bug ", i), 0))
	}
	broken("another way")
	g.Expect(r.Results).To(HaveLen(maxResults))
	g.Expect(r.Findings[len(r.Findings)-1]).
		To(And(HaveField("Title", "more findings than a report keeps"), HaveField("Count", 2)))
	g.Expect(r.Errors).To(HaveExactElements("the lab broke after the report was full"))
}

func TestARunThatShowedNothingIsAnError(t *testing.T) {
	for says, change := range map[string]func(*stress.Totals){
		"":                        func(*stress.Totals) {},
		"999 ops":                 func(t *stress.Totals) { t.Ops-- },
		"99 completions":          func(t *stress.Totals) { t.Completions-- },
		"3 of 4 episodes":         func(t *stress.Totals) { t.Abandoned = 3 },
		"kept every episode from": func(t *stress.Totals) { t.Abandoned, t.CutShort = 1, 3 },
	} {
		g, totals := NewWithT(t), stress.NewTotals()
		totals.Ops, totals.Completions, totals.Episodes = leastOps, leastCompletions, 4
		change(totals)
		result := judgeLoad(totals, time.Second)
		g.Expect(result.Reason).To(ContainSubstring(says))
		g.Expect(result.Verdict.Bad()).To(Equal(says != ""))
	}
}
