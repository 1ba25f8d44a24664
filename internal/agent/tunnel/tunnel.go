// Package tunnel carries many connections over the one byte stream between the
// harness and its agent. Each connection opens with a line that names the Unix
// socket it is for; an empty line names the agent itself.
package tunnel

import (
	"fmt"
	"io"
	"math"
	"net"
	"time"

	"github.com/hashicorp/yamux"
	"google.golang.org/grpc"
)

// Agent is the destination that reaches the agent's own service.
const Agent = ""

// The agent speaks first, because a virtio port drops what arrives before it is open.
const greeting = "rdmacheck-agent"

// A Link is what a tunnel runs over, by how long that may leave a ping unanswered.
type Link time.Duration

const (
	// Reliable is a guest's. Every call has a deadline of its own, which knows how slow the guest is.
	Reliable Link = math.MaxInt64
	// Fallible can drop without a word, so each end closes it after a long silence.
	Fallible = Link(20 * time.Second)
)

func (link Link) config() *yamux.Config {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.KeepAliveInterval = link == Fallible, time.Second
	config.ConnectionWriteTimeout, config.StreamOpenTimeout, config.LogOutput = time.Duration(link), 0, io.Discard
	return config
}

// A Client is the harness's end. Its CloseChan is closed when the link has ended, or has fallen silent.
type Client struct{ *yamux.Session }

// Connect waits for the agent's greeting.
func Connect(channel io.ReadWriteCloser, link Link) (*Client, error) {
	if line, err := ReadLine(channel); err != nil {
		return nil, err
	} else if line != greeting {
		return nil, fmt.Errorf("the agent's greeting is %q", line)
	}
	session, err := yamux.Client(&wholeFrames{ReadWriteCloser: channel}, link.config())
	return &Client{session}, err
}

// Dial connects to [Agent], or to a Unix socket of the target.
func (c *Client) Dial(destination string) (net.Conn, error) {
	conn, err := c.Open()
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(conn, destination+"\n")
	return conn, err
}

// Listen is the agent's end. It yields the connections for the agent, and relays
// the others.
func Listen(channel io.ReadWriteCloser, link Link) (net.Listener, error) {
	if _, err := io.WriteString(channel, greeting+"\n"); err != nil {
		return nil, err
	}
	session, err := yamux.Server(&wholeFrames{ReadWriteCloser: channel}, link.config())
	return listener{session}, err
}

type listener struct{ *yamux.Session }

func (l listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Session.Accept()
		if err != nil {
			return nil, err
		}
		switch destination, err := ReadLine(conn); {
		case err != nil:
			_ = conn.Close()
		case destination == Agent:
			return conn, nil
		default:
			go relay(conn, destination)
		}
	}
}

// relay reports no error: the harness sees the connection close, and asks why.
func relay(conn net.Conn, path string) {
	defer conn.Close()
	socket, err := net.Dial("unix", path)
	if err != nil {
		return
	}
	go func() {
		defer socket.Close()
		_, _ = io.Copy(socket, conn)
	}()
	_, _ = io.Copy(conn, socket)
}

// ReadLine reads no byte past the line, since the rest belongs to another protocol.
func ReadLine(r io.Reader) (string, error) {
	var line []byte
	for next := make([]byte, 1); ; line = append(line, next[0]) {
		if _, err := io.ReadFull(r, next); err != nil || next[0] == '\n' {
			return string(line), err
		}
	}
}

// With a window of no fixed size, gRPC follows each message with a ping to measure the link.
const window = 4 << 20

// ServerOptions are for a gRPC server at the far end of a tunnel.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
		grpc.NumStreamWorkers(2)}
}

// DialOptions are for its client.
func DialOptions(more ...grpc.DialOption) []grpc.DialOption {
	return append(more, grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window))
}
