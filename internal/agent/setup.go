package agent

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/nldev"
	"github.com/rdmacheck/rdmacheck/internal/base/release"
)

func (a *agent) Setup(ctx context.Context, request *agentpb.SetupRequest) (machine *agentpb.Machine, err error) {
	a.driver, a.loadedAt = request, ticks()
	if err := addInterfaces(request.GetLinkType() != ""); err != nil {
		return nil, fmt.Errorf("add a network interface: %w", err)
	}
	machine = &agentpb.Machine{Kernel: release.Kernel(), Cpus: uint32(runtime.NumCPU()), Cgroups: true,
		MemoryBytes: totalMemory()}
	if machine.Device, err = a.loadDriver(ctx); err != nil {
		return nil, err
	}
	if a.monitors, err = a.workingMonitors(); err != nil {
		return nil, err
	}
	machine.Monitors = a.monitors
	machine.FailNth, err = a.prepareInjection()
	return machine, err
}

// loadDriver gives the status FailedPrecondition if the driver is there, and refuses.
func (a *agent) loadDriver(ctx context.Context) (device string, err error) {
	for _, module := range slices.Concat(a.driver.GetModules(), agentpb.VerbsModules) {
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
	}
	if device, err = awaitActiveDevice(ctx); err != nil {
		return "", err
	}
	a.tracker, err = nldev.Open(device)
	return device, err
}

// Reload gives the error number if a module stays in use.
func (a *agent) Reload(ctx context.Context, request *agentpb.ReloadRequest) (*agentpb.Outcome, error) {
	if linkType := a.driver.GetLinkType(); linkType != "" {
		if err := netlink.RdmaLinkDel(linkType + "0"); err != nil {
			return nil, fmt.Errorf("delete the RDMA link: %w", err)
		}
	}
	a.tracker.Close()
	a.tracker, a.symbols = nil, nil
	loaded, err := readLayout()
	if err != nil {
		return nil, err
	}
	outcome, modules := &agentpb.Outcome{}, a.driver.GetModules()
	if request.GetOnlyLast() {
		modules = modules[max(len(modules)-1, 0):]
	}
	for _, module := range slices.Backward(modules) {
		// One that is built in, or that cannot be unloaded, stays as it is.
		if errors.Is(unloadModule(ctx, module, 10*time.Second), unix.EWOULDBLOCK) {
			outcome.Errno = int32(unix.EWOULDBLOCK)
			break
		}
	}
	if slices.Contains(a.monitors, agentpb.Kmemleak) {
		a.layouts = append(a.layouts, pastLayout{loaded, ticks()})
	}
	_, err = a.loadDriver(ctx)
	return outcome, err
}
