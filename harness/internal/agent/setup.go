package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/nldev"
)

// address is on a link whose both ends are in the guest.
const address = "192.0.2.1"

func (a *agent) Setup(ctx context.Context, request *agentpb.SetupRequest) (*agentpb.Machine, error) {
	if err := loadModules(append(request.GetModules(), agentpb.VerbsModules...)...); err != nil {
		return nil, err
	}
	if linkType := request.GetLinkType(); linkType != "" {
		if err := addSoftLink(linkType); err != nil {
			return nil, fmt.Errorf("add an RDMA link of type %s: %w", linkType, err)
		}
	}
	device, err := awaitActiveDevice(ctx)
	if err != nil {
		return nil, err
	}
	if a.tracker, err = nldev.Open(device); err != nil {
		return nil, err
	}
	var system unix.Utsname
	err = unix.Uname(&system)
	return &agentpb.Machine{Kernel: unix.ByteSliceToString(system.Release[:]), Device: device, Cpus: uint32(runtime.NumCPU())}, err
}

// addSoftLink gives the interface its address first, so that the device is born
// with its GID. It is a veth, because the kernel logs a warning at each query of
// a port whose interface has no speed, as a dummy has none.
func addSoftLink(linkType string) error {
	if err := loadModules(agentpb.SoftLinkModules...); err != nil {
		return err
	}
	pair := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "soft0"}, PeerName: "soft1"}
	up := func(name string) error {
		return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}})
	}
	return errors.Join(
		netlink.LinkAdd(pair),
		up("lo"), up(pair.PeerName), up(pair.Name),
		netlink.AddrAdd(pair, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(address), Mask: net.CIDRMask(24, 32)}}),
		netlink.RdmaLinkAdd(linkType+"0", linkType, pair.Name),
	)
}

func awaitActiveDevice(ctx context.Context) (string, error) {
	dir, err := awaitFile(ctx, "/sys/class/infiniband/*")
	if err != nil {
		return "", err
	}
	return filepath.Base(dir), until(ctx, func() bool {
		state, _ := os.ReadFile(dir + "/ports/1/state")
		return strings.Contains(string(state), "ACTIVE")
	})
}
