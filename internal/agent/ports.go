package agent

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/release"
)

func (*agent) Describe(context.Context, *empty) (*agentpb.Host, error) {
	name, err := os.Hostname()
	return &agentpb.Host{Name: name, Kernel: release.Kernel(), Root: os.Geteuid() == 0, BootId: bootID(),
		Guest: fileLists("/proc/cmdline", agentpb.GuestMark), Ports: portsIn("/sys/class/infiniband")}, err
}

func bootID() string { return readAttribute("/proc/sys/kernel/random/boot_id") }

func portsIn(class string) (ports []*agentpb.Port) {
	dirs, _ := filepath.Glob(class + "/*/ports/*")
	for _, dir := range dirs {
		number, _ := strconv.ParseUint(filepath.Base(dir), 10, 8)
		lid, _ := strconv.ParseUint(readAttribute(dir, "lid"), 0, 16)
		_, state, _ := strings.Cut(readAttribute(dir, "state"), ": ")
		ports = append(ports, &agentpb.Port{
			Device: filepath.Base(filepath.Dir(filepath.Dir(dir))), Number: uint32(number), State: state,
			Infiniband: readAttribute(dir, "link_layer") == "InfiniBand", Lid: uint32(lid), Gids: gidsOf(dir),
		})
	}
	return ports
}

func gidsOf(port string) (gids []*agentpb.Gid) {
	// An address vector has one byte for the index.
	const most = 256
	// Some InfiniBand drivers show an unused entry as the subnet's prefix alone.
	unused := netip.MustParseAddr("fe80::")
	entries, _ := os.ReadDir(port + "/gids")
	for index := range min(len(entries), most) {
		name := fmt.Sprint(index)
		value, err := netip.ParseAddr(readAttribute(port, "gids", name))
		if err == nil && !value.IsUnspecified() && value != unused {
			gids = append(gids, &agentpb.Gid{
				Index: uint32(index), Value: value.Unmap().String(),
				RoceV2:    readAttribute(port, "gid_attrs/types", name) == "RoCE v2",
				Interface: readAttribute(port, "gid_attrs/ndevs", name),
			})
		}
	}
	return gids
}

func (a *agent) AwaitGid(ctx context.Context, ip *agentpb.IP) (gid *agentpb.Gid, err error) {
	err = until(ctx, func() bool {
		gid = findGID(a.deviceDir(), ip.GetAddress())
		return gid != nil
	})
	return gid, err
}

// Route connects a UDP socket, which looks up the route and sends nothing.
func (*agent) Route(_ context.Context, to *agentpb.IP) (*agentpb.IP, error) {
	const roce = 4791
	destination, err := netip.ParseAddr(to.GetAddress())
	if err != nil {
		return nil, err
	}
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(destination, roce)))
	if err != nil {
		return &agentpb.IP{}, nil //nolint:nilerr // There is no route.
	}
	defer func() { _ = socket.Close() }()
	return &agentpb.IP{Address: socket.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap().String()}, nil
}
