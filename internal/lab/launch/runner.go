package launch

import (
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/hashicorp/go-plugin"
)

// Runner is what both of our runners for go-plugin have in common.
type Runner struct {
	// Output is the standard output, which is set by Start.
	Output io.ReadCloser
}

func (r *Runner) Stdout() io.ReadCloser { return r.Output }

// Stderr is empty, since that goes to a [Tail] of ours.
func (*Runner) Stderr() io.ReadCloser { return io.NopCloser(strings.NewReader("")) }

func (*Runner) Diagnose(context.Context) string { return "" }

func (*Runner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

// DeclineSocketDir removes the folder that go-plugin has made for the socket, and returns the environment without it.
func DeclineSocketDir(wanted *exec.Cmd, dir string) ([]string, error) {
	namesIt := func(variable string) bool { return strings.HasPrefix(variable, plugin.EnvUnixSocketDir+"=") }
	return slices.DeleteFunc(wanted.Env, namesIt), os.Remove(dir)
}
