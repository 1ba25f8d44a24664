package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kballard/go-shellquote"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/nic/vfiouser/vfiousertest"
	"github.com/rdmacheck/rdmacheck/internal/tools/borrowed"
)

// A background is a program that runs beside its test.
type background struct {
	*invocation
	printed *gbytes.Buffer
}

func (i *invocation) inBackground() background {
	b := background{i, gbytes.NewBuffer()}
	i.Stdout, i.Stderr = b.printed, b.printed
	i.Expect(i.Start()).To(Succeed())
	go func() {
		_ = i.Wait() // ProcessState says how it ended.
		_ = b.printed.Close()
	}()
	i.t.Cleanup(func() { i.output = string(b.printed.Contents()) })
	return b
}

// prints waits for a match after the last.
func (b background) prints(pattern string) {
	b.THelper()
	b.Eventually(b.printed, 5*time.Minute).Should(gbytes.Say(pattern))
}

func (b background) endsOn(signal syscall.Signal) (status int, output string) {
	b.Expect(b.Process.Signal(signal)).To(Succeed())
	b.Eventually(b.printed.Closed, time.Minute).Should(BeTrue())
	return b.ProcessState.ExitCode(), string(b.printed.Contents())
}

// serve returns once the socket listens, with the arguments for QEMU.
func serve(t *testing.T, plugin string) (server background, socket string, arguments []string) {
	// A test's own folder can be too long for a socket.
	dir, err := os.MkdirTemp("", "")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket = dir + "/it's, a nic"
	server = rdmacheck(t, "device", "--plugin", plugin, "--socket", socket, "--memory", "256M").inBackground()
	server.prints(`\n-m 256M .*\n`)
	arguments, err = shellquote.Split(strings.Split(string(server.printed.Contents()), "\n")[1])
	server.Expect(err).NotTo(HaveOccurred())
	return server, socket, arguments
}

// plainGuest gives a QEMU command whose guest has only busybox, the driver and ibv_rc_pingpong.
func plainGuest(t *testing.T, plugin, machine string) []string {
	g, ctx := NewWithT(t), t.Context()
	qemu, err := borrowed.NewestQEMU(ctx)
	g.Expect(err).NotTo(HaveOccurred())
	manifest, err := launch.ReadManifest(ctx, bin+"/rdmacheck-plugin-"+plugin)
	g.Expect(err).NotTo(HaveOccurred())
	core, err := image.FindRDMACore(ctx, "", manifest.GetProvider())
	g.Expect(err).NotTo(HaveOccurred())
	kernel, err := image.FetchKernel(ctx, image.Want{Name: image.Stock}, io.Discard)
	g.Expect(err).NotTo(HaveOccurred())
	defer kernel.Unlock()
	compiled, err := kernel.Supplement(ctx, manifest, nil, io.Discard)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(kernel.Swap(compiled)).To(Succeed())

	files, err := image.NewInitramfs()
	g.Expect(err).NotTo(HaveOccurred())
	modules := slices.Clone(agentpb.VerbsModules)
	for _, module := range manifest.GetModules() {
		modules = append(modules, module.GetName())
		files.AddText("/options/"+module.GetName(), module.GetParameters())
	}
	files.AddModules(ctx, kernel, modules, nil)
	busybox, noBusybox := exec.LookPath("busybox")
	pingpong, err := exec.LookPath("ibv_rc_pingpong")
	g.Expect(errors.Join(noBusybox, err)).To(Succeed())
	if isDynamic := exec.Command("ldd", busybox).Run() == nil; isDynamic {
		files.AddProgram(ctx, "/busybox", busybox)
	} else {
		files.AddFile("/busybox", busybox)
	}
	files.AddPlugin(ctx, pingpong, core)
	script, err := os.ReadFile("testdata/plain-init.sh")
	g.Expect(err).NotTo(HaveOccurred())
	files.AddText("/init", string(script))
	initramfs, err := files.Finish()
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = initramfs.Close() })

	return []string{qemu, "-machine", machine, "-cpu", "max,la57=off", "-smp", "2", "-nodefaults",
		"-display", "none", "-serial", "stdio", "-kernel", kernel.Image,
		"-initrd", fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), initramfs.Fd()),
		"-append", fmt.Sprintf("console=ttyS0 quiet reboot=t panic=-1 mitigations=off cryptomgr.notests "+
			"tsc_early_khz=2000000 tsc=reliable RDMAV_DRIVERS=%s PINGPONG=%s -- %s", manifest.GetProvider(),
			agentpb.PluginPath, strings.Join(modules, " "))}
}

func TestAPlainQEMUGetsAnHnsThatOutlivesAReboot(t *testing.T)  { testPlainQEMU(t, "hns") }
func TestAPlainQEMUGetsAnMlx5ThatOutlivesAReboot(t *testing.T) { testPlainQEMU(t, "mlx5") }

func testPlainQEMU(t *testing.T, plugin string) {
	parallel(t)
	argv := plainGuest(t, plugin, "q35")
	server, _, arguments := serve(t, plugin)
	passesPingpong(server, command(t, argv[0], append(argv[1:], arguments...)...).inBackground(), 2)
}

func TestAQEMUThatDeviceStartsGetsItsAdapterOverTheProxy(t *testing.T) {
	parallel(t)
	both := rdmacheck(t, append([]string{"device", "--plugin", "hns", "--memory", "256M", "--transport", "proxy", "--"},
		plainGuest(t, "hns", "microvm,pcie=on,rtc=on")...)...).inBackground()
	passesPingpong(both, both, 1)
}

func passesPingpong(server, guest background, boots int) {
	for range boots {
		guest.prints(`the pingpong has (passed|failed)|Kernel panic`)
		guest.Expect(string(guest.printed.Contents())).NotTo(MatchRegexp(`has failed|Kernel panic|invalid data`))
	}
	status, log := server.endsOn(syscall.SIGTERM)
	server.Expect(status).To(BeZero())
	server.Expect(log).NotTo(ContainSubstring("the device "))
}

func TestASocketServesEachClientItsOwnAdapterAndLogsViolations(t *testing.T) {
	parallel(t)
	server, socket, _ := serve(t, "mlx5")
	const commandQueue, commandDoorbell = 0x14, 0x18
	connect := func() *vfiousertest.Client {
		client := vfiousertest.Connect(t, socket)
		client.Must(vfiousertest.DMAMap, vfiousertest.Mapping(0, 0, 4096), client.NewRAM(4096))
		client.Enable()
		return client
	}
	first, second := connect(), connect()
	first.Store(0, commandQueue, 1, 0, 0, 0)
	server.Expect(first.Load(0, commandQueue, 4)[0]).To(BeEquivalentTo(1))
	server.Expect(second.Load(0, commandQueue, 4)[0]).To(BeZero())
	first.Store(0, commandDoorbell, 0, 0, 0, 1)
	server.prints("QEMU 1: the device saw that the command queue has a bad address: .* outside the guest's RAM")
	server.Expect(first.Close()).To(Succeed())
	server.prints("QEMU 1: it has gone")

	unshared := vfiousertest.Connect(t, socket)
	unshared.Send(vfiousertest.Message(vfiousertest.RegionWrite, vfiousertest.Access(0, 0, 1, []byte{0})))
	server.prints("(?s)QEMU 3: .* RAM is not shared")
	server.Expect(connect().Load(0, commandQueue, 4)[0]).To(BeZero())

	rdmacheck(t, "device", "--plugin", "hns", "--socket", socket).exits(2).says("is busy")
	status, log := server.endsOn(syscall.SIGINT)
	server.Expect(status).To(BeZero())
	server.Expect(log).NotTo(ContainSubstring("QEMU 5"), "a look at a busy socket is no connection")
	server.Expect(socket).NotTo(BeAnExistingFile())
}

func TestDeviceNamesEachMistake(t *testing.T) {
	parallel(t)
	killed, stale, _ := serve(t, "hns")
	killed.endsOn(syscall.SIGKILL)
	file := writeFile(t, filepath.Dir(stale)+"/file", "mine")
	for says, arguments := range map[string][]string{
		"is a stale socket":             {"--socket", stale},
		"is no socket":                  {"--socket", file},
		"no such file or directory":     {"--socket", stale + "s/s"},
		"a socket's path can have 107":  {"--socket", strings.Repeat("s", 108)},
		"give either --socket":          {},
		"emulates no device":            {"--socket", "s", "--plugin", "rxe"},
		"--memory takes a size":         {"--socket", "s", "--memory", "1,share=off"},
		"cannot connect to a socket":    {"--socket", "s", "--transport", "proxy"},
		"executable file not found":     {"--", "no-such-qemu"},
		"needs a QEMU with vfio-user-p": {"--transport", "vfio-user", "--", "true"},
	} {
		rdmacheck(t, append([]string{"device", "--plugin", "mlx5"}, arguments...)...).exits(2).says(says)
	}
	killed.Expect(os.ReadFile(file)).To(BeEquivalentTo("mine"))
	rdmacheck(t, "device", "--plugin", "mlx5", "--", "qemu-system-x86_64", "-no-such-option").exits(1).
		says("-no-such-option")
}
