package target

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
)

// An Endpoint is a real machine, with what the user has set for its port.
type Endpoint struct {
	Access
	fabric.Settings
}

// A RealMachine is a real machine whose agent runs, and whose ports have been looked at.
type RealMachine struct {
	fabric.Machine
	Host *agentpb.Host
	Node *Node
}

const visitTimeout = 2 * time.Minute

// Reach starts the agent, and has the plugin open each port that the endpoint allows.
func Reach(ctx context.Context, endpoint Endpoint) (*RealMachine, error) {
	node, err := reach(ctx, endpoint.Access)
	if err != nil {
		return nil, err
	}
	v := &RealMachine{Machine: fabric.Machine{Name: node.Name, Settings: endpoint.Settings}, Node: node}
	v.Source = func(to string) string {
		ctx, cancel := context.WithTimeout(ctx, node.Scale(4*time.Second))
		defer cancel()
		source, _ := node.Agent.Route(ctx, &agentpb.IP{Address: to}) // A link that has dropped shows at the next call.
		return source.GetAddress()
	}
	if err := v.survey(ctx); err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

// Close has the agent leave.
func (v *RealMachine) Close() { v.Node.Close() }

func (v *RealMachine) survey(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	if v.Host, err = v.Node.Agent.Describe(ctx, &emptypb.Empty{}); err != nil {
		return fmt.Errorf("list the ports of %s: %s", v.Name, status.Convert(err).Message())
	}
	v.ID = v.Host.GetBootId()
	plugin, err := v.Node.StartPlugin()
	if err != nil {
		return err
	}
	defer plugin.Close()
	for _, found := range v.Host.GetPorts() {
		port := fabric.Port{Port: found}
		if v.Settings.Allows(found) {
			port.Opened, err = Probe(&wire.Open{Device: found.GetDevice(),
				Port: found.GetNumber()}, func(ops []*wire.Op) ([]*wire.Result, error) {
				reply, err := plugin.Execute(ctx, &wire.Batch{Ops: ops})
				if err != nil {
					return nil, err
				}
				return Results(ops, reply)
			})
			port.Refusal = status.Convert(err).Message()
		}
		v.Ports = append(v.Ports, port)
	}
	return nil
}
