package lab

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
	"github.com/rdmacheck/rdmacheck/harness/internal/target"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const describeTimeout = 15 * time.Second

// A localPlugin is a plugin process on this machine.
type localPlugin struct {
	*grpc.ClientConn
	manifest *wire.Manifest
	command  *exec.Cmd
	stderr   *target.Tail
	client   *plugin.Client
	kill     context.CancelFunc
}

// A plugin's name becomes a label and a folder.
var pluginName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

// startLocal runs a plugin until ctx ends or it is closed.
func startLocal(ctx context.Context, path string) (p *localPlugin, err error) {
	p = &localPlugin{stderr: &target.Tail{}}
	ctx, p.kill = context.WithCancel(ctx)
	defer time.AfterFunc(describeTimeout, p.kill).Stop()
	p.command = exec.CommandContext(ctx, path)
	// A plugin ignores Ctrl-C and does not watch its parent.
	p.command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.client, p.ClientConn, err = pluginrpc.Connect(&plugin.ClientConfig{Cmd: p.command, StartTimeout: describeTimeout, Stderr: p.stderr})
	if err == nil {
		p.manifest, err = wire.NewPluginClient(p).Describe(ctx, &wire.DescribeRequest{})
		// We connect only once, and a plugin that is killed would leave its socket behind.
		_ = os.Remove(p.client.ReattachConfig().Addr.String())
	}
	if err == nil && (!pluginName.MatchString(p.manifest.GetName()) || p.manifest.GetProvider() == "") {
		err = errors.New("its manifest needs a provider, and a name of lower-case letters, digits, - and _")
	}
	if err != nil {
		p.close()
		return nil, fmt.Errorf("%s is no plugin for this rdmacheck: %w", path, err)
	}
	return p, nil
}

// close kills first, because go-plugin would wait for ever on a frozen plugin.
func (p *localPlugin) close() {
	p.kill()
	p.client.Kill()
}

// ReadManifest runs a plugin on this machine, just long enough to describe itself.
func ReadManifest(ctx context.Context, path string) (*wire.Manifest, error) {
	p, err := startLocal(ctx, path)
	if err != nil {
		return nil, err
	}
	p.close()
	return p.manifest, nil
}
