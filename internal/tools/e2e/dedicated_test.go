//go:build lab

package e2e_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// settings has all of b that a dedicated run changes.
func (l twoGuests) settings(t *testing.T) string {
	t.Helper()
	const script = `cut -d' ' -f1 /proc/modules | sort
		cat /proc/mounts /sys/fs/cgroup/cgroup.subtree_control
		cd /sys/kernel
		ls config/nvmet/*/ tracing/instances /sys/class/nvme-fabrics/ctl 2>&1
		cat tracing/current_tracer tracing/trace_options 2>&1
		true`
	return l.ssh(t, "root@b", script).exits(0).output + l.leftovers(t, "b")
}

// holding has a dedicated run on b change all that it can, and then calls end, which has to end it.
func (l twoGuests) holding(t *testing.T, end func(run *invocation)) {
	t.Helper()
	run := l.selftest(t, "--target", "ssh://root@b", "--device", "rxe1", "--dedicated", "--rule", "HOLD",
		"--spec", "trigger")
	ended := false
	run.onLine = func(line string) {
		if strings.HasPrefix(line, "  ssh://root@b uses") && !ended {
			ended = true
			run.Eventually(func() string {
				return l.ssh(t, "root@b", "ls /sys/block").exits(0).output
			}, 5*time.Minute, time.Second).Should(ContainSubstring("nvme"))
			end(run)
		}
	}
	run.exits(3, -1)
}

// findAgent sets $agent to the pid of the one that came over ssh. That of the guest itself has another name.
const findAgent = `for comm in $(grep -lx rdmacheck-agent /proc/[0-9]*/comm); do
	agent=$(echo "$comm" | cut -d/ -f3)
done; `

func TestLabLeavesADedicatedMachineAsItWas(t *testing.T) {
	parallel(t)
	lab := startTwoGuests(t)
	before := lab.settings(t)
	isRestored := func(t *testing.T) {
		t.Helper()
		NewWithT(t).Eventually(func() string { return lab.settings(t) }, time.Minute, time.Second).Should(Equal(before))
	}

	t.Run("nobody else gets in, and the agent is killed", func(t *testing.T) {
		lab.holding(t, func(run *invocation) {
			t.Run("another host", func(t *testing.T) {
				const options = "transport=rdma,traddr=198.51.100.2,trsvcid=4420,nr_io_queues=1,queue_size=16," +
					"nqn=nqn.2014-08.org.example:rdmacheck"
				lab.ssh(t, "root@a", "modprobe nvme_rdma && ! printf %s "+options+" >/dev/nvme-fabrics").exits(0)
				lab.ssh(t, "root@b", "dmesg").exits(0).says("connect by host", "not allowed")
			})
			t.Run("another run", func(t *testing.T) {
				lab.run(t, "--target", "ssh://user@b", "--rule", "SRQ-1", "--fault", "none").exits(3).
					says("another run of rdmacheck has this machine to itself")
			})
			run.Expect(lab.settings(t)).To(And(ContainSubstring("nvmet_rdma"), ContainSubstring("memory")))
			lab.ssh(t, "root@b", findAgent+`kill -9 "$agent"`).exits(0)
		})
		isRestored(t)
	})

	t.Run("rdmacheck is killed", func(t *testing.T) {
		lab.holding(t, func(run *invocation) { run.Expect(run.Process.Signal(syscall.SIGKILL)).To(Succeed()) })
		isRestored(t)
	})

	t.Run("the watcher is killed too, and the next run makes up for it", func(t *testing.T) {
		lab.holding(t, func(*invocation) {
			lab.ssh(t, "root@b", findAgent+
				`kill -9 $(grep -l "^PPid:.$agent$" /proc/[0-9]*/status | cut -d/ -f3) "$agent"`).exits(0)
		})
		NewWithT(t).Expect(lab.settings(t)).To(ContainSubstring("nvmet_rdma"))
		// The two agents of one run do not keep each other out.
		run := lab.selftest(t, "--target", "ssh://root@b", "--peer", "ssh://root@b", "--dedicated", "--rule", "ORPHAN").
			exits(0)
		triggerOf(run, "ORPHAN", "pass")
		run.Expect(lab.settings(t)).To(Equal(before))
	})
}
