package harness

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
)

// Nvmet is the kernel's own NVMe target over RDMA, serving one namespace on the
// device under test, with the kernel's own NVMe host as its client.
type Nvmet struct {
	session *session.Session
	agent   agentpb.AgentClient
}

// A ModuleParameter is a parameter of nvmet_rdma, such as use_srq=1.
type ModuleParameter struct{ Name, Value string }

// An NvmetConnection is what one new controller led to.
type NvmetConnection struct {
	// Errno says why the controller did not connect.
	Errno wire.Errno
	// QPsPerSRQ counts the QPs on each of the module's SRQs, oldest SRQ first.
	QPsPerSRQ []uint32
	// Receives counts what was first posted to each SRQ. Only [Nvmet.ConnectTraced] sets it.
	Receives []uint32
}

// LoadNvmet loads nvmet_rdma until the spec ends, and returns the kernel's answer.
// It skips the spec if the kernel has no such module.
func (l *Lab) LoadNvmet(parameters ...ModuleParameter) (*Nvmet, wire.Errno) {
	s := l.session()
	if s.Lab.Info().Node == nil {
		l.Skip("it tests the kernel's nvmet-rdma, and the model has no kernel")
	}
	n := &Nvmet{session: s, agent: s.Lab.Info().Node.Agent}
	options := &agentpb.NvmetOptions{}
	for _, p := range parameters {
		options.Parameters = append(options.Parameters, &agentpb.Parameter{Name: p.Name, Value: p.Value})
	}
	s.AddFixture(func() { callAgent(n, "unload", n.agent.NvmetStop, &emptypb.Empty{}) })
	return n, wire.Errno(callAgent(n, "load", n.agent.NvmetStart, options).GetErrno())
}

// MaxIOQueues is the most I/O queues that one controller gets: one for each CPU.
func (n *Nvmet) MaxIOQueues() uint32 { return n.session.Lab.Info().Node.Machine.GetCpus() }

// Connect adds a controller. With no I/O queues it is a discovery controller.
func (n *Nvmet) Connect(ioQueues uint32) NvmetConnection {
	return n.connect(&agentpb.NvmetController{IoQueues: ioQueues})
}

// ConnectTraced is for the first controller, which makes the module create its
// SRQs. It skips the spec if the kernel cannot trace function calls.
func (n *Nvmet) ConnectTraced(ioQueues uint32) NvmetConnection {
	return n.connect(&agentpb.NvmetController{IoQueues: ioQueues, CountReceives: true})
}

func (n *Nvmet) connect(controller *agentpb.NvmetController) NvmetConnection {
	// A connection takes large runs of contiguous memory, which a kernel that is
	// close to reclaim may rightly refuse.
	n.setPressure(false)
	state := callAgent(n, "connect", n.agent.NvmetConnect, controller)
	return NvmetConnection{Errno: wire.Errno(state.GetErrno()), QPsPerSRQ: state.GetQpsPerSrq(),
		Receives: state.GetReceives()}
}

// Set writes a parameter of the loaded module.
func (n *Nvmet) Set(parameter ModuleParameter) wire.Errno {
	request := &agentpb.Parameter{Name: parameter.Name, Value: parameter.Value}
	return wire.Errno(callAgent(n, "set", n.agent.NvmetSetParameter, request).GetErrno())
}

// Transfer writes whole pages to the namespace and reads them back, from each CPU.
func (n *Nvmet) Transfer(length uint32) (errno wire.Errno, differingBytes uint64) {
	n.setPressure(n.session.NearReclaim)
	request := &agentpb.NvmetTransferRequest{Seed: uint64(n.session.Rand.Uint32()) + 1, Length: length}
	transferred := callAgent(n, "transfer", n.agent.NvmetTransfer, request)
	return wire.Errno(transferred.GetErrno()), transferred.GetDifferingBytes()
}

func (n *Nvmet) setPressure(on bool) {
	n.session.Flush()
	n.session.BreakOn(n.session.Lab.Faults().Pressure.Set(on))
}

func callAgent[Request, Reply fmt.Stringer](
	n *Nvmet, name string, method func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) Reply {
	s := n.session
	s.Flush()
	ctx, cancel := s.Lab.Info().ModuleDeadline()
	defer cancel()
	reply, err := method(ctx, request)
	s.Note(fmt.Sprintf("nvmet %s {%s} -> {%s}", name, request, reply))
	s.BreakOn(err)
	return reply
}
