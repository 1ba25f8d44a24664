package e2e_test

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func hazards(t *testing.T, arguments ...string) *invocation {
	t.Helper()
	return command(t, bin+"/hazards",
		append([]string{"run", "--target", "vm", "--plugin", helpers + "/saboteur"}, arguments...)...)
}

// hazardOf checks that the spec after a rule's hazard passed, and returns the hazard's result.
func hazardOf(run *invocation, rule, verdict string) result {
	run.THelper()
	var own []result
	for _, result := range run.report().Results {
		if result.Rule == rule {
			own = append(own, result)
		}
	}
	run.Expect(own).To(HaveExactElements(
		And(HaveField("Name", "hazard"), HaveField("Verdict", verdict)),
		And(HaveField("Name", "recovery"), HaveField("Verdict", "pass")),
	))
	return own[0]
}

func TestABrokenPluginCostsOneSpecAndIsNoFailureOfTheDriver(t *testing.T) {
	t.Parallel()
	run := hazards(t, "--fault", "none", "--rule", "KILL,FREEZE,FUTURE,MISUSE,BUGGY-SPEC").exits(3)

	run.Expect(hazardOf(run, "KILL", "error").Reason).To(Equal("the plugin was killed by SIGKILL"))
	run.Expect(hazardOf(run, "FREEZE", "error").Reason).To(ContainSubstring("the plugin is frozen"))
	run.Expect(hazardOf(run, "FUTURE", "skipped").Reason).To(ContainSubstring("not supported by this plugin"))
	run.Expect(hazardOf(run, "MISUSE", "error").Reason).To(ContainSubstring("#999"))
	run.Expect(hazardOf(run, "BUGGY-SPEC", "error").Reason).To(ContainSubstring("a bug in the spec"))
	run.Expect(run.report().Findings).To(BeEmpty())
}

func TestTheModelRecoversFromABrokenPluginAndSeesAHangInVirtualTime(t *testing.T) {
	t.Parallel()
	run := command(t, bin+"/hazards", "run", "--plugin", helpers+"/saboteur", "--fault", "qp-churn", "--rule",
		"KILL,HANG,FUTURE,MISUSE").exits(1)

	run.Expect(hazardOf(run, "KILL", "error").Reason).To(ContainSubstring("the plugin stopped answering"))
	run.Expect(hazardOf(run, "HANG", "fail").Findings).To(ConsistOf("hang: a verb did not return"))
	hazardOf(run, "FUTURE", "skipped")
	run.Expect(hazardOf(run, "MISUSE", "error").Reason).To(ContainSubstring("#999"))
}

func TestDirectVerbsReachTheRealLibraryAndMissingOnesSkip(t *testing.T) {
	t.Parallel()
	run := hazards(t, "--fault", "none", "--rule", "EXTENSIONS,NO-EXTENSION,FLAT-OUT").exits(0)
	hazardOf(run, "EXTENSIONS", "pass")
	hazardOf(run, "FLAT-OUT", "pass")
	run.Expect(hazardOf(run, "NO-EXTENSION", "skipped").Reason).
		To(ContainSubstring("dca is not supported by this plugin"))
}

func TestACrashOrHangFailsOneSpec(t *testing.T) {
	t.Parallel()
	run := hazards(t, "--fault", "qp-churn", "--rule", "PANIC,CRASH,HANG").exits(1)

	panicked := hazardOf(run, "PANIC", "fail")
	run.Expect(panicked.Failure.KernelLog).To(ContainSubstring("Kernel panic - not syncing"))
	run.Expect(panicked.Failure.Ops).To(ContainElement(And(ContainSubstring("pool_init"), HaveSuffix("no answer"))))
	hazardOf(run, "CRASH", "fail")
	hazardOf(run, "HANG", "fail")
	run.Expect(run.report().Findings).To(ConsistOf(
		finding{Kind: "kernel", Title: "panic: sysrq triggered crash", Count: 1},
		finding{Kind: "provider", Title: "provider crash: SIGSEGV", Count: 1},
		finding{Kind: "hang", Title: "hang: a verb did not return", Count: 1},
	))
}

func TestMonitorsBlameTheSpecThatLeakedOrWarned(t *testing.T) {
	t.Parallel()
	run := hazards(t, "--fault", "none", "--rule", "WARN,LEAK-FD,LEAK-OBJECTS").exits(1)

	run.Expect(hazardOf(run, "WARN", "fail").Findings).To(ConsistOf("WARNING in acme_warn"))
	run.Expect(hazardOf(run, "LEAK-FD", "fail").Findings).To(ConsistOf("leak: descriptors"))
	run.Expect(hazardOf(run, "LEAK-OBJECTS", "fail").Findings).To(ConsistOf(
		"leak: ctx", "leak: pd", "leak: mr", "leak: pinned pages", "leak: pinned KiB", "leak: descriptors"))

	var junit struct {
		Failures []string `xml:"testsuite>testcase>failure"`
	}
	run.Expect(xml.Unmarshal([]byte(run.file("out/junit.xml")), &junit)).To(Succeed())
	run.Expect(junit.Failures).To(And(HaveLen(3), ContainElement(ContainSubstring("<script>&acme.c"))))
}

func TestAKnownFindingIsADeviation(t *testing.T) {
	t.Parallel()
	list := writeFile(t, t.TempDir()+"/known.yaml",
		"version: 1\nfindings:\n- {title: WARNING in acme_warn, function: acme_warn, reason: It warns.}\n")
	run := hazards(t, "--fault", "none", "--rule", "WARN", "--spec", "hazard", "--known", list).exits(0)
	run.Expect(run.report().verdicts()).To(Equal(map[string]string{"WARN hazard [none]": "deviation"}))
	run.Expect(run.report().Findings).
		To(ConsistOf(finding{Kind: "kernel", Title: "WARNING in acme_warn", Count: 1, Known: true}))
}

func TestAFaultThatNeverFiresIsAnError(t *testing.T) {
	t.Parallel()
	hazards(t, "--fault", "dud", "--rule", "KILL", "--spec", "recovery").exits(3).says("the fault dud never fired")
}

func TestAKilledQEMUCostsAtMostOneSpec(t *testing.T) {
	t.Parallel()
	const specsOfSRQ8 = 4
	run := inGuest(t, "--rule", "SRQ-8", "--fault", "memory-pressure")
	run.onLine = func(line string) {
		if strings.HasPrefix(line, "[1/") {
			run.signalChild(run.children()[0], syscall.SIGKILL)
		}
	}
	// The kill may fall between two specs, or after the last, and then costs none.
	report := run.exits(0, 3).report()
	lost := report.with("error")
	run.Expect(lost).To(Or(BeEmpty(), HaveExactElements(HaveField("Reason", ContainSubstring("QEMU ended")))))
	run.Expect(report.with("pass")).To(HaveLen(specsOfSRQ8 - len(lost)))
}

func TestASignalLeavesNoProcessBehind(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"model", "vm"} {
		t.Run(target, func(t *testing.T) { testSignals(t, target) })
	}
}

func testSignals(t *testing.T, target string) {
	t.Parallel()
	signalled := func(signal os.Signal, status int) *invocation {
		run := rdmacheck(t, "run", "--plugin", "rxe", "--target", target)
		temp := t.TempDir()
		run.Env = append(run.Env, "TMPDIR="+temp)
		var children []string
		run.onLine = func(line string) {
			if strings.HasPrefix(line, "[   3/") {
				children = run.children()
				run.Expect(run.Process.Signal(signal)).To(Succeed())
			}
		}
		run.exits(status)
		run.Expect(children).To(HaveLen(1))
		// An orphan that has been killed may stay a zombie, whose command line is empty.
		run.Eventually(func() []byte {
			line, _ := os.ReadFile("/proc/" + children[0] + "/cmdline")
			return line
		}).WithTimeout(10 * time.Second).Should(BeEmpty())
		run.Expect(os.ReadDir(temp)).To(BeEmpty())
		return run
	}
	signalled(os.Kill, -1)

	run := signalled(os.Interrupt, 3).says("interrupted")
	report := run.report()
	run.Expect(report.Interrupted).To(BeTrue())
	run.Expect(report.Errors).To(BeEmpty())
	run.Expect(len(report.Results)).To(BeNumerically(">=", 3))
	run.Expect(report.Results).To(HaveEach(HaveField("Verdict", BeElementOf("pass", "deviation"))))
}

func TestALabThatCannotStartExits3(t *testing.T) {
	t.Parallel()
	run := inGuest(t)
	run.Env = append(run.Env, "PATH="+t.TempDir())
	run.exits(3).says("qemu-system-x86_64 is not on PATH")
	run.Expect(run.report()).To(And(HaveField("Errors", HaveLen(1)), HaveField("StaleKnown", BeEmpty())))
	doctor := rdmacheck(t, "doctor")
	doctor.Env = run.Env
	doctor.exits(3).says("MISSING  QEMU", "mend: sudo apt-get install qemu-system-x86")

	inGuest(t, "--spec", "no spec is called this").exits(3).says("no spec matches")
	inGuest(t, "--suite", "srq", "--rule", "POOL-1").exits(3).says("no spec matches")

	kernel := t.TempDir()
	writeFile(t, filepath.Join(kernel, "boot/vmlinuz-1.0"), "no kernel")
	writeFile(t, filepath.Join(kernel, "lib/modules/1.0/modules.dep"), "")
	builtin := filepath.Join(kernel, "lib/modules/1.0/modules.builtin")
	writeFile(t, builtin, "virtio_pci.ko virtio_console.ko ib_uverbs.ko veth.ko")
	inGuest(t, "--kernel", kernel).exits(3).says("kernel 1.0 has no module rdma_rxe")
	writeFile(t, builtin, "virtio_pci.ko virtio_console.ko ib_uverbs.ko veth.ko rdma_rxe.ko")
	inGuest(t, "--kernel", kernel).exits(3).says("the guest did not boot", "qemu")
}
