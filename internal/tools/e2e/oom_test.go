package e2e_test

import (
	"testing"

	. "github.com/onsi/gomega"
)

const oomFault = "memory-pressure:mode=oom"

func TestTheRealOOMKillerHidesNoOtherComplaintOrDeath(t *testing.T) {
	parallel(t)
	// The warning costs the guest, so it comes last.
	run := selftest(t, "--fault", oomFault, "--rule", "KILL,WARN", "--spec", "trigger").exits(1)
	results := run.report().Results
	run.Expect(results).To(HaveExactElements(
		And(HaveField("Verdict", "error"), HaveField("Reason", "the plugin was killed by SIGKILL"),
			HaveField("Findings", BeEmpty())),
		And(HaveField("Verdict", "fail"), HaveField("Findings", ConsistOf("WARNING in acme_warn"))),
	))
	run.Expect(results[1].Failure.KernelLog).
		To(MatchRegexp(`Memory cgroup out of memory: Killed process \d+ \(plugin\)`))
	// The spec's own process outlived the kill, and destroyed its context.
	run.Expect(results[1].Failure.Ops).To(ContainElement(ContainSubstring("OOM kill")))
	run.Expect(results[1].Failure.Ops[len(results[1].Failure.Ops)-1]).To(Equal("#1 destroy:{} -> ok"))
	run.Expect(run.report().Faults).To(HaveExactElements(HaveField("Fired", 1)))
}

func TestAnOOMKillShowsALeakThatTheSpecAloneDoesNot(t *testing.T) {
	parallel(t)
	run := rdmacheck(t, "run", "--defect", "dca-close-unpins-by-unit", "--rule", "SRQ-8", "--fault", "none", "--fault",
		oomFault).exits(1)
	run.Expect(run.report().with("pass")).To(HaveEach(HaveField("Fault", "none")))
	run.Expect(run.report().with("fail")).
		To(HaveEach(And(HaveField("Fault", "memory-pressure"), HaveField("Findings", ConsistOf("leak: pinned pages")))))
}

func TestOneOOMKillBesideEachSpecRaisesNoAlarm(t *testing.T) {
	parallel(t)
	// These switch features off, start threads, pause the faults and kill processes of their own.
	run := rdmacheck(t, "run", "--plugin", "hns", "--rule", "SRQ-8,SRQ-13,DCA-3,DCA-24,CTX-5", "--fault", oomFault).
		exits(0)
	report := run.report()
	run.Expect(report.Results).To(HaveEach(HaveField("Verdict", "pass")))
	run.Expect(report.Faults).To(HaveExactElements(HaveField("Fired", len(report.Results))))
}

func TestABadModeOfMemoryPressureIsRefused(t *testing.T) {
	parallel(t)
	rdmacheck(t, "run", "--fault", "memory-pressure:mode=OOM").exits(2).
		says(`memory-pressure option mode="OOM": choose from refuse, oom`)
	rdmacheck(t, "run", "--fault", "memory-pressure:oom").exits(2).says("memory-pressure option", "mode")
}
