package adapter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// mostClients bounds the processes that a socket can be made to start.
	mostClients = 64
	// watchInterval is how often a device is asked what it has seen.
	watchInterval = 200 * time.Millisecond
)

// A Server gives adapters to QEMUs that are not ours, and logs what those adapters see.
type Server struct {
	// Plugin is the path of a binary.
	Plugin string
	// Variants have passed [CheckVariants].
	Variants []string
	// Memory is the size of a guest's RAM, as QEMU writes it.
	Memory string
	Log    *log.Logger
}

// Arguments are those for a QEMU to connect to [Server.Serve].
func (s Server) Arguments(listener *net.UnixListener) []string {
	return slices.Concat([]string{"-m", s.Memory}, SharedMemory(s.Memory, ""),
		socketArguments(listener.Addr().String()))
}

// Serve gives each QEMU that connects a new adapter over vfio-user, until ctx ends.
func (s Server) Serve(ctx context.Context, listener *net.UnixListener) error {
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for number, places := 1, make(chan struct{}, mostClients); ; number++ {
		connection, err := listener.AcceptUnix()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		name := fmt.Sprint("QEMU ", number)
		select {
		case places <- struct{}{}:
			clients.Go(func() {
				s.Log.Printf("%s has connected", name)
				s.Log.Printf("%s: %v", name, cmp.Or(s.serveOne(ctx, name, connection), errors.New("it has gone")))
				_ = connection.Close()
				<-places
			})
		default:
			s.Log.Printf("%s is turned away: %d are connected", name, mostClients)
			_ = connection.Close()
		}
	}
}

func (s Server) serveOne(ctx context.Context, name string, connection *net.UnixConn) error {
	socket, err := connection.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	a, err := plug(ctx, s.Plugin, VFIOUser, nil, s.Variants, socket)
	if err != nil {
		return err
	}
	defer a.Close()
	hangUp := []unix.PollFd{{Fd: int32(socket.Fd()), Events: unix.POLLRDHUP}}
	return s.watch(ctx, name, a, func() bool {
		ready, _ := unix.Poll(hangUp, int(watchInterval.Milliseconds())) // After a signal we ask again.
		return ready > 0
	})
}

// watch logs until QEMU has gone. awaitEnd waits for that a little.
func (s Server) watch(ctx context.Context, name string, a *Adapter, awaitEnd func() bool) error {
	for ended := false; !ended; {
		ended = awaitEnd()
		state, err := a.State(ctx, true)
		if ctx.Err() != nil {
			return errors.New("its device is unplugged")
		} else if err != nil {
			a.Close() // This waits for its last words.
			return fmt.Errorf("the device has failed: %s", cmp.Or(strings.TrimSpace(a.Stderr.Take()), err.Error()))
		}
		for _, line := range Complaints(state) {
			s.Log.Printf("%s: %s", name, line)
		}
	}
	return nil
}

// Run starts a QEMU on this process's terminal with an adapter, and returns once that has ended.
// It is the only way for the proxy, whose socket QEMU must inherit.
func (s Server) Run(ctx context.Context, transport Transport, argv []string) (*os.ProcessState, error) {
	// Ctrl-C may be for QEMU or its guest, so the adapter stays for as long as they do.
	life, unplug := context.WithCancel(context.WithoutCancel(ctx))
	defer unplug()
	a, sockets, err := Start(life, s.Plugin, transport, nil, s.Variants...)
	for _, socket := range sockets {
		defer socket.Close()
	}
	if err != nil {
		return nil, err
	}
	defer a.Close()
	arguments := slices.Concat(argv[1:], []string{"-m", s.Memory}, SharedMemory(s.Memory, ""),
		transport.Arguments(firstInherited))
	if transport == Proxy {
		s.Log.Print("The guest gets one CPU, since QEMU's proxy is not safe with more")
		arguments = append(arguments, "-smp", "1,maxcpus=1")
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	qemu := exec.CommandContext(ctx, argv[0], arguments...)
	qemu.Stdin, qemu.Stdout, qemu.Stderr, qemu.ExtraFiles = os.Stdin, os.Stdout, os.Stderr, sockets
	// After SIGTERM, QEMU puts the terminal right.
	qemu.Cancel, qemu.WaitDelay = func() error { return qemu.Process.Signal(unix.SIGTERM) }, 5*time.Second
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGTERM}
	if err := qemu.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		_ = qemu.Wait() // ProcessState says how it ended.
		close(exited)
	}()
	err = s.watch(life, "QEMU", a, func() bool {
		select {
		case <-exited:
			return true
		case <-time.After(watchInterval):
			return false
		}
	})
	stop()
	<-exited
	return qemu.ProcessState, err
}
