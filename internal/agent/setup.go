package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/release"
)

func (a *agent) Setup(ctx context.Context, request *agentpb.SetupRequest) (machine *agentpb.Machine, err error) {
	a.driver, a.loadedAt = request, ticks()
	if err := addInterfaces(request.GetLinkType() != ""); err != nil {
		return nil, fmt.Errorf("add a network interface: %w", err)
	}
	machine = &agentpb.Machine{Kernel: release.Kernel(), Cpus: uint32(runtime.NumCPU()), Cgroups: true,
		MemoryBytes: totalMemory()}
	if machine.Interface, err = a.loadDriver(ctx, 0); err != nil {
		return nil, err
	}
	machine.Device = a.device
	if a.monitors, err = a.workingMonitors(); err != nil {
		return nil, err
	}
	machine.Monitors = a.monitors
	machine.FailNth, err = a.prepareInjection()
	return machine, err
}

// loadDriver gives the interface with the device's address, if there is one. Its error has the status
// FailedPrecondition if the driver is there, and refuses.
func (a *agent) loadDriver(ctx context.Context, rest time.Duration) (netdev string, err error) {
	for _, module := range slices.Concat(a.driver.GetModules(), agentpb.VerbsModules, a.driver.GetClients()) {
		if err := loadModule(module, a.driver.GetParameters()[module]); errors.Is(err, errNoModule) {
			return "", err
		} else if err != nil {
			return "", status.Error(codes.FailedPrecondition, err.Error())
		}
	}
	if linkType := a.driver.GetLinkType(); linkType != "" {
		if err := netlink.RdmaLinkAdd(linkType+"0", linkType, softInterface); err != nil {
			return "", status.Errorf(codes.FailedPrecondition, "add an RDMA link of type %s: %v", linkType, err)
		}
		netdev = softInterface
	}
	// A probe is all but always over when its module has loaded, and a link takes longer.
	soon, cancel := withRest(ctx, rest/10)
	defer cancel()
	if _, err := awaitFile(soon, devices); err != nil {
		return "", err
	}
	ctx, cancel = withRest(ctx, rest)
	defer cancel()
	device, adapter, err := awaitActiveDevice(ctx, netdev != "")
	if err != nil {
		return "", err
	}
	a.device, a.netdev = device, cmp.Or(netdev, adapter)
	a.tracker, err = a.openTracker(ctx, a.deviceDir())
	return a.netdev, err
}

func (a *agent) Load(ctx context.Context, request *agentpb.LoadRequest) (*empty, error) {
	_, err := a.loadDriver(ctx, time.Duration(request.GetRestNs()))
	return nil, err
}

func (a *agent) Unload(ctx context.Context, request *agentpb.UnloadRequest) (*agentpb.Outcome, error) {
	linkType := a.driver.GetLinkType()
	if _, err := os.Stat(filepath.Join(filepath.Dir(devices), linkType+"0")); err == nil {
		if err := netlink.RdmaLinkDel(linkType + "0"); err != nil {
			return nil, fmt.Errorf("delete the RDMA link: %w", err)
		}
	}
	if a.tracker != nil {
		a.tracker.Close()
	}
	a.tracker = nil
	noteGone, err := a.noteLayout()
	if err != nil {
		return nil, err
	}
	defer noteGone()
	outcome, modules := &agentpb.Outcome{}, a.driver.GetModules()
	if request.GetOnlyLast() {
		modules = modules[max(len(modules)-1, 0):]
	} else {
		// What their own tables have lost shows only once those have gone. One that is in use stays.
		for _, client := range a.driver.GetClients() {
			_ = unloadModule(ctx, client, 0)
		}
	}
	for _, module := range slices.Backward(modules) {
		if slices.Contains(a.driver.GetShared(), module) {
			continue
		}
		// One that is built in, or that cannot be unloaded, stays as it is.
		if errors.Is(unloadModule(ctx, module, 10*time.Second), unix.EWOULDBLOCK) {
			outcome.Errno = int32(unix.EWOULDBLOCK)
			break
		}
	}
	return outcome, nil
}

// noteLayout comes before modules are unloaded, and what it returns after that.
func (a *agent) noteLayout() (noteGone func(), err error) {
	a.symbols = nil
	loaded, err := readLayout()
	return func() {
		if slices.Contains(a.monitors, agentpb.Kmemleak) {
			a.layouts = append(a.layouts, pastLayout{loaded, ticks()})
		}
	}, err
}
