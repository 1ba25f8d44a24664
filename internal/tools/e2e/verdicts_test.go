package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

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
