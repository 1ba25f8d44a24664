package report

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
)

// covering is a report that passes, with a state for each line of a patch that must be covered.
func covering(plugin string, states ...coverage.State) *Report {
	r := on(SoftwareEvidence, Pass)
	file := coverage.File{Path: "acme.c", Module: "acme", Counts: map[int]int64{}}
	// A real file has far more lines than any object of a report has keys.
	for line := range 5000 {
		file.Counts[line+1] = 0
	}
	patch := &coverage.Patch{Since: "HEAD", Required: true}
	for i, state := range states {
		change := coverage.Change{Path: file.Path, Line: i + 1, Text: "post(a);", State: state}
		if file.Counts[i+1] = 0; state == coverage.Reached {
			change.By, file.Counts[i+1] = []string{"SRQ-1"}, 1
		}
		patch.Changes = append(patch.Changes, change)
	}
	r.Plugin, r.Coverage = plugin, NewCoverage(coverage.Files{file}, patch)
	return r
}

func TestAPatchIsJudgedByAllThatARunHasReached(t *testing.T) {
	g := NewWithT(t)
	first := covering("first", coverage.Reached, coverage.Uncounted, coverage.NoCode)
	alone := Run{first}
	g.Expect(alone.ExitStatus()).To(Equal(ExitFailed))
	g.Expect(alone.Answer(nil).Word).To(Equal("Changed lines were not reached"))
	g.Expect(alone.Summary()).To(MatchRegexp(`not compiled +acme.c:2 +post\(a\);\n *reached +acme.c:1 +SRQ-1\n`))
	g.Expect(first.junit()).To(ContainSubstring(`failures="1"`))

	first.Coverage.Patch.Required = false
	g.Expect(alone.ExitStatus()).To(Equal(ExitConforms))
	g.Expect(alone.Answer(nil)).To(And(HaveField("Word", "Conforms"),
		HaveField("Limits", ContainElement("No test has reached 1 of the changed lines."))))

	both := Run{first, covering("second", coverage.Unreached, coverage.Reached, coverage.NoCode)}
	both.SharePatch()
	g.Expect([]int{both.ExitStatus(), both[0].ExitStatus(), both[1].ExitStatus()}).To(HaveEach(ExitConforms))
	g.Expect(both.Summary()).To(And(ContainSubstring("first SRQ-1"), ContainSubstring("second SRQ-1"),
		ContainSubstring("3 lines of C changed since HEAD, 2 reached, 1 with no code to run")))
}

func TestAMissedPatchGivesWayToAFailureAndToABrokenLab(t *testing.T) {
	g, r := NewWithT(t), covering("acme", coverage.Unreached)
	r.Errors = []string{"the guest did not boot"}
	g.Expect(r.ExitStatus()).To(Equal(ExitLabBroken))
	r.Results[0].Verdict = Fail
	g.Expect(Run{r}.Answer(nil).Word).To(Equal("Does not conform"))
}

func TestOnlyTheMergeOfAllPartsJudgesAPatch(t *testing.T) {
	g := NewWithT(t)
	for state, status := range map[coverage.State]int{coverage.Reached: ExitConforms, coverage.Unreached: ExitFailed} {
		var dirs []string
		for _, part := range partsOf(covering("acme", coverage.Reached, coverage.Unreached),
			covering("acme", coverage.Reached, state)) {
			g.Expect(part.ExitStatus()).To(Equal(ExitConforms))
			dirs = append(dirs, t.TempDir())
			save(g, part, dirs[len(dirs)-1])
		}
		parts, err := LoadParts(dirs, nil)
		g.Expect(err).NotTo(HaveOccurred())
		merged := mustMerge(g, parts)
		g.Expect(merged.ExitStatus()).To(Equal(status))
		g.Expect(merged.Coverage.Files[0].Counts).To(HaveKeyWithValue(1, int64(2)))
	}
}
