// Command badplugin is a plugin that breaks the contract in the way that $BREACH names. It does
// without the SDK, which would not let it.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pool"
)

// A server starts as a sound plugin, and a breach changes it.
type server struct {
	plugin.NetRPCUnsupportedPlugin
	wire.UnimplementedPluginServer
	version    uint
	manifest   *wire.Manifest
	batchBytes int
	newPool    func(pool.SRQs) pool.Pool
	intercept  grpc.UnaryServerInterceptor
	executor   *executor.Executor
}

var _ plugin.GRPCPlugin = (*server)(nil)

func main() {
	b := &server{
		version: 1, batchBytes: 64 << 20, newPool: pool.NewReference,
		executor: executor.New(noDevice{}, executor.NewOSThreads()),
		manifest: &wire.Manifest{Name: "acme", Provider: "acme", LinkType: "acme",
			Modules: []*wire.Module{{Name: "acme_ib"}}},
	}
	breach := breaches[os.Getenv("BREACH")]
	if breach == nil {
		log.Fatal("$BREACH names no breach")
	}
	breach(b)
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: plugin.HandshakeConfig{ProtocolVersion: b.version, MagicCookieKey: "RDMACHECK_PLUGIN",
			MagicCookieValue: "verbs"},
		Plugins: plugin.PluginSet{"rdmacheck": b},
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(b.batchBytes),
				grpc.UnaryInterceptor(b.intercept))...)
		},
	})
}

func (b *server) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	wire.RegisterPluginServer(server, b)
	wire.RegisterSoftDeviceServer(server, model.Register(server, model.Generic(), b.newPool))
	return nil
}

func (*server) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}

func (b *server) Describe(context.Context, *wire.DescribeRequest) (*wire.Manifest, error) {
	return b.manifest, nil
}

func (b *server) Execute(_ context.Context, batch *wire.Batch) (*wire.Results, error) {
	return executor.Reply(b.executor.Execute(batch))
}

// noDevice is a stack in which no handle names anything.
type noDevice struct{}

func (noDevice) Do(op *wire.Op) (*wire.Result, error) {
	if op.GetDestroy().GetIfPresent() {
		return &wire.Result{}, nil
	}
	return nil, errors.New("no such object")
}

func (noDevice) Withhold(*wire.Shortage) (executor.Restore, error) {
	return nil, executor.ErrUnsupported
}
