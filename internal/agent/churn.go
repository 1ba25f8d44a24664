package agent

import (
	"cmp"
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

// firstGIDWith looks only at the start of the table, since each GID takes the first free entry.
func firstGIDWith(deviceDir, prefix string) string {
	const entries = 32
	for index := range entries {
		if gid := readAttribute(fmt.Sprint(deviceDir, "/ports/1/gids/", index)); strings.HasPrefix(gid, prefix) {
			return gid
		}
	}
	return ""
}

func awaitNoChurnedGID(ctx context.Context, deviceDir string) error {
	const patience = 5 * time.Second
	ctx, cancel := withRest(ctx, patience)
	defer cancel()
	var gid string
	if until(ctx, func() bool {
		gid = firstGIDWith(deviceDir, churnedPrefix)
		return gid == ""
	}) != nil {
		return status.Errorf(codes.FailedPrecondition, "its table keeps the GID %s, whose address has gone", gid)
	}
	return nil
}

// awaitGIDWorker returns once the core has dealt with the interface's changes so far. It takes them in order, so one
// more address tells of that. The address is given again and again, since the table may be full for a while.
func (a *agent) awaitGIDWorker(ctx context.Context) error {
	const prefix = "2001:0db8:0002:"
	link, err := netlink.LinkByName(a.netdev)
	if err != nil || !a.isRoCE() {
		return err
	}
	marker, _ := netlink.ParseAddr(prefix + ":1/128")
	marker.Flags = unix.IFA_F_NODAD
	isThere := func() bool { return firstGIDWith(a.deviceDir(), prefix) != "" }
	late := until(ctx, func() bool {
		if isThere() {
			return true
		}
		_ = netlink.AddrDel(link, marker)
		err = netlink.AddrAdd(link, marker)
		return err != nil
	})
	return cmp.Or(late, err, netlink.AddrDel(link, marker), until(ctx, func() bool { return !isThere() }))
}
