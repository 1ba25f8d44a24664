package agent

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// A restorer ends a change to a guest's link.
type restorer func() (*agentpb.Recovery, error)

// changed is for one that strikes once.
func changed(err error, undo func() error) (restorer, error) {
	return func() (*agentpb.Recovery, error) { return &agentpb.Recovery{Strikes: 1}, undo() }, err
}

// disruptLink waits until the port shows the change. A worker of the core updates the GIDs, and one that lagged would
// take them away after the end. An emulated device loses its carrier itself.
func (a *agent) disruptLink(ctx context.Context, d *wire.Disruption) error {
	kind := d.GetKind()
	if kind != wire.Disruption_CARRIER_LOSS || a.driver.GetLinkType() != "" {
		if err := a.startChange(d); err != nil {
			return err
		}
	}
	if kind == wire.Disruption_MAC_CHANGE {
		return a.awaitGIDWorker(ctx)
	}
	return until(ctx, func() bool {
		switch kind {
		case wire.Disruption_CARRIER_LOSS, wire.Disruption_INTERFACE_DOWN:
			return !carriesTraffic(a.deviceDir(), false)
		case wire.Disruption_ADDRESS_LOSS:
			return findGID(a.deviceDir(), agentpb.GuestAddress) == nil
		default:
			return true
		}
	})
}

// isRoCE says whether the port's GIDs come from an interface's addresses, which those of iWARP do not.
func (a *agent) isRoCE() bool {
	return a.netdev != "" && readAttribute(a.deviceDir(), "node_type") == "1: CA"
}

func (a *agent) deviceDir() string { return strings.TrimSuffix(devices, "*") + a.device }

func (a *agent) startChange(d *wire.Disruption) error {
	link, err := netlink.LinkByName(a.netdev)
	if err != nil {
		return err
	}
	restore, err := a.changeLink(link, d)
	if err != nil {
		return fmt.Errorf("cause %s: %w", d.GetKind().Name(), err)
	}
	if a.restorers == nil {
		a.restorers = map[wire.Disruption_Kind]restorer{}
	}
	a.restorers[d.GetKind()] = restore
	return nil
}

func (a *agent) changeLink(link netlink.Link, d *wire.Disruption) (restorer, error) {
	random, was := rand.New(rand.NewPCG(d.GetSeed(), 0)), *link.Attrs()
	switch kind := d.GetKind(); kind {
	case wire.Disruption_CARRIER_LOSS:
		return changed(netlink.LinkSetDown(byName(farInterface)), func() error { return bringUp(farInterface) })
	case wire.Disruption_INTERFACE_DOWN:
		return changed(netlink.LinkSetDown(link), func() error { return netlink.LinkSetUp(link) })
	case wire.Disruption_ADDRESS_LOSS:
		return changed(netlink.AddrDel(link, guestAddress()), func() error { return addAddress(link) })
	case wire.Disruption_MAC_CHANGE:
		return changed(netlink.LinkSetHardwareAddr(link, net.HardwareAddr{2, 0, 0, 0, 1, byte(random.Uint32())}),
			func() error { return netlink.LinkSetHardwareAddr(link, was.HardwareAddr) })
	case wire.Disruption_MTU_CHANGE:
		const headers = 400
		// Below 1280 the interface loses its IPv6 addresses too.
		lower := slices.DeleteFunc([]int{400, 700, 1400, 2400}, func(mtu int) bool { return mtu > was.MTU-headers })
		return changed(netlink.LinkSetMTU(link, lower[random.IntN(len(lower))]),
			func() error { return netlink.LinkSetMTU(link, was.MTU) })
	case wire.Disruption_ADDRESS_CHURN:
		return churnAddresses(link, random, a.deviceDir()), nil
	case wire.Disruption_PACKET_NOISE, wire.Disruption_SCRIPTED_PEER:
		return a.useWire(link, d)
	default:
		return nil, unsupported("a guest has no %s", kind.Name())
	}
}

func (a *agent) restoreLink(ctx context.Context, kind wire.Disruption_Kind) (recovery *agentpb.Recovery, err error) {
	if restore := a.restorers[kind]; restore != nil {
		delete(a.restorers, kind)
		if recovery, err = restore(); err != nil {
			return nil, fmt.Errorf("end %s: %w", kind.Name(), err)
		}
	}
	if kind == wire.Disruption_ADDRESS_CHURN {
		return recovery, awaitNoChurnedGID(ctx, a.deviceDir())
	}
	if kind == wire.Disruption_MAC_CHANGE {
		if err := a.awaitGIDWorker(ctx); err != nil {
			return nil, err
		}
	}
	return recovery, until(ctx, func() bool { return carriesTraffic(a.deviceDir(), a.isRoCE()) })
}

func deleteInterfaces() error { return netlink.LinkDel(byName(softInterface)) }

// deleteWithNamespace moves the far end of the pair into a new namespace, gives it an RDMA link there if the driver
// takes one, and lets the namespace end. That takes both ends with it.
func deleteWithNamespace(linkType string) error {
	outside, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer outside.Close()
	// The thread leaves the namespace by a call, since Go may keep one whose goroutine has ended.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
		err = outside.LinkSetNsPid(byName(farInterface), unix.Gettid())
	}
	if err == nil {
		err = bringUp(farInterface)
		_ = netlink.RdmaLinkAdd(linkType+"1", linkType, farInterface)
	}
	return errors.Join(err, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
}
