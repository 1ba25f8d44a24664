package target

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/kernellog"
	"github.com/rdmacheck/rdmacheck/harness/internal/tunnel"
)

const bootTimeout = 20 * time.Second

// A Guest is one running QEMU.
type Guest struct {
	Agent   agentpb.AgentClient
	Machine *agentpb.Machine
	// Console has what the kernel and QEMU printed. It outlives the guest.
	Console *Tail
	// Device is nil unless the plugin emulates one. It lasts until Release.
	Device *Device

	slowdown int
	// provider is named to libibverbs, since a user's build looks for its list of them elsewhere.
	provider string
	// alive ends when QEMU has exited, with the cause.
	alive  context.Context
	kill   context.CancelFunc
	tunnel *tunnel.Client
}

// Scale turns a time that is ample on hardware into one that is ample here.
func (g *Guest) Scale(d time.Duration) time.Duration { return d * time.Duration(g.slowdown) }

// Alive ends when QEMU has exited and its output is in Console.
func (g *Guest) Alive() context.Context { return g.alive }

// Close ends QEMU from outside, since a broken kernel can hang at power-off.
func (g *Guest) Close() {
	g.kill()
	<-g.alive.Done()
}

// Release is Close, and ends the device too.
func (g *Guest) Release() {
	if g.Close(); g.Device != nil {
		g.Device.Close()
	}
}

func (vm *VM) boot(ctx context.Context) (*Guest, error) {
	g := &Guest{Console: &Tail{}, slowdown: vm.Accelerator.slowdown(), provider: vm.Config.Manifest.GetProvider()}
	channel, err := g.start(ctx, vm)
	if err != nil {
		if g.Device != nil {
			g.Device.Close()
		}
		return nil, err
	}
	late := time.AfterFunc(g.Scale(bootTimeout), g.kill)
	err = g.connect(channel, vm.setup)
	if !late.Stop() {
		err = fmt.Errorf("it had no working device after %s", g.Scale(bootTimeout))
	}
	if err == nil && vm.Kernel.BuildDir != "" {
		err = g.checkDebugging()
	}
	if err != nil {
		g.Close()
		complaints := g.Device.complaints(ctx)
		g.Release()
		return nil, fmt.Errorf("the guest did not boot: %w\n%s%s", err, complaints, lastWords(g.Console.Take()))
	}
	if g.Has(agentpb.KASAN) {
		g.slowdown *= 2
	}
	return g, nil
}

// Has reports whether a monitor worked when the guest had booted.
func (g *Guest) Has(monitor string) bool { return slices.Contains(g.Machine.GetMonitors(), monitor) }

// checkDebugging keeps a kernel that we built from passing for more than it is.
func (g *Guest) checkDebugging() error {
	missing := slices.DeleteFunc([]string{agentpb.KASAN, agentpb.Lockdep, agentpb.Kmemleak}, g.Has)
	if !g.Machine.GetFailNth() {
		missing = append(missing, "fault injection")
	}
	if len(missing) > 0 {
		return fmt.Errorf("the debug kernel has these off: %s", strings.Join(missing, ", "))
	}
	return nil
}

// lastWords is the kernel's first report of a bug, or else the end of the console.
func lastWords(console string) string {
	if reports := kernellog.Parse(console); len(reports) > 0 && !strings.HasPrefix(reports[0].Title, "panic") {
		return reports[0].Title + "\n" + reports[0].Text
	}
	return LastLines(console, 25)
}

func (g *Guest) start(ctx context.Context, vm *VM) (net.Conn, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer ours.Close()
	defer theirs.Close()
	channel, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}

	arguments := append(MachineArguments(vm.Accelerator, vm.Kernel, "/dev/fd/5", "/dev/fd/3"),
		"-chardev", "socket,id=agent,fd=4", "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent,nr=1")
	if vm.Config.HostRoot {
		arguments = append(arguments, "-fsdev", "local,id=root,path=/,security_model=none,readonly=on,multidevs=remap",
			"-device", "virtio-9p-pci,fsdev=root,mount_tag="+agentpb.HostRootTag)
	}
	var deviceSockets []*os.File
	if vm.Config.Manifest.GetEmulates() {
		g.Device, deviceSockets, err = startDevice(ctx, vm.Config.Plugin)
		for _, socket := range deviceSockets {
			defer socket.Close()
		}
		if err != nil {
			return nil, errors.Join(err, channel.Close())
		}
		arguments = append(arguments, deviceArguments(memoryFor(vm.Kernel))...)
	}
	ctx, g.kill = context.WithCancel(ctx)
	qemu := exec.CommandContext(ctx, vm.qemu, arguments...)
	qemu.ExtraFiles = append([]*os.File{vm.initramfs, theirs, vm.image}, deviceSockets...)
	qemu.Stdout, qemu.Stderr, qemu.WaitDelay = g.Console, g.Console, time.Second
	// Its own group keeps Ctrl-C from QEMU until we have written the report, and
	// the death signal ends it even if we are killed.
	qemu.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}

	var exited context.CancelCauseFunc
	g.alive, exited = context.WithCancelCause(context.Background())
	started := make(chan error)
	go func() {
		// The death signal comes when the starting thread ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := qemu.Start()
		started <- err
		if err == nil {
			_ = qemu.Wait() // ProcessState says how it ended.
		}
		_ = channel.Close()
		exited(fmt.Errorf("QEMU ended (%s)", qemu.ProcessState))
	}()
	return channel, <-started
}

func (g *Guest) connect(channel net.Conn, setup *agentpb.SetupRequest) (err error) {
	if g.tunnel, err = tunnel.Connect(channel); err != nil {
		g.Close()
		return context.Cause(g.alive)
	}
	conn, err := grpc.NewClient("passthrough:///agent", tunnel.DialOptions(grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return g.dial(g.alive, tunnel.Agent) }))...)
	if err != nil {
		return err
	}
	context.AfterFunc(g.alive, func() { _ = conn.Close() })
	g.Agent = agentpb.NewAgentClient(conn)
	if g.Machine, err = g.Agent.Setup(g.alive, setup); err != nil {
		return errors.New(status.Convert(err).Message())
	}
	return nil
}

// dial connects to a destination in the guest, for as long as life lasts.
func (g *Guest) dial(life context.Context, destination string) (net.Conn, error) {
	if life.Err() != nil {
		return nil, context.Cause(life)
	}
	conn, err := g.tunnel.Dial(destination)
	if err == nil {
		// Closing is not enough: a read would wait for the other side to close too.
		context.AfterFunc(life, func() { _ = conn.SetDeadline(time.Now()) })
	}
	return conn, err
}
