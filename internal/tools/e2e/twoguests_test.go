package e2e_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// twoGuests are the ssh hosts a and b, with the accounts root and user. Each has rxe1 on
// their link, and rxe0 on one that leads nowhere.
type twoGuests struct{ dir, sshConfig string }

func startTwoGuests(t *testing.T) twoGuests {
	t.Helper()
	g := NewWithT(t)
	// A test's own folder has too long a name for a socket.
	dir, err := os.MkdirTemp("", "rdmacheck-lab-")
	g.Expect(err).NotTo(HaveOccurred())
	rig := exec.Command(helpers+"/twoguests", bin+"/rdmacheck-agent", bin+"/rdmacheck-plugin-rxe", dir)
	input, err := rig.StdinPipe()
	g.Expect(err).NotTo(HaveOccurred())
	output, err := rig.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())
	var complaints strings.Builder
	rig.Stderr = &complaints
	g.Expect(rig.Start()).To(Succeed())
	t.Cleanup(func() {
		_, _, _ = input.Close(), rig.Wait(), os.RemoveAll(dir)
		if t.Failed() {
			t.Log("the guests said:\n", complaints.String())
		}
	})
	g.Expect(bufio.NewReader(output).ReadString('\n')).To(Equal("ready\n"))
	return twoGuests{dir, dir + "/ssh_config"}
}

func (l twoGuests) ssh(t *testing.T, account, script string) *invocation {
	t.Helper()
	// A newer ssh warns of the old sshd.
	return command(t, "ssh", "-F", l.sshConfig, "-o", "BatchMode=yes",
		"-o", "LogLevel=ERROR", account, script)
}

func (l twoGuests) run(t *testing.T, arguments ...string) *invocation {
	t.Helper()
	return rdmacheck(t, append([]string{"run", "--plugin", "rxe", "--ssh-config", l.sshConfig}, arguments...)...)
}

func (l twoGuests) selftest(t *testing.T, arguments ...string) *invocation {
	t.Helper()
	return command(t, bin+"/selftest", append([]string{"run", "--plugin", bin + "/rdmacheck-plugin-rxe", "--ssh-config",
		l.sshConfig, "--fault", "none"}, arguments...)...)
}

// onHost runs rdmacheck inside a, with Debian's limit on locked memory for a user, and fetches its report.
func (l twoGuests) onHost(t *testing.T, account, arguments string, status int) *invocation {
	t.Helper()
	l.ssh(t, "root@a", "chmod 755 "+filepath.Dir(bin)).exits(0)
	const mark = "the report follows\n"
	run := l.ssh(t, account+"@a",
		`ulimit -l 8192; out=$(mktemp -d); `+bin+"/rdmacheck "+arguments+` --target host --out "$out"; status=$?; `+
			`echo `+mark+`cat "$out/report.json"; rm -r "$out"; exit $status`).exits(status)
	_, report, _ := strings.Cut(run.output, mark)
	writeFile(t, run.Dir+"/out/report.json", report)
	return run
}

// leftovers has a line for each process, file, cgroup and RDMA object of ours.
func (l twoGuests) leftovers(t *testing.T, host string) string {
	t.Helper()
	return l.ssh(t, "root@"+host,
		`grep -h ^rdmacheck /proc/[0-9]*/comm 2>/dev/null; ls /run/scratch; ls /run /sys/fs/cgroup | grep rdmacheck; `+
			`for kind in ctx pd cq mr srq qp; do rdma resource show $kind; done | grep -v '\[ib_core\]'; true`).
		exits(0).output
}

// cutShort signals each ssh of a run that is under way, and checks that the machines are left clean.
func (l twoGuests) cutShort(t *testing.T, signal syscall.Signal, hosts ...string) {
	t.Helper()
	arguments := []string{"--suite", "srq", "--fault", "qp-churn"}
	for i, host := range hosts {
		arguments = append(arguments, []string{"--target", "--peer"}[i], "ssh://root@"+host)
	}
	run := l.run(t, arguments...)
	run.onLine = func(line string) {
		if !strings.HasPrefix(line, "[  2/") {
			return
		}
		run.Expect(l.leftovers(t, hosts[len(hosts)-1])).
			To(And(MatchRegexp(`rdmacheck-[A-Z2-7]{5}\n`), ContainSubstring("rdmacheck-agent")))
		for _, child := range run.children() {
			run.signalChild(child, signal)
		}
	}
	report := run.exits(3).says("the link to ssh://root@").report()
	run.Expect(len(report.with("error"))).To(BeNumerically("<=", 1))
	run.Expect(report.with("fail")).To(BeEmpty())
	run.Expect(report.Findings).To(BeEmpty())
	for _, host := range hosts {
		run.Eventually(func() string { return l.leftovers(t, host) }, time.Minute, time.Millisecond).Should(BeEmpty())
	}
}
