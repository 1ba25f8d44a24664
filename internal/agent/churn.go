package agent

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// churnedPrefix is spelled as sysfs has it. It is of IPv6, since a user takes the first GID of IPv4 for its own.
const churnedPrefix = "2001:0db8:0001:"

// churnAddresses adds addresses that lead nowhere, and deletes the oldest. None comes twice, so that no change mends
// what an earlier one has missed. It slows down while a device is there: each context gets an event for each change,
// and may read until there is none.
func churnAddresses(link netlink.Link, random *rand.Rand, deviceDir string) restorer {
	const mostHeld, firstPause = 4, 20 * time.Millisecond
	var held []*netlink.Addr
	var changes uint64
	// Another disruption may take an address away, or IPv6, or the interface. So no error counts.
	deleteOldest := func() { _, held = netlink.AddrDel(link, held[0]), held[1:] }
	change := func() {
		if changes++; len(held) == mostHeld {
			deleteOldest()
			return
		}
		address, _ := netlink.ParseAddr(fmt.Sprintf("%s:%x/128", churnedPrefix, uint16(changes)))
		address.Flags = unix.IFA_F_NODAD
		_, held = netlink.AddrAdd(link, address), append(held, address)
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for witnessed := int64(0); ; witnessed++ {
			if _, err := os.Stat(deviceDir); err != nil {
				witnessed = 0
			}
			change()
			select {
			case <-time.After(time.Duration(random.Int64N(int64(firstPause) * (1 + witnessed/4)))):
			case <-stop:
				return
			}
		}
	}()
	return func() (*agentpb.Recovery, error) {
		close(stop)
		for <-stopped; len(held) > 0; {
			deleteOldest()
		}
		return &agentpb.Recovery{Strikes: changes}, nil
	}
}

// awaitNoChurnedGID looks only at the start of the table, since each GID takes the first free entry.
func awaitNoChurnedGID(ctx context.Context, deviceDir string) error {
	const entries, patience = 32, 5 * time.Second
	ctx, cancel := withRest(ctx, patience)
	defer cancel()
	var gid string
	if until(ctx, func() bool {
		for index := range entries {
			gid = readAttribute(fmt.Sprint(deviceDir, "/ports/1/gids/", index))
			if strings.HasPrefix(gid, churnedPrefix) {
				return false
			}
		}
		return true
	}) != nil {
		return status.Errorf(codes.FailedPrecondition, "its table keeps the GID %s, whose address has gone", gid)
	}
	return nil
}
