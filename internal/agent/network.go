package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

const softInterface, farInterface, devices = "soft0", "soft1", "/sys/class/infiniband/*"

func byName(name string) netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}
}

func bringUp(name string) error { return netlink.LinkSetUp(byName(name)) }

func guestAddress() *netlink.Addr {
	return &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(agentpb.GuestAddress), Mask: net.CIDRMask(24, 32)}}
}

func addAddress(link netlink.Link) error { return netlink.AddrAdd(link, guestAddress()) }

// addInterfaces comes before a software driver's link, so that its device is born with its GID.
// That gets a veth, because the kernel logs a warning at each query of a port whose
// interface has no speed, as a dummy has none.
func addInterfaces(forSoftLink bool) error {
	// Else the first GID has no route for a second after an interface has come up. A kernel may lack IPv6.
	_ = write("/proc/sys/net/ipv6/conf/default/accept_dad", "0")
	if err := bringUp("lo"); err != nil || !forSoftLink {
		return err
	}
	if err := loadModules(agentpb.SoftLinkModules...); err != nil {
		return err
	}
	pair := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: softInterface}, PeerName: farInterface}
	if err := netlink.LinkAdd(pair); err != nil {
		return err
	}
	return errors.Join(bringUp(pair.PeerName), bringUp(pair.Name), addAddress(pair))
}

// configureAdapter gives an adapter's own interface the address, and room for the largest RDMA packet.
func configureAdapter(name string) error {
	const jumboMTU = 4200
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	// The interface outlives a reload of the RDMA driver alone.
	if err := addAddress(link); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return errors.Join(netlink.LinkSetMTU(link, jumboMTU), bringUp(name))
}

// awaitActiveDevice gives the device's name, and its adapter's own interface if it has one.
func awaitActiveDevice(ctx context.Context, isSoft bool) (device, adapter string, err error) {
	dir, err := awaitFile(ctx, devices)
	if err != nil {
		return "", "", err
	}
	// Only an Ethernet adapter has any.
	if interfaces, _ := os.ReadDir(dir + "/device/net"); len(interfaces) > 0 {
		adapter = interfaces[0].Name()
		if err := configureAdapter(adapter); err != nil {
			return "", "", fmt.Errorf("bring up %s: %w", adapter, err)
		}
	} else if !isSoft && readAttribute(dir, "ports/1/link_layer") == "Ethernet" {
		return "", "", fmt.Errorf("the RoCE port of %s has no network interface, so the adapter's Ethernet driver has "+
			"failed or is not built. For mlx5, set CONFIG_MLX5_CORE_EN or give --device-variant infiniband",
			filepath.Base(dir))
	}
	return filepath.Base(dir), adapter, until(ctx, func() bool { return carriesTraffic(dir, adapter != "") })
}

func carriesTraffic(deviceDir string, needsAddress bool) bool {
	return strings.Contains(readAttribute(deviceDir, "ports/1/state"), "ACTIVE") &&
		(!needsAddress || findGID(deviceDir, agentpb.GuestAddress) != nil)
}

// findGID returns nil until an address has become a GID of RoCE v2, which a worker sees to.
func findGID(deviceDir, address string) *agentpb.Gid {
	const searched = 16
	for index := range uint32(searched) {
		name := fmt.Sprint(index)
		gid, _ := netip.ParseAddr(readAttribute(deviceDir, "ports/1/gids", name))
		if gid.Unmap().String() == address && readAttribute(deviceDir, "ports/1/gid_attrs/types", name) == "RoCE v2" {
			return &agentpb.Gid{Index: index, Value: address, RoceV2: true}
		}
	}
	return nil
}
