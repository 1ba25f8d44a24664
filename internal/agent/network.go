package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// guestAddress is on a link that leads nowhere but into the guest.
const guestAddress, softInterface = "192.0.2.1", "soft0"

func bringUp(name string) error {
	return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}})
}

func addAddress(link netlink.Link) error {
	return netlink.AddrAdd(link,
		&netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(guestAddress), Mask: net.CIDRMask(24, 32)}})
}

// addInterfaces comes before a software driver's link, so that its device is born with its GID.
// That gets a veth, because the kernel logs a warning at each query of a port whose
// interface has no speed, as a dummy has none.
func addInterfaces(forSoftLink bool) error {
	if err := bringUp("lo"); err != nil || !forSoftLink {
		return err
	}
	if err := loadModules(agentpb.SoftLinkModules...); err != nil {
		return err
	}
	pair := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: softInterface}, PeerName: "soft1"}
	return errors.Join(netlink.LinkAdd(pair), bringUp(pair.PeerName), bringUp(pair.Name), addAddress(pair))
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

func awaitActiveDevice(ctx context.Context) (string, error) {
	dir, err := awaitFile(ctx, "/sys/class/infiniband/*")
	if err != nil {
		return "", err
	}
	interfaces, _ := os.ReadDir(dir + "/device/net") // Only an Ethernet adapter has any.
	if len(interfaces) > 0 {
		if err := configureAdapter(interfaces[0].Name()); err != nil {
			return "", fmt.Errorf("bring up %s: %w", interfaces[0].Name(), err)
		}
	}
	return filepath.Base(dir), until(ctx, func() bool {
		return strings.Contains(readAttribute(dir, "ports/1/state"), "ACTIVE") &&
			(len(interfaces) == 0 || hasAddress(dir))
	})
}

// hasAddress reports whether the address has become a GID of RoCE v2, which a worker sees to.
func hasAddress(deviceDir string) bool {
	const gid, searched = "0000:0000:0000:0000:0000:ffff:c000:0201", 8
	for index := range searched {
		name := fmt.Sprint(index)
		if readAttribute(deviceDir, "ports/1/gids", name) == gid &&
			readAttribute(deviceDir, "ports/1/gid_attrs/types", name) == "RoCE v2" {
			return true
		}
	}
	return false
}
