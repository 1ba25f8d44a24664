// Package pluginrpc holds both ends of the go-plugin connection.
package pluginrpc

import (
	"context"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// Version is the protocol's. New ops and fields do not change it, since a plugin refuses those that it does not know.
const Version = 1

var handshake = plugin.HandshakeConfig{
	ProtocolVersion:  Version,
	MagicCookieKey:   "RDMACHECK_PLUGIN",
	MagicCookieValue: "verbs",
}

const (
	serviceName = "rdmacheck"
	// maxBatchBytes replaces gRPC's 4 MiB, which a chain of many requests passes.
	maxBatchBytes = 64 << 20
)

// Serve answers the harness until it hangs up. registerMore adds services beside Plugin.
func Serve(manifest *wire.Manifest, stack executor.Stack, registerMore func(grpc.ServiceRegistrar)) {
	served := &service{manifest: manifest, executor: executor.New(stack, executor.NewOSThreads()),
		registerMore: registerMore}
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{serviceName: served},
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(slices.Concat(options, tunnel.ServerOptions()),
				grpc.MaxRecvMsgSize(maxBatchBytes))...)
		},
		Logger: hclog.NewNullLogger(),
	})
}

// Connect starts a plugin in the way that config describes. The caller must
// Kill the client, also after an error.
func Connect(config *plugin.ClientConfig) (*plugin.Client, *grpc.ClientConn, error) {
	config.HandshakeConfig = handshake
	config.Plugins = plugin.PluginSet{serviceName: &service{}}
	config.AllowedProtocols = []plugin.Protocol{plugin.ProtocolGRPC}
	config.Logger = hclog.NewNullLogger()
	client := plugin.NewClient(config)
	protocol, err := client.Client()
	if err != nil {
		return client, nil, err
	}
	return client, protocol.(*plugin.GRPCClient).Conn, nil
}

type service struct {
	plugin.NetRPCUnsupportedPlugin
	wire.UnimplementedPluginServer
	manifest     *wire.Manifest
	executor     *executor.Executor
	registerMore func(grpc.ServiceRegistrar)
}

func (s *service) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	wire.RegisterPluginServer(server, s)
	s.registerMore(server)
	return nil
}

func (*service) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return wire.NewPluginClient(conn), nil
}

func (s *service) Describe(context.Context, *wire.DescribeRequest) (*wire.Manifest, error) {
	return s.manifest, nil
}

func (s *service) Execute(_ context.Context, batch *wire.Batch) (*wire.Results, error) {
	return executor.Reply(s.executor.Execute(batch))
}
