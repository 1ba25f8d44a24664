package target

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
)

// A Node is a running kernel with our agent on it: a guest, or a real machine.
type Node struct {
	// Name is for messages.
	Name    string
	Agent   agentpb.AgentClient
	Machine *agentpb.Machine
	// Console has what a guest's kernel and QEMU printed. It outlives the guest.
	Console *launch.Tail
	// Device is nil unless the plugin emulates one. It lasts until Release.
	Device *Device

	slowdown   int
	pluginPath string
	pluginEnv  []string
	// alive ends when the process that leads to the agent has exited, with the cause.
	alive  context.Context
	kill   context.CancelFunc
	tunnel *tunnel.Client
}

// Scale turns a time that is ample on hardware into one that is ample here.
func (n *Node) Scale(d time.Duration) time.Duration { return d * time.Duration(n.slowdown) }

// Alive ends when the agent is out of reach for good, and a guest's output is in Console.
func (n *Node) Alive() context.Context { return n.alive }

// Close ends a guest from outside, since a broken kernel can hang at power-off. The agent
// of a real machine cleans up first.
func (n *Node) Close() {
	n.kill()
	<-n.alive.Done()
}

// Release is Close, and ends the device too.
func (n *Node) Release() {
	if n.Close(); n.Device != nil {
		n.Device.Close()
	}
}

// Has reports whether a monitor worked at the start.
func (n *Node) Has(monitor string) bool { return slices.Contains(n.Machine.GetMonitors(), monitor) }

func (n *Node) connect(channel net.Conn, link tunnel.Link) (err error) {
	if n.tunnel, err = tunnel.Connect(channel, link); err != nil {
		n.Close()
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

// withoutStatus leaves gRPC's wording out of an error.
func withoutStatus(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(status.Convert(err).Message())
}
