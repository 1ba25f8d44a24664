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

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
)

// address is on a link that leads nowhere but into the guest.
const address, softInterface = "192.0.2.1", "soft0"

func up(name string) error {
	return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}})
}

func addAddress(link netlink.Link) error {
	return netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(address), Mask: net.CIDRMask(24, 32)}})
}

// addInterfaces comes before a software driver's link, so that its device is born with its GID.
// That gets a veth, because the kernel logs a warning at each query of a port whose
// interface has no speed, as a dummy has none.
func addInterfaces(forSoftLink bool) error {
	if err := up("lo"); err != nil || !forSoftLink {
		return err
	}
	if err := loadModules(agentpb.SoftLinkModules...); err != nil {
		return err
	}
	pair := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: softInterface}, PeerName: "soft1"}
	return errors.Join(netlink.LinkAdd(pair), up(pair.PeerName), up(pair.Name), addAddress(pair))
}

// configure gives an adapter's own interface the address, and room for the largest RDMA packet.
func configure(name string) error {
	const jumboMTU = 4200
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	// The interface outlives a reload of the RDMA driver alone.
	if err := addAddress(link); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return errors.Join(netlink.LinkSetMTU(link, jumboMTU), up(name))
}

func awaitActiveDevice(ctx context.Context) (string, error) {
	dir, err := awaitFile(ctx, "/sys/class/infiniband/*")
	if err != nil {
		return "", err
	}
	interfaces, _ := os.ReadDir(dir + "/device/net") // Only an Ethernet adapter has any.
	if len(interfaces) > 0 {
		if err := configure(interfaces[0].Name()); err != nil {
			return "", fmt.Errorf("bring up %s: %w", interfaces[0].Name(), err)
		}
	}
	return filepath.Base(dir), until(ctx, func() bool {
		state, _ := os.ReadFile(dir + "/ports/1/state")
		return strings.Contains(string(state), "ACTIVE") && (len(interfaces) == 0 || hasAddress(dir))
	})
}

// hasAddress reports whether the address has become a GID of RoCE v2, which a worker sees to.
func hasAddress(deviceDir string) bool {
	const gid, searched = "0000:0000:0000:0000:0000:ffff:c000:0201", 8
	for index := range searched {
		found, _ := os.ReadFile(fmt.Sprint(deviceDir, "/ports/1/gids/", index))
		version, _ := os.ReadFile(fmt.Sprint(deviceDir, "/ports/1/gid_attrs/types/", index))
		if strings.HasPrefix(string(found), gid) && strings.Contains(string(version), "v2") {
			return true
		}
	}
	return false
}
