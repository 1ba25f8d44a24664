package e2e_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

// `make test-lab` goes further, and takes too long for every push.
func TestTwoMachinesOverSSH(t *testing.T) {
	parallel(t)
	lab := startTwoGuests(t)

	t.Run("the responder is on the peer, and the linked ports are chosen", func(t *testing.T) {
		config := writeFile(t, t.TempDir()+"/lab.yaml", "\ufeff# Two guests\r\nversion: 1\r\ntarget: {machine: "+
			"ssh://root@a, mtu: 512}\r\npeer:\r\n  machine: ssh://user@b\r\n")
		run := lab.run(t, "--config", config, "--rule", "SRQ-18,POOL-5,POOL-11", "--fault", "memory-pressure").exits(0).
			says("needs root", "--dedicated and root")
		report := run.report()
		run.Expect(report).To(And(HaveField("Target", "ssh://root@a"), HaveField("Evidence", "software")))
		run.Expect(report.Machines).To(HaveExactElements(
			machine{"ssh://root@a", "rxe1", 1, 1, "RoCE v2, 198.51.100.1 on eth0", 512, true},
			machine{"ssh://user@b", "rxe1", 1, 1, "RoCE v2, 198.51.100.2 on eth0", 512, false}))
		run.Expect(rulesOf(report.with("pass"))).To(ContainElement("SRQ-18"))
		run.Expect(rulesOf(report.with("skipped"))).To(And(HaveLen(2), Not(ContainElement("SRQ-18"))))
		lab.ssh(t, "root@b", "test $(cat /sys/class/net/eth0/statistics/rx_packets) -gt 30").exits(0)
	})

	t.Run("nothing is disrupted", func(t *testing.T) {
		for _, fault := range disrupters {
			lab.run(t, "--target", "ssh://root@a", "--fault", fault).exits(2).says("give --dedicated")
		}
		run := lab.run(t, "--target", "ssh://root@a", "--api", "classic", "--fault", "none", "--rule",
			"CQ-9,PEER-1,RESET-3").exits(0)
		disrupted := run.report().only(func(r result) bool { return r.Rule != "CQ-9" }).Results
		run.Expect(disrupted).
			To(HaveEach(And(HaveField("Verdict", "unsupported"), HaveField("Reason", HaveSuffix("takes --dedicated")))))
	})

	t.Run("nothing is sent to the number of a QP that has gone", func(t *testing.T) {
		run := lab.selftest(t, "--target", "ssh://root@a", "--peer", "ssh://root@b", "--rule", "ORPHAN").exits(0)
		run.Expect(triggerOf(run, "ORPHAN", "skipped").Reason).
			To(Equal("sending to a QP that is not ours, or is no more, needs --dedicated"))
	})

	t.Run("an unknown or changed host key is refused", func(t *testing.T) {
		otherKey, err := os.ReadFile(lab.dir + "/user_key.pub")
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		for _, known := range []string{"", "guest " + string(otherKey)} {
			hosts := writeFile(t, t.TempDir()+"/known_hosts", known)
			lax := writeFile(t, t.TempDir()+"/config",
				"StrictHostKeyChecking no\nUserKnownHostsFile \""+hosts+"\"\nInclude "+lab.sshConfig+"\n")
			run := rdmacheck(t, "run", "--target", "ssh://root@a", "--ssh-config", lax).exits(3).
				says("its host key is unknown or has changed")
			run.Expect(run.report()).To(And(HaveField("Errors", HaveLen(1)), HaveField("Results", BeEmpty())))
			run.Expect(os.ReadFile(hosts)).To(BeEquivalentTo(known))
		}
	})

	// The host target is tried only in a guest, so that no test can touch a device of the machine that runs it.
	t.Run("a machine without the device gives one error and a command", func(t *testing.T) {
		run := lab.onHost(t, "root", "run --plugin rxe --device '$(touch /run/scratch/oops)'", 3)
		run.Expect(run.report().Errors).To(HaveExactElements(HavePrefix("host has no ")))
		run.Expect(run.report().Results).To(BeEmpty())
		lab.ssh(t, "root@a", "test ! -e /run/scratch/oops && "+
			bin+"/rdmacheck doctor --target host --plugin rxe --device absent").exits(3).
			says("MISSING  rxe on host", "fix: there: ", "rdma link")
	})

	t.Run("a cut link leaves nothing behind", func(t *testing.T) { lab.cutShort(t, syscall.SIGKILL, "b") })
}

func TestAFailureShowsTheOpsOfTheFarEnd(t *testing.T) {
	parallel(t)
	broken := rdmacheck(t, "run", "--defect", "srq-limit-event-lost", "--rule", "SRQ-8", "--fault", "none", "--peer",
		"model").exits(1)
	broken.Expect(strings.Join(broken.report().Results[0].Failure.Ops, "\n")).
		To(MatchRegexp(`\(far end\) #\d+ post_send`))
}
