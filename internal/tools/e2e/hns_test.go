package e2e_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
)

// onHns runs a command on the real hns driver and the emulated device.
func onHns(t *testing.T, name string, arguments ...string) *invocation {
	t.Helper()
	return rdmacheck(t, append([]string{name, "--plugin", "hns", "--target", "vm"}, arguments...)...)
}

func TestRealHnsConformsOnTheStockKernel(t *testing.T) {
	t.Parallel()
	run := onHns(t, "run", "--fault", "none").exits(0)
	report := run.report()
	run.Expect(report).To(And(HaveField("Evidence", "emulated"), HaveField("Kernel", HavePrefix("6.12.")),
		HaveField("Monitors", ContainElement("device")),
		HaveField("Findings", BeEmpty()), HaveField("StaleKnown", BeEmpty()), HaveField("Unmodelled", BeEmpty())))
	run.Expect(rulesOf(report.with("deviation"))).
		To(Equal(map[string]bool{"SRQ-19": true, "SRQ-20": true, "SRQ-21": true, "CTX-8": true}))
	run.Expect(rulesOf(report.with("skipped"))).
		To(Equal(map[string]bool{"CTX-4": true, "POOL-10": true, "POOL-11": true, "POOL-12": true}))

	passed := map[string]int{}
	for _, result := range report.with("pass") {
		passed[result.Suite]++
		passed[result.Rule]++
	}
	for suite, least := range map[string]int{"srq": 95, "srqpool": 30, "ctxmem": 60} {
		run.Expect(passed[suite]).To(BeNumerically(">=", least), suite)
	}
	for n := 1; n <= 9; n++ {
		run.Expect(passed).To(And(HaveKey(fmt.Sprint("POOL-", n)), HaveKey(fmt.Sprint("CTX-", n))))
	}
	run.Expect(report.with("unsupported")).
		To(ContainElement(And(HaveField("Suite", "dca"), HaveField("Reason", ContainSubstring("OLK-6.6")))))
}

func TestRealHnsConformsUnderTheFaults(t *testing.T) {
	t.Parallel()
	run := onHns(t, "run", "--fault", "memory-pressure", "--fault", gentleChurn, "--rule",
		"SRQ-7,SRQ-12,SRQ-15,POOL-9,CTX-6,CTX-8").exits(0)
	run.Expect(run.report().Faults).To(And(HaveLen(2), HaveEach(HaveField("Fired", BeNumerically(">", 100)))))
}

func TestRequiringDCAOfUpstreamFailsAndSaysWhatItTakes(t *testing.T) {
	t.Parallel()
	onHns(t, "run", "--fault", "none", "--rule", "DCA-23", "--require", "dca").exits(1).
		says("does not advertise dca, which --require demands", "OLK-6.6 (--kernel)", "pull request 1046 (--rdma-core)")
}

func TestMailboxesAreSweptOnTheStockKernel(t *testing.T) {
	t.Parallel()
	sweep := onHns(t, "sweep", "--kernel", "stock", "--verb", "create-srq/basic,modify-qp/rc/reset,destroy-srq").
		exits(0)
	report := sweep.report()
	sweep.Expect(report.Sweep).To(And(HaveLen(3), HaveEach(HaveField("Kinds", HaveKey("command")))))
	sweep.Expect(report.Findings).
		To(HaveExactElements(And(HaveField("Known", true), HaveField("Title", HavePrefix("no error is set")))))
}
