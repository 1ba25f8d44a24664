package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// TestTheModelAgreesWithRealRxeCheckByCheck has the deviations of 6.12, where the first two are gone.
func TestLinux61HasDeviationsOfItsOwnAndAStaleEntryIsReported(t *testing.T) {
	parallel(t)
	list := writeFile(t, t.TempDir()+"/mine.yaml", `version: 1
deviations:
  - {rule: SRQ-8, check: the limit after the event, observed: 5, function: f, reason: r}
  - {rule: SRQ-8, check: the limit after the event, observed: 6, kernel: "5.10", function: f, reason: r}
`)
	run := inGuest(t, "--kernel", "debian:6.1", "--rule", "SRQ-1,SRQ-8,SRQ-14,SRQ-19", "--fault", "none",
		"--api", "extended", "--known", list).exits(0)
	run.Expect(rulesOf(run.report().with("deviation"))).To(ConsistOf("SRQ-1", "SRQ-14", "SRQ-19"))
	run.Expect(run.report().StaleKnown).
		To(HaveExactElements(ContainSubstring(`mine.yaml:3: SRQ-8 "the limit after the event" no longer gives "5"`)))
}

func TestAFailureShowsItsEvidenceAndRerunsAlone(t *testing.T) {
	parallel(t)
	run := inGuest(t, "--rule", "SRQ-23", "--fault", "none", "--strict").exits(1)
	run.says("the SRQ's PD is the one that counts", "expected  to equal filled", "observed  refused", "create_srq:{",
		"kernel log", "rerun")
	run.Expect(run.file("out/failure-001.txt")).To(ContainSubstring("#1 open"))

	failed := run.report().with("fail")[1]
	again := rerunOf(t, failed).exits(1).report().Results
	run.Expect(again).To(HaveExactElements(And(HaveField("Name", failed.Name), HaveField("Verdict", "fail"))))

	// The seed decides what is asked. The kernel decides the answers, such as QP numbers.
	asked := func(ops []string) string {
		return regexp.MustCompile(`(?m) -> .*$`).ReplaceAllString(strings.Join(ops, "\n"), "")
	}
	run.Expect(asked(again[0].Failure.Ops)).To(Equal(asked(failed.Failure.Ops)))
}

func TestFaultsCombineAndTakeOptions(t *testing.T) {
	parallel(t)
	run := inGuest(t, "--rule", "SRQ-12", "--fault", "memory-pressure+qp-churn:rate=0", "--fault",
		"qp-churn:mix=plain,workers=1").exits(0)
	run.Expect(run.report().Results).To(HaveEach(And(
		HaveField("Verdict", "pass"), HaveField("Fault", BeElementOf("memory-pressure+qp-churn", "qp-churn")))))
}
