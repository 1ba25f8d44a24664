// Package pluginrpc holds both ends of the go-plugin connection.
package pluginrpc

import (
	"context"
	"errors"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/internal/executor"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

var handshake = plugin.HandshakeConfig{
	ProtocolVersion:  1,
	MagicCookieKey:   "RDMACHECK_PLUGIN",
	MagicCookieValue: "verbs",
}

const (
	serviceName = "rdmacheck"
	// maxBatchBytes replaces gRPC's 4 MiB, which a chain of many requests passes.
	maxBatchBytes = 64 << 20
)

// Serve answers the harness until it hangs up.
func Serve(manifest *wire.Manifest, stack executor.Stack) {
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         plugin.PluginSet{serviceName: &service{manifest: manifest, executor: executor.New(stack)}},
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(maxBatchBytes))...)
		},
		Logger: hclog.NewNullLogger(),
	})
}

// Connect starts a plugin in the way that config describes. The caller must
// Kill the client, also after an error.
func Connect(config *plugin.ClientConfig) (*plugin.Client, wire.PluginClient, error) {
	config.HandshakeConfig = handshake
	config.Plugins = plugin.PluginSet{serviceName: &service{}}
	config.AllowedProtocols = []plugin.Protocol{plugin.ProtocolGRPC}
	config.Logger = hclog.NewNullLogger()
	client := plugin.NewClient(config)
	protocol, err := client.Client()
	if err != nil {
		return client, nil, err
	}
	return client, wire.NewPluginClient(protocol.(*plugin.GRPCClient).Conn), nil
}

type service struct {
	plugin.NetRPCUnsupportedPlugin
	wire.UnimplementedPluginServer
	manifest *wire.Manifest
	executor *executor.Executor
}

func (s *service) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	wire.RegisterPluginServer(server, s)
	return nil
}

func (*service) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return wire.NewPluginClient(conn), nil
}

func (s *service) Describe(context.Context, *wire.DescribeRequest) (*wire.Manifest, error) {
	return s.manifest, nil
}

func (s *service) Execute(_ context.Context, batch *wire.Batch) (*wire.Results, error) {
	results, err := s.executor.Execute(batch)
	switch {
	case errors.Is(err, executor.ErrUnsupported):
		return nil, status.Error(codes.Unimplemented, err.Error())
	case err != nil:
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &wire.Results{Results: results}, nil
}
