// Package labtest gives a unit test a lab on the model, inside the test's own process.
package labtest

import (
	"cmp"
	"context"
	"math"
	"net"
	"testing"

	. "github.com/onsi/gomega" //nolint:staticcheck // As in the tests.
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pool"
)

// Config says which model it is. The zero value is the generic one, with no defect and an empty profile.
type Config struct {
	Personality *model.Personality
	// Defect names one of the personality's.
	Defect string
	// Plant is a defect of the test's own, in place of that. Each spec's new machine is given to it.
	Plant   func(*model.Machine)
	Profile *wire.Profile
}

// New returns a lab that is ready, and is closed when the test ends.
func New(t testing.TB, config Config) lab.Lab {
	t.Helper()
	l := lab.New(t.Context(), Target(t, config))
	t.Cleanup(l.Close)
	NewWithT(t).Expect(l.Ready()).To(BeEmpty())
	return l
}

// Target is the model for a test that makes the lab itself.
func Target(t testing.TB, config Config) *target.Model {
	t.Helper()
	personality := *cmp.Or(config.Personality, model.Generic())
	if config.Plant != nil {
		config.Defect, personality.Defects = "planted", []model.Defect{{Name: "planted", Plant: config.Plant}}
	}
	listener, server := bufconn.Listen(1<<16), grpc.NewServer(grpc.MaxRecvMsgSize(math.MaxInt32))
	wire.RegisterSoftDeviceServer(server, model.Register(server, &personality, pool.NewReference))
	go func() { _ = server.Serve(listener) }() // It ends with Stop.
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient("passthrough:///model", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return listener.DialContext(ctx)
		}))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { _ = conn.Close() })
	return &target.Model{Served: conn, Defect: config.Defect, Manifest: &wire.Manifest{Profile: config.Profile}}
}
