package target

import (
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pluginrpc"
)

const pluginStartTimeout = 10 * time.Second

// A Plugin is one plugin process on a node.
type Plugin struct {
	wire.PluginClient
	*Process
	// Stderr has what the process printed, such as a crash.
	Stderr *launch.Tail

	abandon context.CancelFunc
	client  *plugin.Client
}

// StartPlugin starts the node's plugin and connects to it.
func (n *Node) StartPlugin() (p *Plugin, err error) {
	life, abandon := context.WithCancel(n.alive)
	// go-plugin's own timeout covers the handshake only.
	defer time.AfterFunc(n.Scale(pluginStartTimeout), abandon).Stop()
	p = &Plugin{Stderr: &launch.Tail{}, abandon: abandon}
	r := &agentRunner{node: n, plugin: p, life: life}
	var conn *grpc.ClientConn
	p.client, conn, err = pluginrpc.Connect(&plugin.ClientConfig{
		SkipHostEnv: true,
		RunnerFunc: func(_ hclog.Logger, command *exec.Cmd, socketDir string) (_ runner.Runner, err error) {
			// The socket will be on the node, so the host's folder for it has no use.
			r.env, err = launch.DeclineSocketDir(command, socketDir)
			return r, err
		},
		GRPCDialOptions: tunnel.DialOptions(grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			return n.dial(life, r.socket)
		})),
	})
	if err != nil {
		p.Close()
		return nil, fmt.Errorf("start the plugin in %s: %w\n%s", n.Name, err, p.Stderr.Take())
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

// agentRunner is how go-plugin starts a process through the agent.
type agentRunner struct {
	launch.Runner
	node   *Node
	plugin *Plugin
	life   context.Context
	env    []string
	socket string
}

func (r *agentRunner) Start(context.Context) (err error) {
	var stdout *io.PipeWriter
	r.Output, stdout = io.Pipe()
	command := &agentpb.Command{Argv: []string{r.node.pluginPath}, Env: slices.Concat(r.env, r.node.pluginEnv)}
	if r.plugin.Process, err = r.node.Start(r.life, command, stdout, r.plugin.Stderr); err != nil {
		return err
	}
	go func() {
		<-r.plugin.Done()
		_ = stdout.Close()
	}()
	return nil
}

func (r *agentRunner) Wait(context.Context) error {
	<-r.plugin.Done()
	return nil
}

func (r *agentRunner) Kill(context.Context) error {
	r.plugin.abandon()
	return nil
}

func (r *agentRunner) PluginToHost(network, address string) (string, string, error) {
	r.socket = address
	return network, address, nil
}

func (*agentRunner) Name() string { return agentpb.PluginPath }

// ID must not be empty, or go-plugin would not clean up.
func (*agentRunner) ID() string { return agentpb.PluginPath }
