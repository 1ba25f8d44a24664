package subjects

import (
	"errors"
	"fmt"
	"io"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

const entry = "version: 2\nfindings: [{title: T, kernel: '6.1', function: f, reason: r}]"

func newSet(t *testing.T, where settings.Where) *Set {
	return &Set{
		Settings: &settings.Settings{Where: where, Seed: new(uint64(1))}, Context: t.Context(), Progress: io.Discard,
		Binaries: []Plugin{
			{Manifest: &wire.Manifest{Name: "soft", LinkType: "soft", Known: entry}},
			{Manifest: &wire.Manifest{Name: "bare", Defects: []*wire.Defect{{Name: "gremlin"}}}},
		},
	}
}

func names(set *Set) []string {
	return lists.Map(set.Subjects, func(s *Subject) string { return s.Report.Name() })
}

func TestEachTargetGetsThePluginsThatCanRunThere(t *testing.T) {
	g, both := NewWithT(t), []string{settings.Model, settings.VM}
	set := newSet(t, settings.Where{Targets: both})
	g.Expect(set.Choose()).To(Succeed())
	g.Expect(names(set)).To(HaveExactElements("soft on model", "bare on model", "soft on vm"))

	named := newSet(t, settings.Where{Targets: both, Plugins: []string{"soft", "bare"}})
	g.Expect(named.Choose()).To(MatchError(HavePrefix("bare has no device on the target vm")))

	set = newSet(t, settings.Where{Targets: both[:1]})
	set.Defect = "gremlin"
	g.Expect(set.Choose()).To(Succeed())
	g.Expect(names(set)).To(HaveExactElements("bare on model"))
}

func TestAPluginsListHoldsOnlyForItsRealDriverInTheVersionsThatItNames(t *testing.T) {
	g, set := NewWithT(t), newSet(t, settings.Where{Targets: []string{settings.Model, settings.VM}})
	g.Expect(set.Choose()).To(Succeed())
	verdict := func(s *Subject, kernel string) report.Verdict {
		s.SetStack(report.Stack{Kernel: kernel})
		return s.Rule(judge.Observation{Findings: []report.Finding{{Title: "T"}}}).Verdict
	}
	onModel, inGuest := set.Subjects[0], set.Subjects[2]
	g.Expect(verdict(onModel, "6.1.0")).To(Equal(report.Fail))
	g.Expect(verdict(inGuest, "6.12.0")).To(Equal(report.Fail))
	g.Expect(inGuest.Met).To(BeEmpty())
	g.Expect(verdict(inGuest, "6.1.0")).To(Equal(report.Deviation))
	g.Expect(inGuest.Met).To(HaveExactElements("soft/known.yaml:2"))
}

func TestOnlyATroubleOfTheLabIsNotedAndOnlyOnce(t *testing.T) {
	g, set := NewWithT(t), newSet(t, settings.Where{Targets: []string{settings.VM}})
	g.Expect(set.Choose()).To(Succeed())
	s := set.Subjects[0]
	s.unprepared = errors.New("no kernel")
	for range 2 {
		_, err := s.Ready()
		s.NoteError(err)
	}
	s.NoteError(fmt.Errorf("%w: EIO", ErrDriverFailed))
	g.Expect(s.Report.Errors).To(HaveExactElements("no kernel"))
}
