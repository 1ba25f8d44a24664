package job

import (
	"errors"
	"io"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// started has two subjects on the model, and writes to a new folder.
func started(t *testing.T, knownList string) *Job {
	g := NewWithT(t)
	list, err := known.Parse("list", []byte(knownList))
	g.Expect(err).NotTo(HaveOccurred())
	j := &Job{Name: RunName, Rules: []report.Rule{{ID: "A-1"}}, OnReport: func(report.Run) {}, Set: subjects.Set{
		Context: t.Context(), Progress: io.Discard,
		Settings: &settings.Settings{Where: settings.Where{Targets: []string{settings.Model}}, Seed: new(uint64(1)),
			Known: list, Out: t.TempDir()},
		Binaries: []subjects.Plugin{{Manifest: &wire.Manifest{Name: "a"}}, {Manifest: &wire.Manifest{Name: "b"}}},
	}}
	t.Cleanup(j.Close)
	g.Expect(j.TakeOut(io.Discard)).To(Succeed())
	g.Expect(j.Start()).To(Succeed())
	j.Subjects[0].Report.Results = []report.Result{{Rule: "A-1", Verdict: report.Pass}}
	return j
}

func TestASaveOnTheWayNeverPassesForAWholeRun(t *testing.T) {
	g, j := NewWithT(t), started(t, "")
	g.Expect(j.SaveDue(time.Hour)).To(BeTrue())
	j.Save()
	g.Expect(j.SaveDue(time.Hour)).To(BeFalse())
	g.Expect(report.Load(j.Out)).To(And(HaveLen(2), HaveEach(HaveField("Interrupted", true))))

	j.Publish("nothing")
	g.Expect(report.Load(j.Out)).To(And(HaveEach(HaveField("ExitStatus()", report.ExitConforms)),
		HaveExactElements(HaveField("Rules", HaveLen(1)), HaveField("Rules", BeEmpty()))))
}

func TestSavingTakesATwentiethOfTheTimeAtMost(t *testing.T) {
	g, j := NewWithT(t), started(t, "")
	j.saved, j.saveTook = time.Now().Add(-time.Hour), 4*time.Minute
	g.Expect(j.SaveDue(time.Second)).To(BeFalse())
	j.saveTook = 2 * time.Minute
	g.Expect(j.SaveDue(time.Second)).To(BeTrue())
}

func TestAnEntryIsStaleOnlyIfNothingCanHaveKeptItAway(t *testing.T) {
	const list = "version: 2\nfindings: [{title: T, rule: A-1, function: f, reason: r}]"
	for name, c := range map[string]struct {
		change func(*Job, *subjects.Subject)
		stale  int
	}{
		"whole":           {func(*Job, *subjects.Subject) {}, 1},
		"met":             {func(_ *Job, s *subjects.Subject) { s.Met = []string{"list:2"} }, 0},
		"interrupted":     {func(_ *Job, s *subjects.Subject) { s.Report.Interrupted = true }, 0},
		"broken":          {func(_ *Job, s *subjects.Subject) { s.NoteError(errors.New("no boot")) }, 0},
		"beside a driver": {func(j *Job, _ *subjects.Subject) { j.Targets = append(j.Targets, settings.VM) }, 0},
		"a part":          {func(_ *Job, s *subjects.Subject) { s.Report.Shard = &report.Shard{} }, 0},
	} {
		j := started(t, list)
		s := j.Subjects[0]
		c.change(j, s)
		j.End(s, func(known.Finding) (passed, partly bool) { return true, false })
		NewWithT(t).Expect(s.Report.StaleKnown).To(HaveLen(c.stale), name)
	}
}
