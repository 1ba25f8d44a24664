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

// address is on a dummy interface, the guest's only one besides loopback.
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
// with its GID.
func addSoftLink(linkType string) error {
	if err := loadModule(agentpb.SoftLinkModules[0], "numdummies=0"); err != nil {
		return err
	}
	dummy := &netlink.Dummy{LinkAttrs: netlink.LinkAttrs{Name: "soft0", Flags: net.FlagUp}}
	return errors.Join(
		netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}}),
		netlink.LinkAdd(dummy),
		netlink.AddrAdd(dummy, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(address), Mask: net.CIDRMask(24, 32)}}),
		netlink.RdmaLinkAdd(linkType+"0", linkType, dummy.Name),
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
