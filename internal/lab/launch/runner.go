package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"

	"github.com/rdmacheck/rdmacheck/internal/verbs/pluginrpc"
)

// Runner is what both of our runners for go-plugin have in common.
type Runner struct {
	// Output is the standard output, which is set by Start.
	Output io.ReadCloser
}

// Stdout has the handshake.
func (r *Runner) Stdout() io.ReadCloser { return r.Output }

// Stderr is empty, since that goes to a [tail.Buffer] of ours.
func (*Runner) Stderr() io.ReadCloser { return io.NopCloser(strings.NewReader("")) }

// Diagnose adds nothing to our own errors.
func (*Runner) Diagnose(context.Context) string { return "" }

// HostToPlugin changes no address.
func (*Runner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

// DeclineSocketDir removes the folder that go-plugin has made for the socket, and returns the environment without it.
func DeclineSocketDir(wanted *exec.Cmd, dir string) ([]string, error) {
	namesIt := func(variable string) bool { return strings.HasPrefix(variable, plugin.EnvUnixSocketDir+"=") }
	return slices.DeleteFunc(wanted.Env, namesIt), os.Remove(dir)
}

// localRunner is how go-plugin starts a process here. Its own runner would share our
// stdin, and wait for ever on a child of the program that holds the output open.
type localRunner struct {
	Runner
	command *exec.Cmd
	life    context.Context
	kill    context.CancelFunc

	greeting firstLine
	startErr error
	ended    chan struct{}
}

func newLocalRunner(ctx context.Context, path string, files []*os.File, stderr io.Writer) *localRunner {
	r := &localRunner{ended: make(chan struct{})}
	r.life, r.kill = context.WithCancel(ctx)
	r.command = exec.CommandContext(r.life, path)
	r.command.ExtraFiles, r.command.Stderr = files, stderr
	// A plugin ignores Ctrl-C and does not watch its parent.
	r.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	// The group has what a wrapper script started.
	r.command.Cancel = func() error { return syscall.Kill(-r.command.Process.Pid, syscall.SIGKILL) }
	r.command.WaitDelay = time.Second
	return r
}

// configure declines the folder for the socket, which would leave less room for TMPDIR in the socket's path.
func (r *localRunner) configure(_ hclog.Logger, wanted *exec.Cmd, socketDir string) (_ runner.Runner, err error) {
	r.command.Env, err = DeclineSocketDir(wanted, socketDir)
	return r, err
}

func (r *localRunner) Start(context.Context) error {
	reader, writer := io.Pipe()
	r.Output, r.command.Stdout = reader, io.MultiWriter(&r.greeting, writer)
	r.startErr = r.command.Start()
	if r.startErr != nil {
		return r.startErr
	}
	// go-plugin stops reading at a line that is too long.
	context.AfterFunc(r.life, func() { _ = writer.Close() })
	go func() {
		defer close(r.ended)
		_ = r.command.Wait() // ProcessState says how it ended.
		_ = writer.Close()
	}()
	return nil
}

// handshakeLine has go-plugin's version, ours, and where the plugin listens.
var handshakeLine = regexp.MustCompile(`^\d+\|(\d+)\|\w+\|([^|]*)`)

func (r *localRunner) removeSocket() {
	if handshake := handshakeLine.FindStringSubmatch(r.greeting.String()); handshake != nil {
		if info, err := os.Lstat(handshake[2]); err == nil && info.Mode().Type() == fs.ModeSocket {
			_ = os.Remove(handshake[2])
		}
	}
}

// whyNoHandshake is for a process that has ended. It is nil if the first line was in order.
func (r *localRunner) whyNoHandshake() error {
	line := r.greeting.String()
	switch handshake := handshakeLine.FindStringSubmatch(line); {
	case errors.Is(r.startErr, syscall.ENOEXEC):
		return fmt.Errorf("it is no program for %s/%s", runtime.GOOS, runtime.GOARCH)
	case r.command.Process == nil:
		return r.startErr
	case line == "":
		return fmt.Errorf("it ended before the handshake (%s)", r.command.ProcessState)
	case handshake == nil:
		return fmt.Errorf("it printed %.80q in place of the handshake", strings.TrimSpace(line))
	case handshake[1] != strconv.Itoa(pluginrpc.Version):
		return fmt.Errorf(
			"it speaks version %s of the protocol, and this rdmacheck version %d; build both from the same source",
			handshake[1], pluginrpc.Version)
	}
	return nil
}

func (r *localRunner) Wait(context.Context) error {
	<-r.ended
	return nil
}

func (r *localRunner) Kill(context.Context) error {
	r.kill()
	return nil
}

// ID is empty if there is no process for go-plugin to clean up after.
func (r *localRunner) ID() string {
	if r.command.Process == nil {
		return ""
	}
	return strconv.Itoa(r.command.Process.Pid)
}

func (*localRunner) PluginToHost(network, address string) (string, string, error) {
	if network != "unix" {
		return "", "", fmt.Errorf("it listens on %s, and not on a Unix socket", network)
	}
	return network, address, nil
}

func (r *localRunner) Name() string { return r.command.Path }

// firstLine keeps the start of the first line that is written to it, with the newline.
type firstLine struct {
	mutex sync.Mutex
	text  []byte
}

func (f *firstLine) Write(data []byte) (int, error) {
	const longest = 4096
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.text = append(f.text, data[:min(len(data), longest-len(f.text))]...)
	return len(data), nil
}

func (f *firstLine) String() string {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return strings.SplitAfterN(string(f.text), "\n", 2)[0]
}
