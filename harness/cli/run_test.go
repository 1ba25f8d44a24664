package cli_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func TestEachFlagSelectsItsSpecs(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string][]string{
		"--rule open-1": {"OPEN-1 opens [none]", "OPEN-1 opens [memory-pressure]", "OPEN-1 opens [qp-churn]"},
		"--suite extra --fault qp-churn:rate=0+memory-pressure": {"XRC-1 opens too [qp-churn+memory-pressure]"},
		"--spec 'shows 3' --fault none":                         {"LIMIT-1 shows 3 [none]"},
		"--label-filter decided-by:device --fault none":         {"XRC-1 opens too [none]"},
	} {
		run := rdmacheck(t, 0, "run --plugin beta --seed 1 "+flags, "Conforms", "The page is out/report.html\n")
		run.Expect(titles(run.report())).To(Equal(want))
	}
	rdmacheck(t, 3, passingRun+" --spec nosuch", "no spec matches the filters")
}

func TestLosingAFeatureCannotPassForGreen(t *testing.T) {
	t.Parallel()
	const extra = "run --suite extra --fault none"
	rdmacheck(t, 3, extra+" --plugin acme", "no spec ran to a verdict")
	both := rdmacheck(t, 0, extra)
	both.Expect(both.report("acme").Results).To(HaveEach(HaveField("Verdict", report.Unsupported)))
	demanded := rdmacheck(t, 1, extra+" --require xrc", "does not advertise xrc, which --require demands")
	demanded.Expect(demanded.file("out/beta/summary.md")).To(ContainSubstring("No failure"))
	rdmacheck(t, 1, demanded.report("acme").Results[0].Failure.Rerun)
}

func TestRepeatGivesTheHitRate(t *testing.T) {
	t.Parallel()
	run := rdmacheck(t, 1, failingRun+" --rule OPEN-1 --repeat 4", "failed 4 of 4 times (100%)")
	run.Expect(run.report().HitRates).
		To(And(HaveLen(3), HaveEach(And(HaveField("Rule", "LIMIT-1"), HaveField("Failed", 4), HaveField("Runs", 4)))))
	rdmacheck(t, 1, "sweep --defect heap-leak --verb alloc-pd --repeat 3", "failed 3 of 3 times")
}

func TestAKnownDeviationPassesUnlessStrictAndStaleOnesAreReported(t *testing.T) {
	t.Parallel()
	list := " --known " + newFolder(t).write("mine.yaml", `version: 1
deviations:
  - {rule: LIMIT-1, check: the limit, observed: 0, function: f, reason: It forgets.}
  - {rule: LIMIT-1, check: a misspelt check, observed: 5, function: f, reason: r}
  - {rule: LIMIT-9, check: c, observed: 5, function: f, reason: r}
  - {rule: LIMIT-1, check: of another kernel, observed: 6, kernel: "5.10", function: f, reason: r}
  - {rule: LIMIT-1, check: of a race, observed: 7, intermittent: true, function: f, reason: r}
  - {rule: OPEN-1, check: of a rule that did not run, observed: 7, function: f, reason: r}
  - {rule: "x\n::error::boom", check: c, observed: o, function: f, reason: r}
`)
	run := rdmacheck(t, 0, failingRun+list, "Known entries to review", "LIMIT-1: f: It forgets.")
	run.Expect(run.report().StaleKnown).To(HaveExactElements(ContainSubstring("mine.yaml:4: LIMIT-1 has no check"),
		HaveSuffix("mine.yaml:5: there is no rule LIMIT-9"), ContainSubstring("boom")))
	run.Expect(run.output).NotTo(MatchRegexp(`(?m)^\s*::`))

	strict := rdmacheck(t, 1, failingRun+list+" --strict")
	rdmacheck(t, 1, strict.report().Results[0].Failure.Rerun, report.KnownButStrict)
}

func TestAFindingsEntryIsReportedOnceItsTriggerHasPassedInVain(t *testing.T) {
	slow(t)
	text := "version: 2\nfindings:\n"
	for _, keys := range []string{
		"title: WARNNG in acme", "title: 'leak: srq, after a failure in malloc during create-srq'",
		"title: T, rule: LIMIT-1", "title: T, verb: create-sqr", "title: T, rule: LIMIT-1, intermittent: true",
		"title: T, rule: OPEN-1", "title: T, verb: create-cq", "title: T, verb: create-srq, failure: acme_alloc",
	} {
		text += "  - {" + keys + ", function: acme, reason: It is known.}\n"
	}
	flags := " --plugin acme --seed 1 --known " + newFolder(t).write("known.yaml", text)
	stale := func(lines ...int) OmegaMatcher {
		note := func(line int) OmegaMatcher { return ContainSubstring("known.yaml:%d: ", line) }
		return HaveField("StaleKnown", ConsistOf(lists.Map(lines, note)))
	}
	sweep := "sweep --verb create-srq,create-cq/small" + flags
	f := rdmacheck(t, 0, sweep, "Known entries to review", "the sweep has no verb create-sqr")
	f.Expect(f.report()).To(stale(3, 4, 6))
	f.run(0, sweep+" --shard 1/2 --out 1").run(0, sweep+" --shard 2/2 --out 2").run(0, "report merge 1 2")
	f.Expect(f.report()).To(stale(3, 4, 6))

	const spared = "known.yaml:4: create-srq was spared a failure in the library"
	f.Expect(f.run(0, "run --rule LIMIT-1 --fault memory-pressure"+flags, spared).report()).To(stale(3, 5, 6))
	f.Expect(f.run(0, "stress --duration 10m --episodes 22 --qps 20"+flags, spared).report()).To(stale(3, 6))
}

func TestADriverThatGivesNoWorkingDeviceHasFailed(t *testing.T) {
	t.Parallel()
	for _, words := range []string{"run", "sweep", "stress --duration 1m", "measure"} {
		run := rdmacheck(t, 1, words+" --defect open-refused")
		run.Expect(run.report()).To(And(HaveField("Errors", BeEmpty()), HaveField("Findings", HaveExactElements(
			And(HaveField("Title", "the device is unusable: open fails with EIO"), HaveField("Count", 1))))), words)
	}
}

func TestAKnownEntryExplainsADriverWithNoDeviceWhichStillFails(t *testing.T) {
	t.Parallel()
	list := newFolder(t).write("known.yaml", "version: 2\nfindings: [{function: acme_open, reason: It is shut., "+
		"title: 'the device is unusable: open fails with EIO'}]")
	for _, words := range []string{"run", "sweep", "stress --duration 1m"} {
		run := rdmacheck(t, 1, words+" --defect open-refused --known "+list, "acme_open: It is shut.")
		run.Expect(run.report()).To(And(HaveField("Errors", BeEmpty()), HaveField("StaleKnown", BeEmpty()),
			HaveField("Findings", HaveExactElements(HaveField("Known", true)))), words)
	}
}

func TestMeasureSaysWhyItHasNoFigures(t *testing.T) {
	t.Parallel()
	rdmacheck(t, 3, "measure dca --plugin acme", "does not advertise dca", "nothing could be measured")
	run := rdmacheck(t, 0, "measure dca srqpool --plugin acme --up-to 10", "say nothing of any driver")
	run.Expect(run.output).NotTo(ContainSubstring("onform"))
}
