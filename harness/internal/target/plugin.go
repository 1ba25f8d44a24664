package target

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/pluginrpc"
	"github.com/rdmacheck/rdmacheck/harness/internal/tunnel"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/executor"
)

const pluginStartTimeout = 10 * time.Second

// A Plugin is one plugin process in the guest.
type Plugin struct {
	wire.PluginClient
	*Process
	// Stderr has what the process printed, such as a crash.
	Stderr *Tail

	abandon context.CancelFunc
	client  *plugin.Client
}

// StartPlugin starts the guest's plugin and connects to it.
func (g *Guest) StartPlugin() (p *Plugin, err error) {
	life, abandon := context.WithCancel(g.alive)
	// go-plugin's own timeout covers the handshake only.
	defer time.AfterFunc(g.Scale(pluginStartTimeout), abandon).Stop()
	p = &Plugin{Stderr: &Tail{}, abandon: abandon}
	r := &guestRunner{guest: g, plugin: p, life: life}
	var conn *grpc.ClientConn
	p.client, conn, err = pluginrpc.Connect(&plugin.ClientConfig{
		SkipHostEnv: true,
		RunnerFunc: func(_ hclog.Logger, command *exec.Cmd, socketDir string) (runner.Runner, error) {
			// The socket will be in the guest, so the host's folder for it has no use.
			r.env = slices.DeleteFunc(command.Env, func(variable string) bool {
				return strings.HasPrefix(variable, plugin.EnvUnixSocketDir+"=")
			})
			return r, os.Remove(socketDir)
		},
		GRPCDialOptions: tunnel.DialOptions(grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			return g.dial(life, r.socket)
		})),
	})
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("start the plugin in the guest: %w\n%s", err, p.Stderr.Take())
	}
	p.PluginClient = wire.NewPluginClient(conn)
	return p, nil
}

// Close kills the process without waiting for it. It cuts the connection first,
// because go-plugin would wait for ever on a frozen plugin.
func (p *Plugin) Close() {
	p.abandon()
	p.client.Kill()
}

// guestRunner is how go-plugin starts a process through the agent.
type guestRunner struct {
	guest  *Guest
	plugin *Plugin
	life   context.Context
	env    []string
	stdout io.ReadCloser
	socket string
}

func (r *guestRunner) Start(context.Context) (err error) {
	var stdout *io.PipeWriter
	r.stdout, stdout = io.Pipe()
	// Idle threads that spin, and collections, would take half of an emulated guest's time.
	// The executor uses all CPUs while it has tasks.
	env := append(r.env, "GOMAXPROCS=1", "GOGC=400", executor.SlackEnv+"=1000000", "RDMAV_DRIVERS="+r.guest.provider)
	command := &agentpb.Command{Argv: []string{agentpb.PluginPath}, Env: env}
	if r.plugin.Process, err = r.guest.Start(r.life, command, stdout, r.plugin.Stderr); err != nil {
		return err
	}
	go func() {
		<-r.plugin.Done()
		_ = stdout.Close()
	}()
	return nil
}

func (r *guestRunner) Wait(context.Context) error {
	<-r.plugin.Done()
	return nil
}

func (r *guestRunner) Kill(context.Context) error {
	r.plugin.abandon()
	return nil
}

func (r *guestRunner) PluginToHost(network, address string) (string, string, error) {
	r.socket = address
	return network, address, nil
}

func (*guestRunner) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

func (r *guestRunner) Stdout() io.ReadCloser         { return r.stdout }
func (*guestRunner) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (*guestRunner) Diagnose(context.Context) string { return "" }
func (*guestRunner) Name() string                    { return agentpb.PluginPath }

// ID must not be empty, or go-plugin would not clean up.
func (*guestRunner) ID() string { return agentpb.PluginPath }
