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
	// Ended is closed when the process has, and Cancel kills it.
	Ended  chan struct{}
	Cancel context.CancelFunc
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

// Wait is for after Start.
func (r *Runner) Wait(context.Context) error {
	<-r.Ended
	return nil
}

// Kill does not wait.
func (r *Runner) Kill(context.Context) error {
	r.Cancel()
	return nil
}

// Through has go-plugin use a runner, and put the plugin's environment in env. It declines the folder that
// go-plugin makes for the socket, which is of no use on another machine, and here leaves less room for TMPDIR.
func Through(r runner.Runner, env *[]string) *plugin.ClientConfig {
	namesFolder := func(variable string) bool { return strings.HasPrefix(variable, plugin.EnvUnixSocketDir+"=") }
	return &plugin.ClientConfig{RunnerFunc: func(_ hclog.Logger, wanted *exec.Cmd, dir string) (runner.Runner, error) {
		*env = slices.DeleteFunc(wanted.Env, namesFolder)
		return r, os.Remove(dir)
	}}
}

// localRunner is how go-plugin starts a process here. Its own runner would share our
// stdin, and wait for ever on a child of the program that holds the output open.
type localRunner struct {
	Runner
	command *exec.Cmd
	life    context.Context

	greeting firstLine
	startErr error
}

func newLocalRunner(ctx context.Context, path string, files []*os.File, stderr io.Writer) *localRunner {
	r := &localRunner{Runner: Runner{Ended: make(chan struct{})}}
	r.life, r.Cancel = context.WithCancel(ctx)
	r.command = exec.CommandContext(r.life, path)
	r.command.ExtraFiles, r.command.Stderr = files, stderr
	// A plugin ignores Ctrl-C and does not watch its parent.
	r.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	// The group has what a wrapper script started.
	r.command.Cancel = func() error { return syscall.Kill(-r.command.Process.Pid, syscall.SIGKILL) }
	r.command.WaitDelay = time.Second
	return r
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
		defer close(r.Ended)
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
