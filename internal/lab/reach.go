package lab

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

// An Endpoint is a real machine, with what the user has set for its port.
type Endpoint struct {
	target.Access
	fabric.Wish
}

// A Visit is a real machine whose agent runs, and whose ports have been looked at.
type Visit struct {
	fabric.Machine
	Host *agentpb.Host
	node *target.Node
}

const visitTimeout = 2 * time.Minute

// Reach starts the agent, and has the plugin open each port that the endpoint allows.
func Reach(ctx context.Context, endpoint Endpoint) (*Visit, error) {
	node, err := target.Reach(ctx, endpoint.Access)
	if err != nil {
		return nil, err
	}
	v := &Visit{Machine: fabric.Machine{Name: node.Name, Wish: endpoint.Wish}, node: node}
	v.Source = func(to string) string {
		ctx, cancel := context.WithTimeout(ctx, node.Scale(callTimeout))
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
func (v *Visit) Close() { v.node.Close() }

func (v *Visit) survey(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	if v.Host, err = v.node.Agent.Describe(ctx, &emptypb.Empty{}); err != nil {
		return fmt.Errorf("list the ports of %s: %s", v.Name, status.Convert(err).Message())
	}
	v.ID = v.Host.GetBootId()
	plugin, err := v.node.StartPlugin()
	if err != nil {
		return err
	}
	defer plugin.Close()
	for _, found := range v.Host.GetPorts() {
		port := fabric.Port{Port: found}
		if v.Wish.Allows(found) {
			port.Opened, err = probe(&wire.Open{Device: found.GetDevice(),
				Port: found.GetNumber()}, func(ops []*wire.Op) ([]*wire.Result, error) {
				reply, err := plugin.Execute(ctx, &wire.Batch{Ops: ops})
				if err != nil {
					return nil, err
				}
				return resultsOf(ops, reply)
			})
			port.Refusal = status.Convert(err).Message()
		}
		v.Ports = append(v.Ports, port)
	}
	return nil
}

// leastLockable is what an ordinary spec takes, with room to spare.
const leastLockable = 4 << 20

// attach makes a lab of the visit.
func (v *Visit) attach(ctx context.Context, port fabric.Choice, manifest *wire.Manifest,
	dedicated, besideOurOwn bool) (*machine, error) {
	attaching, cancel := context.WithTimeout(ctx, visitTimeout)
	defer cancel()
	request := &agentpb.AttachRequest{Device: port.GetDevice(), Address: port.IPv4(), Dedicated: dedicated,
		LockableBytes: sharedLockable, BesideOurOwn: besideOurOwn}
	if err := v.node.Attach(attaching, request); err != nil {
		return nil, fmt.Errorf("%s: %w", v.Name, err)
	}
	m := &machine{node: v.node, host: v.Host, port: port, manifest: manifest, dedicated: dedicated}
	m.lab = &Real{ctx: ctx, site: m, profile: manifest.GetProfile()}
	m.ration = ration{lockable: v.node.Machine.GetLockableBytes(), lift: "root, or a higher `ulimit -l`",
		device: port.Opened, held: map[owned]holding{}}
	if !dedicated {
		m.ration.mostQPs = min(SharedQPs, int(port.Opened.GetMaxQp()/2))
	}
	switch lockable := m.ration.lockable; {
	case lockable == sharedLockable && !dedicated:
		m.ration.lift = "--dedicated"
	case lockable > 0 && lockable < leastLockable:
		return nil,
			fix.By(`there: echo "$USER - memlock unlimited" | sudo tee /etc/security/limits.d/rdmacheck.conf  # and log in again`,
				fmt.Errorf("the user of %s may pin only %d KiB (ulimit -l), and the specs need %d",
					v.Name, lockable>>10,
					leastLockable>>10))
	}
	return m, nil
}
