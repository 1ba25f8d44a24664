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

func selftest(t *testing.T, arguments ...string) *invocation {
	t.Helper()
	return command(t, bin+"/selftest",
		append([]string{"run", "--target", "vm", "--plugin", helpers + "/crashplugin"}, arguments...)...)
}

// triggerOf checks that the spec after a rule's trigger passed, and returns the trigger's result.
func triggerOf(run *invocation, rule, verdict string) result {
	run.THelper()
	own := run.report().only(func(r result) bool { return r.Rule == rule })
	run.Expect(own.Results).To(ConsistOf(
		And(HaveField("Name", "trigger"), HaveField("Verdict", verdict)),
		And(HaveField("Name", "recovery"), HaveField("Verdict", "pass")),
	))
	run.Expect(run.output).To(MatchRegexp(`(?s): %s trigger \[.*: %[1]s recovery \[`, rule))
	return own.only(func(r result) bool { return r.Name == "trigger" }).Results[0]
}

func TestABrokenPluginCostsOneSpecAndIsNoFailureOfTheDriver(t *testing.T) {
	parallel(t)
	run := selftest(t, "--fault", "none", "--rule",
		"KILL,FREEZE,SLOW-VERBS,FUTURE,MISUSE,BUGGY-SPEC,EXTENSIONS,NO-EXTENSION,FLAT-OUT").exits(3)

	run.Expect(triggerOf(run, "KILL", "error").Reason).To(Equal("the plugin was killed by SIGKILL"))
	run.Expect(triggerOf(run, "FREEZE", "error").Reason).To(ContainSubstring("the plugin is frozen"))
	run.Expect(triggerOf(run, "SLOW-VERBS", "error").Reason).To(ContainSubstring("the machine is too slow"))
	run.Expect(triggerOf(run, "FUTURE", "skipped").Reason).To(ContainSubstring("not supported by this plugin"))
	run.Expect(triggerOf(run, "MISUSE", "error").Reason).To(ContainSubstring("#999"))
	run.Expect(triggerOf(run, "BUGGY-SPEC", "error").Reason).To(ContainSubstring("a bug in the spec"))
	run.Expect(run.report().Findings).To(BeEmpty())

	// These share the guest: direct verbs reach the real library, and one that is missing skips its spec.
	triggerOf(run, "EXTENSIONS", "pass")
	triggerOf(run, "FLAT-OUT", "pass")
	run.Expect(triggerOf(run, "NO-EXTENSION", "skipped").Reason).
		To(ContainSubstring("dca is not supported by this plugin"))
}

func TestTheModelRecoversFromABrokenPluginAndSeesAHangInVirtualTime(t *testing.T) {
	parallel(t)
	run := command(t, bin+"/selftest", "run", "--plugin", helpers+"/crashplugin", "--fault", "qp-churn", "--rule",
		"KILL,HANG,FUTURE,MISUSE").exits(1)

	run.Expect(triggerOf(run, "KILL", "error").Reason).To(ContainSubstring("the plugin stopped answering"))
	run.Expect(triggerOf(run, "HANG", "fail").Findings).To(ConsistOf("hang: a verb did not return"))
	triggerOf(run, "FUTURE", "skipped")
	run.Expect(triggerOf(run, "MISUSE", "error").Reason).To(ContainSubstring("#999"))
}

func TestACrashOrHangFailsOneSpec(t *testing.T) {
	parallel(t)
	run := selftest(t, "--fault", gentleChurn, "--rule", "PANIC,CRASH,HANG").exits(1)

	panicked := triggerOf(run, "PANIC", "fail")
	run.Expect(panicked.Failure.KernelLog).To(ContainSubstring("Kernel panic - not syncing"))
	run.Expect(panicked.Failure.Ops).To(ContainElement(And(ContainSubstring("pool_init"), HaveSuffix("no answer"))))
	run.Expect(triggerOf(run, "CRASH", "fail").Reason).
		To(MatchRegexp(`C stack:\n +#0 libibverbs.so.1\+0x\w+ in ibv_destroy_cq\n`))
	triggerOf(run, "HANG", "fail")
	run.Expect(run.report().Findings).To(ConsistOf(
		finding{Kind: "kernel", Title: "panic: sysrq triggered crash", Count: 1},
		finding{Kind: "provider", Title: "provider crash: SIGSEGV", Count: 1},
		finding{Kind: "hang", Title: "hang: a verb did not return", Count: 1},
	))
}

func TestMonitorsBlameTheSpecThatLeakedOrWarned(t *testing.T) {
	parallel(t)
	run := selftest(t, "--fault", "none", "--rule", "WARN,LEAK-FD,LEAK-OBJECTS").exits(1)

	run.Expect(triggerOf(run, "WARN", "fail").Findings).To(ConsistOf("WARNING in acme_warn"))
	run.Expect(triggerOf(run, "LEAK-FD", "fail").Findings).To(ConsistOf("leak: descriptors"))
	run.Expect(triggerOf(run, "LEAK-OBJECTS", "fail").Findings).To(ConsistOf(
		"leak: ctx", "leak: pd", "leak: mr", "leak: pinned pages", "leak: pinned KiB", "leak: descriptors"))

	var junit struct {
		Failures []string `xml:"testsuite>testcase>failure"`
	}
	run.Expect(xml.Unmarshal([]byte(run.file("out/junit.xml")), &junit)).To(Succeed())
	run.Expect(junit.Failures).To(And(HaveLen(3), ContainElement(ContainSubstring("<script>&acme.c"))))
}

func TestAFaultThatNeverFiresIsAnError(t *testing.T) {
	parallel(t)
	command(t, bin+"/selftest", "run", "--plugin", "rxe", "--fault", "no-op", "--rule", "NO-HARM").exits(3).
		says("the fault no-op never fired")
}

func TestAKilledQEMUCostsAtMostOneSpec(t *testing.T) {
	parallel(t)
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

func TestASignalLeavesNoPluginBehind(t *testing.T) { testSignals(t, "model") }
func TestASignalLeavesNoGuestBehind(t *testing.T)  { testSignals(t, "vm") }

func testSignals(t *testing.T, target string) {
	parallel(t)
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
	parallel(t)
	run := inGuest(t)
	run.Env = append(run.Env, "PATH="+t.TempDir())
	run.exits(3).says("qemu-system-x86_64 is not on PATH")
	run.Expect(run.report()).To(And(HaveField("Errors", HaveLen(1)), HaveField("StaleKnown", BeEmpty())))
	doctor := rdmacheck(t, "doctor")
	doctor.Env = run.Env
	doctor.exits(3).says("MISSING  QEMU", "fix: sudo apt-get install qemu-system-x86")

	inGuest(t, "--spec", "no spec is called this").exits(3).says("no spec matches")
	rdmacheck(t, "run", "--suite", "srq", "--rule", "POOL-1").exits(3).says("no spec matches")

	kernel := t.TempDir()
	writeFile(t, filepath.Join(kernel, "boot/vmlinuz-1.0"), "no kernel")
	writeFile(t, filepath.Join(kernel, "lib/modules/1.0/modules.dep"), "")
	builtin := filepath.Join(kernel, "lib/modules/1.0/modules.builtin")
	writeFile(t, builtin, "virtio_pci.ko virtio_console.ko ib_uverbs.ko veth.ko")
	inGuest(t, "--kernel", kernel).exits(3).says("kernel 1.0 has no module rdma_rxe")
	writeFile(t, builtin, "virtio_pci.ko virtio_console.ko ib_uverbs.ko veth.ko rdma_rxe.ko")
	inGuest(t, "--kernel", kernel).exits(3).says("the guest did not boot", "qemu")
}
