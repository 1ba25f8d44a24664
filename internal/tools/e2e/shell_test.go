package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"
)

// freeze starts a process that sleeps in the kernel, and that no signal ends.
const freeze = `mkdir /cold; mount -t cgroup -o freezer none /cold; mkdir /cold/1; ` +
	`sleep 999 & echo $! >/cold/1/tasks; s=/cold/1/freezer.state; ` +
	`until read x <$s; [ $x = FROZEN ]; do echo FROZEN >$s; done`

func TestAShellIsATerminalBesideTheDevice(t *testing.T) {
	parallel(t)
	const folder = "a, b=c"
	// A quarter of this memory lies above 4 GiB, and is the first that the kernel hands out.
	i := rdmacheck(t, "shell", "--plugin", "hns", "--writable", folder, "--memory", "4G",
		"--append", "ib_core.netns_mode=0", "--append", "last")
	i.Expect(os.Mkdir(filepath.Join(i.Dir, folder), 0o755)).To(Succeed())
	i.Expect(os.Symlink("../outside", filepath.Join(i.Dir, folder, "link"))).To(Succeed())
	shell := i.onTerminal()

	shell.enter("stty size; tty").shows("31 97\n/dev/pts/0\n")
	shell.enter(`sh -c 'trap "stty size; exit" WINCH; echo waiting; sleep 999 & wait'`).shows("waiting\n")
	shell.resize(40, 120)
	shell.shows("40 120\n")

	const job = `sh -c 'echo started; exec sleep 999'`
	shell.enter(job).shows("started\n").press("\x03").enter("echo $?").shows("130\n")
	shell.enter(job).shows("started\n").press("\x1a").shows("Stopped").enter("kill -9 %%; fg").shows("Killed")

	shell.enter("grep -c ^100000000-13fffffff /proc/iomem").shows("1\n")
	shell.enter("cat /proc/cmdline /sys/module/ib_core/parameters/netns_mode").shows("=0 last\nN\n")
	// Debian's kernel lacks this module, and the kernel itself asks for the next.
	shell.enter("modprobe -r hns_roce_hw_v2 && ls /sys/class/infiniband | wc -l").shows("0\n")
	shell.enter("modprobe hns-roce-hw-v2 && ibv_devinfo -l").shows("hns_0")
	shell.enter("ip link add name spare type dummy && grep -c ^dummy /proc/modules").shows("1\n")

	shell.enter(`for f in a*/link a*/../beside "` + folder + `/inside"; do echo kept >"$f"; done`)
	shell.enter(freeze).enter(`echo '<4>WARNING: CPU: 0 PID: 1 at a.c:1 acme_probe+0x1/0x2' >/dev/kmsg; exit 0`)
	shell.shows("the kernel reported a bug", "acme_probe").ends(1)
	i.Expect(i.file(folder + "/inside")).To(Equal("kept\n"))
	i.Expect(os.ReadDir(i.Dir)).To(HaveLen(1))
}

func TestTheEscapeEndsAShellWhoseJobCannotBeKilled(t *testing.T) {
	parallel(t)
	// The shell freezes itself.
	const frozen = `mkdir /cold; mount -t cgroup -o freezer none /cold; mkdir /cold/1; echo $$ >/cold/1/tasks; ` +
		`echo freezing; while :; do echo FROZEN >/cold/1/freezer.state; done`
	rdmacheck(t, "shell", "--", "sh", "-c", frozen).onTerminal().shows("freezing\n").press("\x1d\x1d\x1d").
		shows("ending the guest", "sh, process").ends(124)
}

func TestATimeoutGivesTheStacksOfAHungProgram(t *testing.T) {
	parallel(t)
	run := rdmacheck(t, "exec", "--timeout", "10s", "--", "sh", "-c", freeze+"; wait").exits(124).
		says("had not ended after 10s", "state D, in the kernel", "sh, process", "In user space", "in sigsuspend")
	run.Expect(run.output).To(MatchRegexp(`state S, in the kernel:\n +sigsuspend\+`))
}

// debugs runs the gdb that the terminal has asked for, and gives what that prints.
func (t *terminal) debugs(test *testing.T, commands string) (string, error) {
	printed := regexp.MustCompile(`gdb -q [^\r]*`).Find(t.screen.Contents())
	session, err := exec.CommandContext(test.Context(), "sh", "-c", "exec "+string(printed)+" -nx -batch "+commands).
		CombinedOutput()
	return string(session), err
}

// One guest is debugged as its driver loads and as a spec runs, then fails that spec, and dies under the shell.
func TestGDBBreaksInADriverAndKeepOpensTheGuestThatFailed(t *testing.T) {
	parallel(t)
	i := inGuest(t, "--gdb", "--keep", "--memory", "600", "--append", "a=b c", "--rule", "SRQ-3,SRQ-4",
		"--fault", "none", "--strict")
	// The test's own folder has too long a name for a socket.
	temporary, err := os.MkdirTemp("", "a, b")
	i.Expect(err).NotTo(HaveOccurred())
	defer os.RemoveAll(temporary)
	i.Env = append(i.Env, "TMPDIR="+temporary)
	run := i.onTerminal().shows("Then give `continue`")

	folders, _ := filepath.Glob(temporary + "/rdmacheck-gdb-*")
	i.Expect(folders).To(HaveLen(1))
	i.Expect(os.Stat(folders[0])).To(HaveField("Mode()", os.ModeDir|0o700))
	i.Expect(run.debugs(t, `-ex 'tbreak rxe_module_init' -ex 'tbreak rxe_create_srq' \
		-ex continue -ex backtrace -ex continue -ex backtrace`)).To(MatchRegexp(
		`(?s)#0 [^\n]* rxe_module_init .*#1 [^\n]* do_one_initcall .*` +
			`#0 [^\n]* rxe_create_srq .*#1 [^\n]* ib_create_srq_user .* ib_uverbs_ioctl .* do_syscall_64 `))

	run.shows("--keep has stopped at the first failure, and opens a shell")
	i.Expect(i.file("out/report.json")).To(And(ContainSubstring(`"verdict": "fail"`),
		ContainSubstring(`--append 'a=b c' --memory 600M`), ContainSubstring(`"memory_mib": 600`),
		ContainSubstring(`"append": "a=b c"`), Not(ContainSubstring("--keep")), Not(ContainSubstring("--gdb"))))
	// The spec's own SRQ is still there.
	run.enter("rdma resource show srq").shows("dev rxe0 srqn")
	run.enter("echo c >/proc/sysrq-trigger").shows("the kernel reported a bug: panic").ends(1)
	i.Expect(folders[0]).NotTo(BeADirectory())
}
