package ops

import (
	"net/netip"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const (
	// AmpleAckTimeout is 1.07 s for each try, so that a slow target loses no connection.
	AmpleAckTimeout = 18
	// RNRForever is the retry count that never gives up on a receiver that is not ready.
	RNRForever = 7
	// PSNs is how many packet sequence numbers there are.
	PSNs = 1 << 24
	// MulticastQP is the QP number in a datagram to a group.
	MulticastQP = 1<<24 - 1
	// GRHBytes is the room that a datagram leaves at the start of its receive.
	GRHBytes = 40
	// DCAAgeingTime is how long a driver waits before it releases an idle buffer (DCA-16).
	DCAAgeingTime = time.Second
)

// RouteOf gives the route header that an address has on a port, or nil.
func RouteOf(to *wire.Address, ethernet bool) *wire.Route {
	if to.GetRoute() == nil && ethernet {
		return &wire.Route{HopLimit: 64}
	}
	return to.GetRoute()
}

// Group returns the address of a multicast group, of the same kind as the port's own. Each IP host is in group 0. Its
// datagrams have a hop limit of 0, and so stay on their machine.
func Group(device *wire.Device, n uint32) *wire.Address {
	const firstLID = 0xc000
	gid := netip.MustParseAddr("ff02::").As16()
	if own := device.GetAddress().GetGid(); len(own) == len(gid) && netip.AddrFrom16([16]byte(own)).Is4In6() {
		gid = netip.MustParseAddr("::ffff:224.0.0.0").As16()
	}
	gid[15] = byte(1 + n)
	return &wire.Address{Gid: gid[:], Lid: firstLID + n, Route: &wire.Route{}}
}
