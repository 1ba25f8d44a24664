package judge

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/tools/property"
)

func finding(kind, problem, function string, frames ...string) report.Finding {
	f := report.NewFinding(kind, problem, function, "")
	f.Frames = frames
	return f
}

var (
	knownWarning   = finding(report.KernelFinding, "WARNING", "acme_put", "acme_put", "acme_close")
	knownCrash     = finding(report.KernelFinding, "NULL dereference", "acme_get")
	knownViolation = finding(report.DeviceFinding, "device: a complaint", "")
	otherCaller    = finding(report.KernelFinding, "WARNING", "acme_put", "acme_put", "acme_open")
	newLeak        = finding(report.LeakFinding, "leak: pd", "")
	newViolation   = finding(report.DeviceFinding, "device: a stray write", "")

	held     = report.Check{Name: "depth", Verdict: report.Pass}
	deviates = report.Check{Name: "limit", Verdict: report.Deviation, Known: "acme_arm: It arms."}
	failed   = report.Check{Name: "order", Verdict: report.Fail, Expected: "1", Observed: "2"}

	killed, crashed = Gap{Reason: "the plugin was killed"}, Gap{Reason: "QEMU ended", Cause: &knownCrash}
	unmodelled      = Gap{Reason: "the device does not model it", Taints: true}

	list = known.List{Findings: []known.Finding{
		{Title: known.Choice{"WARNING in acme_put"}, Caller: known.Choice{"acme_close"},
			Cause: known.Cause{Function: "acme_put", Reason: "It warns.", Origin: "list:1"}},
		{Title: known.Choice{"NULL dereference in acme_get", "device: a complaint"},
			Cause: known.Cause{Function: "acme_get", Reason: "It crashes.", Origin: "list:2"}},
		{Title: known.Choice{"leak: pd"}, Rule: known.Choice{"DCA-24"},
			Cause: known.Cause{Function: "acme_close", Reason: "It leaks.", Origin: "list:3"}},
	}}
)

func TestEachObservationGetsItsVerdict(t *testing.T) {
	type findings = []report.Finding
	for name, c := range map[string]struct {
		Observation
		lenient, strict report.Verdict
		reason          string
	}{
		"nothing wrong": {Observation{Checks: []report.Check{held}}, report.Pass,
			report.Pass, ""},
		"a known deviation": {Observation{Checks: []report.Check{deviates}}, report.Deviation,
			report.Fail, "It arms."},
		"a known finding": {Observation{Findings: findings{knownWarning}}, report.Deviation,
			report.Fail, "It warns."},
		"its title from another caller": {Observation{Findings: findings{knownWarning, otherCaller}},
			report.Fail, report.Fail, "WARNING in acme_put"},
		"a leak under the listed rule": {Observation{Rule: "DCA-24", Findings: findings{newLeak}},
			report.Deviation, report.Fail, "It leaks."},
		"that leak under another": {Observation{Rule: "CTX-5", Findings: findings{newLeak}}, report.Fail,
			report.Fail, "leak: pd"},
		"a failed check beside a known finding": {Observation{Findings: findings{knownWarning},
			Checks: []report.Check{failed}}, report.Fail, report.Fail, "order: expected 1"},
		"a failed check before a known crash": {Observation{Findings: findings{knownCrash}, Failure: "it is wrong",
			Gaps: []Gap{crashed}}, report.Fail, report.Fail, "it is wrong"},
		"a breakdown": {Observation{Gaps: []Gap{killed}}, report.Error,
			report.Error, "killed"},
		"a breakdown beside a known finding": {Observation{Findings: findings{knownWarning}, Gaps: []Gap{killed}},
			report.Error, report.Fail, "killed"},
		"a breakdown from a known crash": {Observation{Findings: findings{knownCrash}, Gaps: []Gap{crashed}},
			report.Skipped, report.Fail, "not judged"},
		"that, and one of another cause": {Observation{Findings: findings{knownCrash},
			Gaps: []Gap{crashed, killed}}, report.Error, report.Fail, "killed"},
		"a scan lost to a later, new crash": {Observation{Gaps: []Gap{{Reason: "not scanned",
			Cause: &otherCaller}}}, report.Error, report.Error, "not scanned"},
		"a violation before a breakdown": {Observation{Findings: findings{newViolation}, Gaps: []Gap{killed}},
			report.Fail, report.Fail, "a stray write"},
		"a violation before a gap in our device": {Observation{Findings: findings{newViolation},
			Gaps: []Gap{unmodelled}}, report.Fail, report.Fail, "a stray write"},
		"what a gap in our device may cause": {Observation{Findings: findings{newLeak}, Failure: "it is wrong",
			Gaps: []Gap{unmodelled}}, report.Error, report.Error, "does not model"},
		"a lack": {Observation{NotRun: report.Unsupported, Why: "no XRC"},
			report.Unsupported, report.Unsupported, "no XRC"},
		"a lack beside a known finding": {Observation{NotRun: report.Unsupported, Why: "no XRC",
			Findings: findings{knownWarning}}, report.Unsupported, report.Fail, "no XRC"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			g.Expect(Judge{Known: list}.Rule(c.Observation)).
				To(And(HaveField("Verdict", c.lenient), HaveField("Reason", ContainSubstring(c.reason))))
			g.Expect(Judge{Known: list, Strict: true}.Rule(c.Observation).Verdict).To(Equal(c.strict))
		})
	}
}

func TestARulingSaysWhatWasKnownAndWhatCutItShort(t *testing.T) {
	g := NewWithT(t)
	o := Observation{Findings: []report.Finding{knownWarning, newLeak}}
	o.EndAt("a message is lost", "")
	g.Expect(Judge{Known: list}.Rule(o)).To(And(HaveField("Met", []string{"list:1"}), HaveField("Culprit", 1),
		HaveField("CutShort", false), HaveField("Findings", HaveExactElements(
			HaveField("Known", true), And(HaveField("Title", "a message is lost"), HaveField("Known", false)),
			HaveField("Known", false)))))
	g.Expect(Judge{Known: list}.Rule(Observation{Gaps: []Gap{crashed}})).
		To(And(HaveField("CutShort", true), HaveField("ExitStatus()", report.ExitLabBroken)))
}

var (
	knownFindings = rapid.SampledFrom([]report.Finding{knownWarning, knownCrash, knownViolation})
	gaps          = rapid.SampledFrom([]Gap{killed, crashed, unmodelled, {Reason: "lost", Cause: &otherCaller}})
	observations  = rapid.Custom(func(t *rapid.T) Observation {
		return Observation{
			Rule: rapid.SampledFrom([]string{"", "DCA-24", "CTX-5"}).Draw(t, "rule"),
			Checks: rapid.SliceOfN(rapid.SampledFrom([]report.Check{held, held, deviates, failed}), 0, 2).
				Draw(t, "checks"),
			Failure: rapid.SampledFrom([]string{"", "", "", "it is wrong"}).Draw(t, "failure"),
			Findings: rapid.SliceOfN(rapid.OneOf(knownFindings,
				rapid.SampledFrom([]report.Finding{otherCaller, newLeak, newViolation})), 0, 2).Draw(t, "findings"),
			Gaps:   rapid.SliceOfN(gaps, 0, 2).Draw(t, "gaps"),
			NotRun: rapid.SampledFrom([]report.Verdict{"", "", "", report.Unsupported}).Draw(t, "not run"),
		}
	})
)

func TestAddingAKnownFindingNeverTurnsAFailureIntoAPass(t *testing.T) {
	property.Check(t, func(t *rapid.T, g Gomega) {
		j, o := Judge{Known: list}, observations.Draw(t, "observation")
		before := j.Rule(o)
		o.Findings = slices.Insert(o.Findings, rapid.IntRange(0, len(o.Findings)).Draw(t, "place"),
			knownFindings.Draw(t, "known"))
		after := j.Rule(o)
		g.Expect(after.ExitStatus()).To(Equal(before.ExitStatus()))
		if before.Verdict.Bad() {
			g.Expect(after).To(And(HaveField("Verdict", before.Verdict), HaveField("Reason", before.Reason)))
		}
	})
}

func TestNothingWithAGapPasses(t *testing.T) {
	property.Check(t, func(t *rapid.T, g Gomega) {
		o := observations.Draw(t, "observation")
		o.Gaps = append(o.Gaps, gaps.Draw(t, "gap"))
		g.Expect(Judge{Known: list, Strict: rapid.Bool().Draw(t, "strict")}.Rule(o).Verdict).
			NotTo(BeElementOf(report.Pass, report.Deviation))
	})
}

func TestOnlyWhatPassesWithNoListPassesUnderStrict(t *testing.T) {
	property.Check(t, func(t *rapid.T, g Gomega) {
		o := observations.Draw(t, "observation")
		strict, unlisted := Judge{Known: list, Strict: true}.Rule(o), Judge{Strict: true}.Rule(o)
		g.Expect(min(strict.ExitStatus(), 1)).To(Equal(min(unlisted.ExitStatus(), 1)))
	})
}

func TestTheOrderOfWhatWasSeenDoesNotChangeTheVerdict(t *testing.T) {
	property.Check(t, func(t *rapid.T, g Gomega) {
		j, o := Judge{Known: list}, observations.Draw(t, "observation")
		shuffled := o
		shuffled.Findings, shuffled.Gaps = rapid.Permutation(o.Findings).
			Draw(t, "findings"), rapid.Permutation(o.Gaps).Draw(t, "gaps")
		g.Expect(j.Rule(shuffled).Verdict).To(Equal(j.Rule(o).Verdict))
	})
}
