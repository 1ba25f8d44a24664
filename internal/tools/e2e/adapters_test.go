package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

// onAdapter runs a command on a real driver and its emulated device. The library's faults depend on its version.
func onAdapter(t *testing.T, plugin, name string, arguments ...string) *invocation {
	t.Helper()
	return rdmacheck(t, append([]string{name, "--plugin", plugin, "--target", "vm", "--rdma-core", "debian:44"},
		arguments...)...)
}

// apartFromTheUnload leaves out a known race of hns, which any unload of it may lose, and what that has cut short.
func (r report) apartFromTheUnload() report {
	r.Findings = slices.DeleteFunc(slices.Clone(r.Findings), func(f finding) bool {
		return f.Known && strings.HasSuffix(f.Title, " in hns_roce_v2_req_notify_cq")
	})
	return r.only(func(each result) bool { return !strings.Contains(each.Reason, "left_sw_wc: ") })
}

const rulesInBothAPIs = "SEND-2,SEND-5,SEND-6,SEND-12,CQ-4,CQ-9,QP-13"

// conformsOnAdapter runs every spec, and in the same guest those of some rules under each fault. To save time, it
// leaves out the extended API of all but a few rules, and the suites that disruptions_test.go runs.
func conformsOnAdapter(t *testing.T, plugin, rulesUnderFaults string) (*invocation, report) {
	t.Helper()
	run := onAdapter(t, plugin, "run", "--fault", "none", "--fault", "memory-pressure", "--fault", gentleChurn,
		"--label-filter", "(fault:none && !"+disruptive+" && (api:classic || rule: containsAny "+
			"{"+rulesInBothAPIs+"})) || "+
			"(api:classic && rule: containsAny {"+rulesUnderFaults+"})").exits(0)
	report := run.report().apartFromTheUnload()
	run.Expect(report).To(And(
		HaveField("Evidence", "emulated"), HaveField("Kernel", HavePrefix("6.12.")),
		HaveField("Monitors", ContainElement("device")),
		HaveField("StaleKnown", BeEmpty()), HaveField("Unmodelled", BeEmpty()),
		HaveField("Faults", And(HaveLen(2), HaveEach(HaveField("Fired", BeNumerically(">", 100)))))))
	return run, report
}

func TestRealMlx5ConformsAndItsShareIsCountedApart(t *testing.T) {
	parallel(t)
	run, report := conformsOnAdapter(t, "mlx5", "SRQ-7,SRQ-12,SRQ-15,POOL-9,CREDIT-2,CREDIT-3,CREDIT-4,CREDIT-8,CTX-6")
	clean := report.clean()
	run.Expect(report.Findings).To(HaveEach(HaveField("Title", MatchRegexp("^(device|provider crash): |srpt_cache"))),
		"of LIMIT-2, QP-13 and STORE-4")
	run.Expect(rulesOf(clean.with("deviation"))).To(ConsistOf("CREDIT-5", "SRQ-20", "SEND-2", "SEND-6", "SEND-11",
		"MEM-4", "MEM-7", "MEM-8", "QP-11", "LIMIT-2", "LIMIT-4", "STORE-4"))
	run.Expect(rulesOf(clean.with("skipped"))).To(ConsistOf("SRQ-2", "CTX-10", "POOL-12", "QP-13"))
	for suite, least := range map[string]int{"srq": 95, "srqpool": 30, "credit": 105, "ctxmem": 35,
		"send": 125, "memory": 80, "cq": 50, "qp": 60, "limits": 35, "storage": 6} {
		run.Expect(clean.passesIn(suite)).To(BeNumerically(">=", least), suite)
	}

	passedBy := map[string][]result{}
	for _, result := range report.with("pass") {
		passedBy[result.DecidedBy] = append(passedBy[result.DecidedBy], result)
	}
	run.Expect(rulesOf(passedBy["driver"])).To(ContainElements(firstRules("CREDIT", 8)))
	for by, who := range map[string]string{"driver": "the real driver", "device": "our emulated device"} {
		deviations := report.only(func(r result) bool { return r.DecidedBy == by }).with("deviation")
		run.says(fmt.Sprintf("%d pass, %d deviation, 0 fail: %s", len(passedBy[by]), len(deviations), who))
	}
}

func TestRealHnsConformsOnTheStockKernel(t *testing.T) {
	parallel(t)
	run, report := conformsOnAdapter(t, "hns", "SRQ-7,SRQ-12,SRQ-15,POOL-9,CTX-6,CTX-8,QP-5")
	run.Expect(rulesOf(report.with("deviation"))).To(ContainElement("QP-5"), "a stall opens the race of this library")
	clean := report.clean()
	run.Expect(report.Findings).To(HaveEach(HaveField("Title",
		MatchRegexp("^(device|provider): |^WARNING in (srpt_cache_put|hns_roce_v2_post_send)$"))))
	run.Expect(rulesOf(clean.with("deviation"))).To(ContainElements("SRQ-19", "SRQ-20", "SRQ-21", "CTX-8", "CTX-12",
		"SEND-3", "SEND-4", "SEND-5", "MEM-9", "QP-11", "STORE-3", "STORE-4"))
	run.Expect(rulesOf(clean.with("skipped"))).To(ConsistOf("CTX-4"))
	for suite, least := range map[string]int{"srq": 95, "srqpool": 30, "ctxmem": 55,
		"send": 80, "memory": 55, "cq": 40, "qp": 40, "limits": 30, "storage": 5} {
		run.Expect(clean.passesIn(suite)).To(BeNumerically(">=", least), suite)
	}
	run.Expect(rulesOf(clean.with("pass"))).
		To(And(ContainElements(firstRules("POOL", 9)), ContainElements(firstRules("CTX", 9))))
	whatDCATakes := And(ContainSubstring("OLK-6.6 (--kernel)"), ContainSubstring("pull request 1046 (--rdma-core)"))
	run.Expect(clean.with("unsupported")).
		To(ContainElement(And(HaveField("Suite", "dca"), HaveField("Reason", whatDCATakes))))
}

func TestOutsideProgramsRunOnHns(t *testing.T) { testOutsidePrograms(t, "hns") }

// Each round of rping has a read and a write, besides those of perftest.
func TestOutsideProgramsRunOnMlx5WhichCountsThem(t *testing.T) {
	run := testOutsidePrograms(t, "mlx5").says("rx_write_requests:53\n", "rx_read_requests:203\n")
	run.Expect(run.output).To(MatchRegexp(`port_xmit_packets:\d{5}\n.*port_xmit_data:\d{8}\n`))
}

func testOutsidePrograms(t *testing.T, plugin string) *invocation {
	parallel(t)
	script, err := filepath.Abs("testdata/outside-programs.sh")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return onAdapter(t, plugin, "exec", "--", script).exits(0).says("ok: ibv_rc_pingpong", "ok: ibv_srq_pingpong",
		"ok: ibv_ud_pingpong", "ok: ib_send_bw", "ok: ib_write_bw", "ok: ib_read_bw", "ok: rping", "ok: ucmatose",
		"ok: ib_send_bw -R")
}

func TestMailboxesAreSweptOnTheStockKernel(t *testing.T) {
	parallel(t)
	sweep := onAdapter(t, "hns", "sweep", "--kernel", "stock", "--verb",
		"create-srq/basic,modify-qp/rc/reset,destroy-srq").
		exits(0)
	report := sweep.report().apartFromTheUnload()
	sweep.Expect(report.Sweep).To(And(HaveLen(3), HaveEach(HaveField("Kinds", HaveKey("command")))))
	sweep.Expect(report.Findings).
		To(HaveExactElements(And(HaveField("Known", true), HaveField("Title", HavePrefix("no error is set")))))
}

func TestCommandsAreSweptOnTheStockKernel(t *testing.T) {
	parallel(t)
	sweep := onAdapter(t, "mlx5", "sweep", "--kernel", "stock", "--verb",
		"open/plain,create-srq,create-qp/packet-credits,destroy-srq").exits(0)
	report := sweep.report()
	sweep.Expect(report.Sweep).To(And(HaveLen(5), HaveEach(HaveField("Kinds", HaveKey("command")))))
	sweep.Expect(report.Findings).To(ContainElement(And(HaveField("Known", true),
		HaveField("Points", HaveExactElements(HaveField("Point", "command ALLOC_UAR"))))))
}

func TestOurDeviceIsSlowRefusesOrLacksWithoutBlameForTheDriver(t *testing.T) {
	parallel(t)
	run := command(t, bin+"/selftest", "run", "--plugin", "mlx5", "--target", "vm", "--seed", "1", "--label-filter",
		"(fault:none && rule: containsAny {SLOW,UNMODELLED}) || (fault:memory-pressure && rule:SHOW-OPS)").exits(1)
	triggerOf(run, "SLOW", "pass")
	run.Expect(triggerOf(run, "UNMODELLED", "error").Reason).
		To(Equal("the emulated device does not model a send request with the opcode 0xe"))
	// This spec fails on purpose, to show that memory pressure has the device refuse creates.
	run.Expect(triggerOf(run, "SHOW-OPS", "fail").Failure.Ops).
		To(ContainElement(MatchRegexp(`create_srq.* short of command:.* -> EIO`)))
	run.Expect(run.report().Findings).To(BeEmpty())
}

func TestTheDeathOfOurDeviceIsNoFailureOfTheDriver(t *testing.T) {
	parallel(t)
	run := onAdapter(t, "mlx5", "run", "--fault", "none", "--api", "classic", "--rule", "SRQ-7")
	run.onLine = func(line string) {
		for _, child := range run.children() {
			name, _ := os.ReadFile("/proc/" + child + "/comm")
			if strings.HasPrefix(line, "[1/") && strings.HasPrefix(string(name), "rdmacheck-plugi") {
				run.signalChild(child, syscall.SIGKILL)
			}
		}
	}
	report := run.exits(3).report()
	run.Expect(report.with("error")).
		To(HaveExactElements(HaveField("Reason", HavePrefix("the emulated device stopped answering"))))
	run.Expect(report.Findings).To(BeEmpty())
}
