package report

import (
	"encoding/xml"
	"io"
	"os"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
)

func reportOf(verdicts ...Verdict) *Report {
	r := New(1, false)
	for _, verdict := range verdicts {
		result := Result{Suite: "srq", Rule: "SRQ-1", Name: "spec", Fault: "none", Verdict: verdict, Reason: "why"}
		if verdict.Bad() {
			result.Failure = &Failure{}
		}
		r.Results = append(r.Results, result)
	}
	return r
}

func TestExitStatus(t *testing.T) {
	g := NewWithT(t)
	g.Expect(reportOf(Pass, Deviation, Unsupported, Skipped).ExitStatus()).To(Equal(0))
	g.Expect(reportOf(Pass, Error, Fail).ExitStatus()).To(Equal(1))
	g.Expect(reportOf(Pass, Error).ExitStatus()).To(Equal(3))

	r := reportOf(Pass)
	r.AddFindings(Finding{Title: "old", Known: true, Count: 1})
	r.AddFindings(Finding{Title: "old", Known: true, Count: 1})
	g.Expect(r.Findings).To(HaveExactElements(HaveField("Count", 2)))
	g.Expect(r.ExitStatus()).To(Equal(0))
	r.Interrupted = true
	g.Expect(r.ExitStatus()).To(Equal(3))
	r.Strict = true
	g.Expect(r.ExitStatus()).To(Equal(1))
}

func TestJUnitCountsEveryTrouble(t *testing.T) {
	g := NewWithT(t)
	r := reportOf(Pass, Deviation, Fail, Unsupported, Skipped, Error)
	r.Errors = append(r.Errors, "a fault never fired")
	r.AddFindings(Finding{Title: "WARNING at boot", Count: 1})
	encoded, err := r.junit()
	g.Expect(err).NotTo(HaveOccurred())

	var file junitSuites
	g.Expect(xml.Unmarshal(encoded, &file)).To(Succeed())
	g.Expect(file.Suites).To(HaveExactElements(
		And(HaveField("Name", "srq"), HaveField("Tests", 6), HaveField("Failures", 1), HaveField("Errors", 1),
			HaveField("Skipped", 2)),
		And(HaveField("Name", "run"), HaveField("Failures", 1), HaveField("Errors", 1)),
	))
}

func TestEvidenceThatIsNumberedAnewLeavesNoStaleFile(t *testing.T) {
	g, out := NewWithT(t), outdir.New(t.TempDir(), io.Discard)
	r := reportOf(Fail, Fail, Error)
	r.Results[0].Failure.Capture = []byte("packets")
	g.Expect(r.WriteEvidence(out, out.Path)).To(Succeed())
	r.Results = []Result{r.Results[1], r.Results[0]}
	g.Expect(r.WriteEvidence(out, out.Path)).To(Succeed())
	g.Expect(os.ReadDir(out.Path)).To(HaveExactElements(
		HaveField("Name()", "failure-001.txt"), HaveField("Name()", "failure-002.pcap"),
		HaveField("Name()", "failure-002.txt")))
}

func TestADeviationIsStaleOnlyWhereARealDriverNoLongerGivesIt(t *testing.T) {
	g := NewWithT(t)
	stale := func(evidence string, check Check) []string {
		r := on(evidence, Pass)
		r.Results[0].Checks = []Check{check}
		r.NoteIfStale(Awaited{Origin: "list:3", Rule: "SRQ-1", Check: "the limit", Observed: "5"})
		return r.StaleKnown
	}
	held := Check{Name: "the limit", Verdict: Pass}
	g.Expect(stale(SoftwareEvidence, held)).To(ConsistOf(`list:3: SRQ-1 "the limit" no longer gives "5"`))
	g.Expect(stale(ModelEvidence, held)).To(BeEmpty())
	g.Expect(stale(SoftwareEvidence, Check{Name: "the limit", Verdict: Deviation, Observed: "5"})).To(BeEmpty())
}
