package tunnel

import "google.golang.org/grpc"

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
