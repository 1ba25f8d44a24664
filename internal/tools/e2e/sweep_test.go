package e2e_test

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestEachModelSurvivesTheSweep(t *testing.T) {
	parallel(t)
	sweep := rdmacheck(t, "sweep").exits(0).says("say nothing of any driver")
	for _, plugin := range plugins {
		report, kinds := sweep.reportIn(plugin), map[string]int{}
		sweep.Expect(report).To(And(HaveField("Evidence", "model"), HaveField("Findings", BeEmpty())))
		sweep.Expect(report.Sweep).To(And(HaveEach(HaveField("Missed", 0)), ContainElements(
			HaveField("Verb", "open/plain"), HaveField("Verb", "modify-qp/ud-srq/rtr"), HaveField("Verb", "pool-init"),
			HaveField("Verb", "dereg-mr"))))
		for _, swept := range report.Sweep {
			// The model does these two in its library, with nothing to allocate.
			hasNone := swept.Points == 0
			sweep.Expect(hasNone).To(Equal(swept.Verb == "arm-cq" || swept.Verb == "bind-mw"), swept.Verb)
			sweep.Expect(swept.Points).To(Equal(swept.Refused+swept.Absorbed), swept.Verb)
			for kind, points := range swept.Kinds {
				kinds[kind] += points
			}
		}
		sweep.Expect(kinds).
			To(And(HaveKey("malloc"), HaveKey("slab"), HaveKey("page"), HaveKey("user-copy"), HaveKey("command")))
	}
	sweep.Expect(sweep.reportIn("hns").Sweep).To(ContainElement(HaveField("Verb", "create-qp/dca")))
}

func TestASweepsReplayShrinksAndNeedsItsDefect(t *testing.T) {
	parallel(t)
	sweep := rdmacheck(t, append([]string{"sweep", "--verb", "create-cq/small"}, testModel("no-errno")...)...).exits(1)
	found := sweep.report().Findings[0]
	sweep.Expect(found.Title).To(HavePrefix("no error is set, after a failure in "))
	replay := func(file, defect string, flags ...string) *invocation {
		return rdmacheck(t,
			slices.Concat([]string{"replay", sweep.out() + "/" + file, "--repeat", "1"}, testModel(defect), flags)...)
	}
	replay(found.Replay, "no-errno", "--shrink").exits(1).says("Shrunk from")
	replay(strings.Replace(found.Replay, ".", ".min.", 1), "none").exits(0)
}

func TestASweepsFindingNamesItsPointRerunsAloneAndCanBeListed(t *testing.T) {
	parallel(t)
	arguments := []string{"sweep", "--defect", "pool-unwind-skips-first", "--verb", "pool-init,create-srq"}
	sweep := rdmacheck(t, arguments...).exits(1)
	report := sweep.report()
	sweep.Expect(report.with("fail")).To(HaveExactElements(HaveField("Name", "pool-init")))
	sweep.Expect(report.Findings).To(HaveEach(HaveField("Points", HaveEach(HaveField("Stack", Not(BeEmpty()))))))

	sweep.Expect(rerunOf(t, report.with("fail")[0]).exits(1).report().Findings).To(Equal(report.Findings))

	list := "version: 1\nfindings:\n"
	for _, finding := range report.Findings {
		list += "  - {title: '" + finding.Title + "', function: f, reason: r}\n"
	}
	arguments = append(arguments, "--known", writeFile(t, t.TempDir()+"/known.yaml", list))
	sweep.Expect(rdmacheck(t, arguments...).exits(0).report().with("deviation")).To(HaveLen(1))
	rdmacheck(t, append(arguments, "--strict")...).exits(1)
}

func TestASweepRefusesAKernelWithoutFaultInjection(t *testing.T) {
	parallel(t)
	rdmacheck(t, "sweep", "--plugin", "rxe", "--target", "vm", "--kernel", "stock").exits(2).
		says("--kernel stock: the kernel has no fault injection")
}
