package target

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/lab/adapter"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Node is a running kernel with our agent on it: a guest, or a real machine.
type Node struct {
	// Name is for messages.
	Name    string
	Agent   agentpb.AgentClient
	Machine *agentpb.Machine
	// CommandsTimeOut gives each call the time for a command that the device does not answer.
	CommandsTimeOut bool

	ctx   context.Context
	watch *monitor.Watch
	// console has what a guest's kernel and QEMU printed. It outlives the guest.
	console tail.Buffer
	// device is nil unless the plugin emulates one.
	device *device
	// ram is nil unless we read a guest's.
	ram *ram
	// debugger is nil unless the user has asked for one.
	debugger *debugger
	// rests says that it is a guest whose CPUs are emulated. See [Node.rest].
	rests bool
	// inKernel says that its plugins call the kernel's own verbs.
	inKernel bool
	// environment is what programs of this machine get in a guest, and servers are those that run on, by name.
	environment []string
	servers     map[string]*Process
	slowdown    int
	pluginPath  string
	pluginEnv   []string
	plugins     map[int32]*nodePlugin
	// pressed says that memory is held near reclaim, and stuck that a process has not ended when it was killed.
	pressed, stuck bool
	// alive ends when the process that leads to the agent has exited, with the cause.
	alive  context.Context
	kill   context.CancelFunc
	tunnel *tunnel.Client
}

func newNode(ctx context.Context, name, pluginPath string, slowdown int) *Node {
	return &Node{Name: name, ctx: ctx, pluginPath: pluginPath, slowdown: slowdown, plugins: map[int32]*nodePlugin{},
		servers: map[string]*Process{}}
}

// instance has what guests and real machines have in common.
func (n *Node) instance(watch *monitor.Watch, manifest *wire.Manifest) *Instance {
	n.watch = watch
	profile := manifest.GetProfile()
	if n.inKernel {
		profile = manifest.GetKernelProfile()
	}
	return &Instance{
		Name: n.Name, Node: n, Done: n.alive.Done(), Profile: profile,
		Stack: report.Stack{Evidence: report.SoftwareEvidence, Kernel: n.Machine.GetKernel(),
			Device: n.Machine.GetDevice(), InKernel: n.inKernel},
		Cgroups: n.Machine.GetCgroups(), FailNth: n.Machine.GetFailNth(),
		Source: monitor.Source{Observe: n.observe, Diagnose: n.diagnose, Console: &n.console, Agent: n.Agent,
			Monitors: n.Machine.GetMonitors(), Slowdown: n.slowdown, Deadline: n.deadline, Rest: n.rest,
			Patience: n.patience},
	}
}

func (n *Node) observe(request *agentpb.ObserveRequest) (*agentpb.Observation, error) {
	request.Pids = n.pluginPids()
	return within(n.ctx, n.scale(callTimeout)+time.Duration(request.GetSettleNs()), n.Agent.Observe, request)
}

func (n *Node) pluginPids() []int32 { return slices.Collect(maps.Keys(n.plugins)) }

// SetPressure keeps the node's memory at the reclaim watermark, or lets go of it.
func (n *Node) SetPressure(on bool) error {
	if on == n.pressed {
		return nil
	}
	n.pressed = on
	gibibytes := time.Duration(n.Machine.GetMemoryBytes() >> 30)
	_, err := Call(n, ModuleTime+gibibytes*time.Second, n.Agent.SetPressure, &agentpb.PressureRequest{On: on})
	return err
}

// diagnose gives a dying kernel time to finish its report.
func (n *Node) diagnose(silence error) error {
	ctx, cancel := context.WithTimeout(n.alive, probeTimeout*time.Duration(n.slowdown))
	defer cancel()
	<-ctx.Done()
	cause := context.Cause(n.alive)
	if cause == nil {
		n.watch.Silent = true
		cause = fmt.Errorf("the agent in %s does not answer: %w", n.Name, silence)
	}
	n.disconnect()
	return cause
}

// disconnect ends a guest from outside, since a broken kernel can hang at power-off. The agent
// of a real machine cleans up first.
func (n *Node) disconnect() {
	n.kill()
	<-n.alive.Done()
}

// Close ends the node, its plugin processes and its device.
func (n *Node) Close() {
	n.disconnect()
	n.ram.close()
	n.device.close()
	for _, plugin := range n.plugins {
		plugin.close()
	}
}

// has reports whether a monitor worked at the start.
func (n *Node) has(name string) bool { return slices.Contains(n.Machine.GetMonitors(), name) }

func (n *Node) connect(channel net.Conn, link tunnel.Link) (err error) {
	if n.tunnel, err = tunnel.Connect(channel, link); err != nil {
		n.disconnect()
		return context.Cause(n.alive)
	}
	conn, err := grpc.NewClient("passthrough:///agent",
		tunnel.DialOptions(grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
				return n.dial(n.alive, tunnel.Agent)
			}))...)
	if err != nil {
		return err
	}
	context.AfterFunc(n.alive, func() { _ = conn.Close() })
	n.Agent = agentpb.NewAgentClient(conn)
	return nil
}

// dial connects to a destination on the node, for as long as life lasts.
func (n *Node) dial(life context.Context, destination string) (net.Conn, error) {
	if life.Err() != nil {
		return nil, context.Cause(life)
	}
	conn, err := n.tunnel.Dial(destination)
	if err == nil {
		// Closing is not enough: a read would wait for the other side to close too.
		context.AfterFunc(life, func() { _ = conn.SetDeadline(time.Now()) })
	}
	return conn, err
}

// agentChannel returns our connection to an agent, and the end to give to the process that leads to it.
func agentChannel() (channel net.Conn, theirs *os.File, err error) {
	ours, theirs, err := adapter.SocketPair()
	if err != nil {
		return nil, nil, err
	}
	defer ours.Close()
	if channel, err = net.FileConn(ours); err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return channel, theirs, nil
}
