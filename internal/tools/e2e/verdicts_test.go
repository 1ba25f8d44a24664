package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestStrictTellsLinux61From612(t *testing.T) {
	t.Parallel()
	for kernel, failing := range map[string]map[string]bool{
		"debian:6.1": {"SRQ-1": true, "SRQ-14": true, "SRQ-19": true},
		"stock":      {"SRQ-19": true},
	} {
		t.Run(kernel, func(t *testing.T) {
			t.Parallel()
			arguments := []string{"--kernel", kernel, "--rule", "SRQ-1,SRQ-14,SRQ-19", "--fault", "none"}
			strict := inGuest(t, append(arguments, "--strict")...).exits(1)
			strict.Expect(rulesOf(strict.report().with("fail"))).To(Equal(failing))

			lenient := inGuest(t, arguments...).exits(0)
			lenient.Expect(rulesOf(lenient.report().with("deviation"))).To(Equal(failing))
			lenient.Expect(lenient.report().StaleKnown).To(BeEmpty())
		})
	}
}

func TestAFailureShowsItsEvidenceAndRerunsAlone(t *testing.T) {
	t.Parallel()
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

func TestGinkgoInParallelGivesTheSameReport(t *testing.T) {
	t.Parallel()
	arguments := []string{"--plugin=rxe", "--target=vm", "--rule=SRQ-3,SRQ-8,SRQ-24,POOL-8,POOL-12", "--seed=7"}
	run := rdmacheck(t, append([]string{"run"}, arguments...)...).exits(0)
	report := run.report()
	run.Expect(report).To(And(
		HaveField("Schema", 1), HaveField("Seed", 7), HaveField("Plugin", "rxe"), HaveField("Target", "vm"),
		HaveField("Evidence", "software"), HaveField("Kernel", HavePrefix("6.12.")),
		HaveField("RDMACore", MatchRegexp(`^\d+\.\d+$`)),
		HaveField("Monitors", ConsistOf("kernel-log", "resources")),
		HaveField("Faults", And(HaveLen(2), HaveEach(HaveField("Fired", BeNumerically(">", 0))))),
	))
	run.Expect(report.verdicts()).To(ContainElements("pass", "deviation", "unsupported", "skipped"))

	run.Expect(ginkgo(t, arguments...).exits(0).report().verdicts()).To(Equal(report.verdicts()))
}

func TestFaultsCombineAndTakeOptions(t *testing.T) {
	t.Parallel()
	run := inGuest(t, "--rule", "SRQ-12", "--fault", "memory-pressure+qp-churn:rate=0", "--fault",
		"qp-churn:mix=plain,workers=1").exits(0)
	run.Expect(run.report().Results).To(HaveEach(And(
		HaveField("Verdict", "pass"), HaveField("Fault", BeElementOf("memory-pressure+qp-churn", "qp-churn")))))
}

func TestLosingAFeatureCannotPassForGreen(t *testing.T) {
	t.Parallel()
	inGuest(t, "--rule", "SRQ-24", "--fault", "none").exits(3).says("no spec ran to a verdict")
	inGuest(t, "--rule", "SRQ-24", "--fault", "none", "--require", "xrc").exits(1).
		says("does not advertise xrc, which --require demands")
}

func TestKnownEntriesThatMatchNothingAreReported(t *testing.T) {
	t.Parallel()
	list := writeFile(t, t.TempDir()+"/mine.yaml", `version: 1
deviations:
  - {rule: SRQ-8, check: the limit after the event, observed: 5, function: f, reason: r}
  - {rule: SRQ-8, check: a misspelt check, observed: 5, function: f, reason: r}
  - {rule: SRQ-99, check: c, observed: 5, function: f, reason: r}
  - {rule: SRQ-8, check: the limit after the event, observed: 6, kernel: "5.10", function: f, reason: r}
  - {rule: SRQ-8, check: the limit after the event, observed: 7, intermittent: true, function: f, reason: r}
`)
	run := inGuest(t, "--rule", "SRQ-8", "--fault", "none", "--known", list).exits(0).says("Known entries to review")
	run.Expect(run.report().StaleKnown).To(HaveExactElements(
		ContainSubstring(`mine.yaml:3: SRQ-8 "the limit after the event" no longer gives "5"`),
		ContainSubstring(`mine.yaml:4: SRQ-8 has no check`),
		ContainSubstring(`mine.yaml:5: there is no rule SRQ-99`),
	))
}
