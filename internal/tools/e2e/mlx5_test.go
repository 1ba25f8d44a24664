package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

// onMlx5 runs a command on the real mlx5 driver and the emulated device.
func onMlx5(t *testing.T, name string, arguments ...string) *invocation {
	t.Helper()
	return rdmacheck(t, append([]string{name, "--plugin", "mlx5", "--target", "vm"}, arguments...)...)
}

func TestRealMlx5ConformsAndItsShareIsCountedApart(t *testing.T) {
	t.Parallel()
	run := onMlx5(t, "run", "--fault", "none").exits(0)
	report := run.report()
	run.Expect(report).To(And(HaveField("Evidence", "emulated"), HaveField("Monitors", ContainElement("device")),
		HaveField("Findings", BeEmpty()), HaveField("StaleKnown", BeEmpty()), HaveField("Unmodelled", BeEmpty())))
	run.Expect(rulesOf(report.with("deviation"))).To(Equal(map[string]bool{"CREDIT-5": true, "SRQ-20": true}))
	run.Expect(rulesOf(report.with("skipped"))).
		To(Equal(map[string]bool{"SRQ-2": true, "CTX-10": true, "POOL-10": true, "POOL-11": true, "POOL-12": true}))

	passed := map[string]int{}
	for _, result := range report.with("pass") {
		passed[result.Suite]++
		passed[result.DecidedBy]++
		passed[result.Rule+" by the "+result.DecidedBy]++
	}
	for suite, least := range map[string]int{"srq": 95, "srqpool": 30, "credit": 105, "ctxmem": 35} {
		run.Expect(passed[suite]).To(BeNumerically(">=", least), suite)
	}
	for n := range 8 {
		run.Expect(passed).To(HaveKey(fmt.Sprintf("CREDIT-%d by the driver", n+1)))
	}
	run.says(fmt.Sprintf("%d pass, 3 deviation, 0 fail: the real driver", passed["driver"]),
		fmt.Sprintf("%d pass, 0 deviation, 0 fail: our emulated device", passed["device"]))
}

func TestRealMlx5ConformsUnderTheFaults(t *testing.T) {
	t.Parallel()
	run := onMlx5(t, "run", "--fault", "memory-pressure", "--fault", gentleChurn, "--rule",
		"SRQ-7,SRQ-12,SRQ-15,POOL-9,CREDIT-2,CREDIT-3,CREDIT-4,CREDIT-8,CTX-6").exits(0)
	run.Expect(run.report().Faults).To(And(HaveLen(2), HaveEach(HaveField("Fired", BeNumerically(">", 100)))))
}

func TestMemoryPressureHasTheDeviceRefuseCreates(t *testing.T) {
	t.Parallel()
	run := command(t, bin+"/hazards", "run", "--plugin", "mlx5", "--target", "vm", "--fault", "memory-pressure",
		"--rule", "SHOW-OPS", "--seed", "1").exits(1)
	run.Expect(hazardOf(run, "SHOW-OPS", "fail").Failure.Ops).
		To(ContainElement(MatchRegexp(`create_srq.* short of command:.* -> EIO`)))
}

func TestCommandsAreSweptOnTheStockKernel(t *testing.T) {
	t.Parallel()
	sweep := onMlx5(t, "sweep", "--kernel", "stock", "--verb",
		"open/plain,create-srq,create-qp/packet-credits,destroy-srq").exits(0)
	report := sweep.report()
	sweep.Expect(report.Sweep).To(And(HaveLen(5), HaveEach(HaveField("Kinds", HaveKey("command")))))
	sweep.Expect(report.Findings).To(ContainElement(And(HaveField("Known", true),
		HaveField("Points", HaveExactElements(HaveField("Point", "command ALLOC_UAR"))))))
}

func TestWhatOurDeviceLacksOrSuffersIsNoFailureOfTheDriver(t *testing.T) {
	t.Parallel()
	run := command(t, bin+"/hazards", "run", "--plugin", "mlx5", "--target", "vm", "--fault", "none", "--rule",
		"SLOW,UNMODELLED").exits(3)
	hazardOf(run, "SLOW", "pass")
	run.Expect(hazardOf(run, "UNMODELLED", "error").Reason).
		To(Equal("the emulated device does not model a send request on a UC QP"))

	run = onMlx5(t, "run", "--fault", "none", "--rule", "SRQ-7")
	run.onLine = func(line string) {
		for _, child := range run.children() {
			if name, _ := os.ReadFile("/proc/" + child + "/comm"); strings.HasPrefix(line, "[1/") &&
				strings.HasPrefix(string(name), "rdmacheck-plugi") {
				run.signalChild(child, syscall.SIGKILL)
			}
		}
	}
	report := run.exits(3).report()
	run.Expect(report.with("error")).
		To(HaveExactElements(HaveField("Reason", HavePrefix("the emulated device stopped answering"))))
	run.Expect(report.Findings).To(BeEmpty())
}
