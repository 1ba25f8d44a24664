package agent

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/nldev"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
)

type empty = emptypb.Empty

type agent struct {
	agentpb.UnimplementedAgentServer
	children *children
	// log is nil if it may not be read.
	log     *kernelLog
	balloon balloon
	// machine is nil in a guest.
	machine *machine
	changes *journal
	// cgroups is the folder in which each program gets a cgroup of its own, or empty if there is none.
	cgroups string
	storage storage
	// probe is set by TraceFailures.
	probe *probe
	// asked is when the monitors were last checked, and hasLogged says that the kernel has spoken since.
	asked     time.Time
	hasLogged bool
	// touches is the trace buffer that watchTouches opens, or 0.
	touches int
	// symbols is set by moduleSymbols.
	symbols symbols
	// mountHost is nil on a real machine. It does its work once.
	mountHost func() error
	// layouts has one for each reload, if kmemleak runs.
	layouts []pastLayout

	// loss is set by ExpectLoss, and wire is the latest. restorers has the changes to the link that hold.
	loss      *loss
	wire      *softWire
	restorers map[wire.Disruption_Kind]restorer

	// The rest is set by Setup or Attach.
	driver   *agentpb.SetupRequest
	loadedAt int64
	device   string
	// netdev is empty unless a guest's device has an interface.
	netdev   string
	tracker  *nldev.Tracker
	monitors []string
	exempt   map[wire.Point_Kind]string
}

func (a *agent) serve(listener net.Listener, options ...grpc.ServerOption) error {
	server := grpc.NewServer(append(tunnel.ServerOptions(), options...)...)
	agentpb.RegisterAgentServer(server, a)
	return server.Serve(listener)
}

// until looks again and again at a state for which the kernel has no event.
func until(ctx context.Context, reached func() bool) error {
	// A long wait must leave the CPUs at rest.
	const shortest, longest = 5 * time.Millisecond, 200 * time.Millisecond
	for began := time.Now(); !reached(); {
		select {
		case <-time.After(min(max(time.Since(began)/4, shortest), longest)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// unsupported says that this target cannot do what was asked.
func unsupported(format string, arguments ...any) error {
	return status.Errorf(codes.Unimplemented, format, arguments...)
}
