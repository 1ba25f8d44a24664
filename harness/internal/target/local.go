package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/internal/pluginrpc"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const describeTimeout = 15 * time.Second

// A LocalPlugin is a plugin process on this machine.
type LocalPlugin struct {
	*grpc.ClientConn
	manifest *wire.Manifest
	command  *exec.Cmd
	Stderr   *Tail
	client   *plugin.Client
	kill     context.CancelFunc
}

// A plugin's name becomes a label and a folder.
var pluginName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

// StartLocal runs a plugin until ctx ends or it is closed. It inherits the files, from descriptor 3 on.
func StartLocal(ctx context.Context, path string, files ...*os.File) (p *LocalPlugin, err error) {
	p = &LocalPlugin{Stderr: &Tail{}}
	ctx, p.kill = context.WithCancel(ctx)
	defer time.AfterFunc(describeTimeout, p.kill).Stop()
	p.command = exec.CommandContext(ctx, path)
	p.command.ExtraFiles = files
	// A plugin ignores Ctrl-C and does not watch its parent.
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.client, p.ClientConn, err = pluginrpc.Connect(&plugin.ClientConfig{Cmd: p.command, StartTimeout: describeTimeout, Stderr: p.Stderr})
	if err == nil {
		p.manifest, err = wire.NewPluginClient(p).Describe(ctx, &wire.DescribeRequest{})
		// We connect only once, and a plugin that is killed would leave its socket behind.
		_ = os.Remove(p.client.ReattachConfig().Addr.String())
	}
	if err == nil && (!pluginName.MatchString(p.manifest.GetName()) || p.manifest.GetProvider() == "") {
		err = errors.New("its manifest needs a provider, and a name of lower-case letters, digits, - and _")
	}
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("%s is no plugin for this rdmacheck: %w", path, err)
	}
	return p, nil
}

// Pid is that of the process.
func (p *LocalPlugin) Pid() int { return p.command.Process.Pid }

// Exited reports whether the process has ended.
func (p *LocalPlugin) Exited() bool { return p.client.Exited() }

// Close kills first, because go-plugin would wait for ever on a frozen plugin.
func (p *LocalPlugin) Close() {
	p.kill()
	p.client.Kill()
}

// ReadManifest runs a plugin on this machine, just long enough to describe itself.
func ReadManifest(ctx context.Context, path string) (*wire.Manifest, error) {
	p, err := StartLocal(ctx, path)
	if err != nil {
		return nil, err
	}
	p.Close()
	return p.manifest, nil
}
