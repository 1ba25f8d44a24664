//go:build lab

package e2e_test

import (
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

// conformsWith checks a run of both SRQ suites in all passes, and logs its summary.
func conformsWith(t *testing.T, run *invocation, skipped ...string) {
	t.Helper()
	report := run.report()
	t.Log(len(report.with("pass")), "pass,", len(report.with("deviation")), "deviation,",
		len(report.with("unsupported")), "unsupported,", len(report.with("skipped")), "skipped")
	run.Expect(len(report.with("pass"))).To(BeNumerically(">=", 400))
	run.Expect(report.with("skipped")).To(HaveEach(HaveField("Rule", BeElementOf(skipped))))
	run.Expect(report.Findings).To(BeEmpty())
	run.Expect(report.Faults).To(And(HaveLen(2), HaveEach(HaveField("Fired", BeNumerically(">", 0)))))
}

func TestLabPassesTheSRQSuitesOverSSH(t *testing.T) {
	parallel(t)
	lab := startTwoGuests(t)
	conformsWith(t, lab.run(t, "--target", "ssh://root@a", "--peer", "ssh://root@b", "--suite", "srq,srqpool").exits(0),
		"POOL-10", "POOL-11", "POOL-12")
	NewWithT(t).Expect(lab.leftovers(t, "a") + lab.leftovers(t, "b")).To(BeEmpty())

	t.Run("a link that falls silent leaves nothing behind", func(t *testing.T) {
		lab.cutShort(t, syscall.SIGSTOP, "a", "b")
	})

	t.Run("a dedicated machine runs the kernel's fixtures, and is left clean", func(t *testing.T) {
		run := lab.run(t, "--target", "ssh://root@a", "--peer", "ssh://root@b", "--dedicated", "--rule",
			"POOL-10,POOL-11,SRQ-8",
			"--fault", "memory-pressure:mode=oom").exits(0)
		run.Expect(run.report().Results).To(HaveEach(HaveField("Verdict", "pass")))
		run.Expect(lab.leftovers(t, "b")).To(BeEmpty())
		lab.ssh(t, "root@b", "test ! -e /sys/module/nvmet_rdma").exits(0)
	})

	t.Run("a shared machine has caps, and our own leaks still show", func(t *testing.T) {
		run := command(t, bin+"/selftest", "run", "--plugin", helpers+"/crashplugin", "--target", "ssh://root@a",
			"--ssh-config", lab.sshConfig,
			"--fault", "none", "--rule", "LEAK-OBJECTS,MANY-QPS,MUCH-MEMORY,KILL,CRASH,HANG,WARN").exits(1)
		run.Expect(triggerOf(run, "LEAK-OBJECTS", "fail").Findings).
			To(ContainElements("leak: ctx", "leak: pd", "leak: mr", "leak: pinned KiB"))
		run.Expect(triggerOf(run, "MANY-QPS", "skipped").Reason).To(Equal("more than 4096 QPs need --dedicated"))
		run.Expect(triggerOf(run, "MUCH-MEMORY", "skipped").Reason).
			To(Equal("pinning more than 256 MiB needs --dedicated"))
		triggerOf(run, "KILL", "error")
		triggerOf(run, "CRASH", "fail")
		triggerOf(run, "HANG", "fail")
		// Its made-up warning names neither our process nor the driver.
		triggerOf(run, "WARN", "pass")
		run.Expect(lab.leftovers(t, "a")).To(BeEmpty())
	})

	t.Run("a miswired lab gives one error", func(t *testing.T) {
		miswired := func(says string, arguments ...string) {
			run := lab.run(t, append(arguments, "--target", "ssh://root@a", "--peer", "ssh://root@b")...).exits(3)
			run.Expect(run.report()).
				To(And(HaveField("Errors", HaveExactElements(ContainSubstring(says))), HaveField("Results", BeEmpty())))
		}
		miswired("Check that it has a route", "--device", "rxe0")
		// As a switch with too small an MTU would, this drops what is long.
		lab.ssh(t, "root@a", "modprobe sch_tbf && tc qdisc add dev eth0 root tbf rate 1gbit burst 800 limit 100000").
			exits(0)
		miswired("check the MTU")
	})
}

func TestLabPassesTheSRQSuitesOnTheHost(t *testing.T) {
	parallel(t)
	lab := startTwoGuests(t)
	// Another user's objects come and go meanwhile.
	lab.ssh(t, "root@a",
		`(while :; do timeout 2 ibv_srq_pingpong -d rxe0 -g 1 -q 4 -r 8; sleep 1; done) >/dev/null 2>&1 </dev/null &`).
		exits(0)
	t.Run("as root", func(t *testing.T) {
		conformsWith(t, lab.onHost(t, "root", "run --suite srq,srqpool", 0), "POOL-10", "POOL-11", "POOL-12")
	})
	t.Run("as an ordinary user", func(t *testing.T) {
		conformsWith(t, lab.onHost(t, "user", "run --suite srq,srqpool", 0).says("needs root"), "SRQ-25", "POOL-5",
			"POOL-10", "POOL-11", "POOL-12")
	})
	t.Run("stress", func(t *testing.T) { lab.onHost(t, "user", "stress --duration 60s --qps 200", 0) })
	t.Run("doctor", func(t *testing.T) {
		lab.ssh(t, "user@a", bin+"/rdmacheck doctor --target host").exits(0).
			says("uses rxe0 port 1", "limited", "fix: sudo rdmacheck run")
		lab.ssh(t, "user@a", "ulimit -l 64; "+bin+"/rdmacheck doctor --target host").exits(3).
			says("may pin only 64 KiB", "memlock unlimited")
	})
}
