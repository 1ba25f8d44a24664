package target

import (
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/hashicorp/go-plugin"
)

// baseRunner is what both of our runners for go-plugin have in common.
type baseRunner struct {
	// stdout is set by Start.
	stdout io.ReadCloser
}

func (r *baseRunner) Stdout() io.ReadCloser { return r.stdout }

// Stderr is empty, since that goes to a [Tail] of ours.
func (*baseRunner) Stderr() io.ReadCloser { return io.NopCloser(strings.NewReader("")) }

func (*baseRunner) Diagnose(context.Context) string { return "" }

func (*baseRunner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

// declineSocketDir removes the folder that go-plugin has made for the socket, and returns the environment without it.
func declineSocketDir(wanted *exec.Cmd, dir string) ([]string, error) {
	namesIt := func(variable string) bool { return strings.HasPrefix(variable, plugin.EnvUnixSocketDir+"=") }
	return slices.DeleteFunc(wanted.Env, namesIt), os.Remove(dir)
}
