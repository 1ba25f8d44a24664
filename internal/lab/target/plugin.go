package target

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pluginrpc"
)

const pluginStartTimeout = 10 * time.Second

// A nodePlugin is the [Plugin] of a real kernel.
type nodePlugin struct {
	*Process
	node    *Node
	service wire.PluginClient
	// stderr has what the process printed, such as a crash.
	stderr  tail.Buffer
	abandon context.CancelFunc
	client  *plugin.Client
}

func (n *Node) startPlugin() (p *nodePlugin, err error) {
	life, abandon := context.WithCancel(n.alive)
	// go-plugin's own timeout covers the handshake only.
	defer time.AfterFunc(n.scale(pluginStartTimeout), abandon).Stop()
	p = &nodePlugin{node: n, abandon: abandon}
	r := &agentRunner{Runner: launch.Runner{Ended: make(chan struct{}), Cancel: abandon}, plugin: p, life: life}
	config := launch.Through(r, &r.env)
	dial := func(context.Context, string) (net.Conn, error) { return n.dial(life, r.socket) }
	config.SkipHostEnv, config.GRPCDialOptions = true, tunnel.DialOptions(grpc.WithContextDialer(dial))
	config.StartTimeout = max(n.scale(pluginStartTimeout), time.Minute)
	var conn *grpc.ClientConn
	p.client, conn, err = pluginrpc.Connect(config)
	if err != nil {
		p.close()
		return nil, fmt.Errorf("start the plugin in %s: %w\n%s", n.Name, err, p.Stderr())
	}
	p.service, n.plugins[p.Pid] = wire.NewPluginClient(conn), p
	return p, nil
}

// close kills the process without waiting for it. It cuts the connection first,
// because go-plugin would wait for ever on a frozen plugin.
func (p *nodePlugin) close() {
	p.abandon()
	p.client.Kill()
	maps.DeleteFunc(p.node.plugins, func(_ int32, other *nodePlugin) bool { return other == p })
}

func (p *nodePlugin) Stderr() string { return p.stderr.Take() }

func (p *nodePlugin) Execute(batch []*wire.Op) ([]*wire.Result, error) {
	if p.node.inKernel {
		batch = withOpens(batch, func(open *wire.Open) { open.Kernel = true })
	}
	reply, err := await(p.node, callTimeout, allowance(batch, p.node.slowdown)+p.node.commandTime(),
		p.service.Execute, &wire.Batch{Ops: batch})
	results, err := resultsOf(batch, reply, err)
	switch status.Code(err) {
	case codes.OK, codes.Unimplemented:
		return results, err
	case codes.DeadlineExceeded:
		return nil, p.diagnoseSilence()
	case codes.Unavailable, codes.Canceled:
		return nil, p.diagnoseDeath(err)
	}
	return nil, refusedBatch(err)
}

func (p *nodePlugin) ExecuteLast(batch []*wire.Op) ([]*wire.Result, error) {
	// A library that spins is not waited for long. Whether the kernel has hung shows when the process is killed.
	reply, err := await(p.node, time.Second/2, allowance(batch, 1), p.service.Execute, &wire.Batch{Ops: batch})
	switch results, err := resultsOf(batch, reply, err); status.Code(err) {
	case codes.OK, codes.Unimplemented:
		return results, err
	case codes.DeadlineExceeded, codes.Unavailable, codes.Canceled:
		return nil, nil
	default:
		return nil, refusedBatch(err)
	}
}

// OOMKill takes the kernel's word for who ended the process.
func (p *nodePlugin) OOMKill() error {
	var denied error
	if p.Exit() == nil {
		denied = p.denyMemory()
		if status.Code(denied) == codes.Unimplemented {
			return denied
		}
		p.awaitEnd()
		if p.Exit().GetOomKilled() {
			// The denial may have failed only because the process had gone before it returned.
			return nil
		}
	}
	switch {
	case p.Exit() != nil:
		return fmt.Errorf("before its OOM kill, %w", p.diagnoseDeath(nil))
	case denied != nil:
		return fmt.Errorf("deny the plugin memory: %w", withoutStatus(denied))
	}
	return errors.New("the plugin did not end when it was denied memory")
}

func (p *nodePlugin) denyMemory() error {
	ctx, cancel := p.node.deadline(0)
	defer cancel()
	if _, err := p.node.Agent.DenyMemory(ctx, &agentpb.Process{Pid: p.Pid}); err != nil {
		return err
	}
	// A process that is older than the guest's accounting may be charged for nothing yet.
	// It cannot register memory without new pages, so this call is meant to fail.
	const context, pd, mr = math.MaxUint32, math.MaxUint32 - 1, math.MaxUint32 - 2
	_, _ = p.service.Execute(ctx, &wire.Batch{Ops: wire.StopOnFailure(
		wire.On(context, &wire.Open{Device: p.node.Machine.GetDevice()}),
		wire.On(pd, &wire.AllocPd{Context: context}), wire.On(mr, &wire.RegMr{Pd: pd, Length: 1 << 20}))})
	return nil
}

func (p *nodePlugin) Wait() {
	defer p.close()
	if p.awaitEnd() {
		return
	}
	if threads, err := p.node.threads(p.Pid); err == nil {
		p.node.stuck = true
		p.node.watch.NoteEnding(hangOf(threads, "a killed plugin process did not end"))
	}
}

// awaitEnd reports whether the process ended within the time of one call.
func (p *nodePlugin) awaitEnd() bool {
	ctx, cancel := p.node.patience(callTimeout, 0)
	defer cancel()
	select {
	case <-p.Done():
		return true
	case <-ctx.Done():
		return false
	}
}

// agentRunner is how go-plugin starts a process through the agent.
type agentRunner struct {
	launch.Runner
	plugin *nodePlugin
	life   context.Context
	env    []string
	socket string
}

func (r *agentRunner) Start(context.Context) (err error) {
	n := r.plugin.node
	var stdout *io.PipeWriter
	r.Output, stdout = io.Pipe()
	command := &agentpb.Command{Argv: []string{n.pluginPath}, Env: slices.Concat(r.env, n.pluginEnv)}
	if r.plugin.Process, err = n.Start(r.life, command, stdout, &r.plugin.stderr); err != nil {
		return err
	}
	go func() {
		<-r.plugin.Done()
		_ = stdout.Close()
		close(r.Ended)
	}()
	return nil
}

func (r *agentRunner) PluginToHost(network, address string) (string, string, error) {
	r.socket = address
	return network, address, nil
}

func (*agentRunner) Name() string { return agentpb.PluginPath }

// ID must not be empty, or go-plugin would not clean up.
func (*agentRunner) ID() string { return agentpb.PluginPath }
