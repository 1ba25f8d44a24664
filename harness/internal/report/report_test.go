package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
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
	r.AddFinding(Finding{Title: "old", Known: true, Count: 1})
	r.AddFinding(Finding{Title: "old", Known: true, Count: 1})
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
	r.AddFinding(Finding{Title: "WARNING at boot", Count: 1})
	encoded, err := r.junit()
	g.Expect(err).NotTo(HaveOccurred())

	var file junitSuites
	g.Expect(xml.Unmarshal(encoded, &file)).To(Succeed())
	g.Expect(file.Suites).To(HaveExactElements(
		And(HaveField("Name", "srq"), HaveField("Tests", 6), HaveField("Failures", 1), HaveField("Errors", 1), HaveField("Skipped", 2)),
		And(HaveField("Name", "run"), HaveField("Failures", 1), HaveField("Errors", 1)),
	))
}

func TestWriteReplacesAnEarlierRunsEvidenceAndNothingElse(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o644)).To(Succeed())
	g.Expect(reportOf(Fail, Fail, Error).Write(dir)).To(Succeed())
	g.Expect(reportOf(Pass, Fail).Write(dir)).To(Succeed())
	g.Expect(os.ReadDir(dir)).To(HaveExactElements(
		HaveField("Name()", "failure-001.txt"), HaveField("Name()", "junit.xml"), HaveField("Name()", "notes.txt"), HaveField("Name()", "report.json")))
}
