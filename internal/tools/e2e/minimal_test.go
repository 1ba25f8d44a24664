package e2e_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

// onMinimal runs a command on a conforming device that differs from ours, and of which the profile states nothing.
func onMinimal(t *testing.T, device string, command ...string) *invocation {
	t.Helper()
	return rdmacheck(t,
		slices.Concat(command, []string{"--plugin", helpers + "/testmodel", "--defect", device, "--seed", "1"})...)
}

func TestADriverThatDoesOnlyWhatTheManualSaysConforms(t *testing.T) {
	parallel(t)
	const device = "promises-little"
	run := onMinimal(t, device, "run", "--fault", "none", "--api", "classic", "--suite", "srq,srqpool,ctxmem").exits(0)
	run.Expect(len(run.report().with("pass"))).To(BeNumerically(">=", 150))
	run.Expect(rulesOf(run.report().with("skipped"))).
		To(ContainElements("SRQ-4", "SRQ-6", "SRQ-11", "SRQ-19"))
	onMinimal(t, device, "stress", "--duration", "1m", "--episodes", "20", "--phase", "calm").exits(0)

	// An EINVAL alone shows no lack, and an EOPNOTSUPP does.
	sweep := onMinimal(t, device, "sweep", "--verb", "create-qp,resize-srq,arm-srq,modify-qp/rc/sqd").exits(0)
	sweep.Expect(sweep.report().with("skipped")).To(HaveExactElements(HaveField("Name", "create-qp/uc")))
	sweep.Expect(sweep.report().with("unsupported")).To(ContainElement(HaveField("Name", "modify-qp/rc/sqd")))
}

func TestADeviceWithoutRCIsJudgedOnWhatItHas(t *testing.T) {
	parallel(t)
	const device = "lacks-rc"
	run := onMinimal(t, device, "run", "--label-filter", "api:classic && (fault:none || rule:SRQ-7)").exits(0).
		says("does not advertise rc: it refuses an RC QP with EOPNOTSUPP")
	run.Expect(run.report().with("pass")).To(ContainElement(HaveField("Name", HaveSuffix("over UD"))))
	sweep := onMinimal(t, device, "sweep", "--verb", "create-qp,alloc-pd").exits(0)
	sweep.Expect(sweep.report().with("pass")).To(ContainElement(HaveField("Name", "create-qp/ud")))
	onMinimal(t, device, "stress", "--duration", "1m", "--episodes", "24").exits(0)
}

func TestADeviceWithoutUDIsJudgedOnWhatItHas(t *testing.T) {
	parallel(t)
	const device = "lacks-ud"
	run := onMinimal(t, device, "run", "--rule", "SRQ-7,SRQ-21", "--fault", "qp-churn", "--api", "classic").exits(0).
		says("does not advertise ud: only the kernel has it")
	run.Expect(rulesOf(run.report().with("pass"))).To(ConsistOf("SRQ-7"))
	sweep := onMinimal(t, device, "sweep", "--verb", "create-qp/rc,create-qp/ud,create-ah").exits(0)
	sweep.Expect(sweep.report().with("unsupported")).
		To(ConsistOf(HaveField("Name", "create-qp/ud"), HaveField("Name", "create-ah")))
	onMinimal(t, device, "stress", "--duration", "1m", "--episodes", "24").exits(0)
}

func TestADeviceWithoutAtomicsIsNotAskedForThem(t *testing.T) {
	parallel(t)
	const device = "lacks-atomics"
	onMinimal(t, device, "sweep", "--verb", "modify-qp/rc").exits(0)
	onMinimal(t, device, "stress", "--duration", "1m", "--episodes", "24").exits(0)
	onMinimal(t, device, "measure", "srqpool", "--up-to", "10").exits(0)
}
