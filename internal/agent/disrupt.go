package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/nldev"
	"github.com/rdmacheck/rdmacheck/internal/verbs/kernel/module"
)

const (
	verbsDevices = "/sys/class/infiniband_verbs/uverbs*"
	// linger is how many seconds our module gives its users to let go of a device that is being removed.
	linger = "/sys/module/" + module.Name + "/parameters/linger"
)

// A loss is that of a guest's RDMA device, from before it until another has come.
type loss struct {
	// device and verbs tell the old one's folders from the new one's, which have the same names.
	device, verbs folder
	// function and driver are the folders of the PCI function and its driver, if there is one.
	function, driver string
	// removed gets the outcome of a removal of ours, and is nil if there is none.
	removed chan error
}

type folder struct {
	path string
	info fs.FileInfo
}

func findFolder(pattern string) (folder, error) {
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		return folder{}, fmt.Errorf("there is no %s", pattern)
	}
	info, err := os.Stat(paths[0])
	return folder{paths[0], info}, err
}

func (f folder) isGone() bool {
	now, err := os.Stat(f.path)
	return err != nil || !os.SameFile(now, f.info)
}

func (a *agent) ExpectLoss(context.Context, *empty) (_ *empty, err error) {
	l := &loss{}
	if l.device, err = findFolder(devices); err != nil {
		return nil, err
	}
	if l.verbs, err = findFolder(verbsDevices); err != nil {
		return nil, err
	}
	if a.loss = l; a.driver.GetLinkType() == "" {
		l.function, _ = filepath.EvalSymlinks(l.device.path + "/device")
		l.driver, _ = filepath.EvalSymlinks(l.function + "/driver")
		err = recoverAlways(filepath.Base(l.function))
	}
	return nil, errors.Join(err, setLinger(time.Minute))
}

func setLinger(d time.Duration) error {
	if err := writeExisting(linger, fmt.Sprint(d.Seconds()), 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (a *agent) Disrupt(ctx context.Context, d *wire.Disruption) (*empty, error) {
	if a.machine != nil {
		return nil, unsupported("%s is only for a guest", d.GetKind().Name())
	}
	if d.GetKind() == wire.Disruption_SLOW_LOOKUPS {
		return nil, loadModule(agentpb.Staller, "")
	}
	if !d.GetKind().LosesDevice() {
		return nil, a.disruptLink(ctx, d)
	}
	// The interface may go too. Only a churn of addresses can do without it.
	for kind, restore := range a.restorers {
		if kind != wire.Disruption_ADDRESS_CHURN {
			recovery, err := restore()
			a.restorers[kind] = func() (*agentpb.Recovery, error) { return recovery, err }
		}
	}
	if d.GetKind() == wire.Disruption_UNLOAD {
		noteGone, err := a.noteLayout()
		if err != nil {
			return nil, err
		}
		defer noteGone()
	}
	l := a.loss
	if remove := a.removal(d.GetKind(), l); remove != nil {
		l.removed = make(chan error, 1)
		go func() { l.removed <- remove() }()
	}
	// Our module is told before uverbs is, and then keeps that waiting.
	inKernel := readAttribute(linger) != ""
	return nil, until(ctx, func() bool { return inKernel || l.verbs.isGone() || l.hasFailed() })
}

func (l *loss) hasFailed() bool {
	select {
	case err := <-l.removed:
		l.removed <- err
		return err != nil
	default:
		return false
	}
}

// removal is nil for a reset that is the device's own. It may not return until the device's users have let go.
func (a *agent) removal(kind wire.Disruption_Kind, l *loss) func() error {
	isSoft, name, modules := l.function == "", a.device, a.driver.GetModules()
	return map[wire.Disruption_Kind]func() error{
		wire.Disruption_FUNCTION_RESET: func() error { return write(l.function+"/reset", "1") },
		wire.Disruption_SURPRISE_REMOVAL: func() error {
			// A hot-plug controller would mark the function as gone, and this machine has none. So a driver that
			// watches its device gets the time to see that for itself.
			const toNotice = 4 * time.Second
			ctx, cancel := withRest(context.Background(), toNotice)
			defer cancel()
			_ = until(ctx, l.verbs.isGone)
			return write(l.function+"/remove", "1")
		},
		wire.Disruption_UNBIND: func() error {
			if isSoft {
				return netlink.RdmaLinkDel(name)
			}
			return write(l.driver+"/unbind", filepath.Base(l.function))
		},
		wire.Disruption_UNLOAD: func() error {
			if isSoft {
				if err := netlink.RdmaLinkDel(name); err != nil {
					return err
				}
			}
			return unloadModule(context.Background(), modules[len(modules)-1], time.Minute)
		},
		wire.Disruption_NETDEV_DELETION:    deleteInterfaces,
		wire.Disruption_NAMESPACE_DELETION: func() error { return deleteWithNamespace(a.driver.GetLinkType()) },
	}[kind]
}

func (a *agent) AwaitRemoval(ctx context.Context, _ *empty) (*empty, error) {
	if a.loss.removed == nil {
		return nil, nil
	}
	select {
	case err := <-a.loss.removed:
		a.loss.removed = nil
		return nil, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (a *agent) Recover(ctx context.Context, request *agentpb.RecoverRequest) (*agentpb.Recovery, error) {
	kind := request.GetKind()
	if kind == wire.Disruption_SLOW_LOOKUPS {
		stalls, err := strconv.ParseUint(readAttribute("/sys/module/"+agentpb.Staller+"/parameters/stalls"), 10, 64)
		return &agentpb.Recovery{Strikes: stalls}, errors.Join(err, unloadModule(ctx, agentpb.Staller, time.Second))
	}
	if !kind.LosesDevice() {
		return a.restoreLink(ctx, kind)
	}
	if request.GetLost() {
		if err := a.bringBack(ctx, request, a.loss); err != nil {
			return nil, err
		}
	}
	return &agentpb.Recovery{Strikes: 1}, setLinger(0)
}

func (a *agent) bringBack(ctx context.Context, request *agentpb.RecoverRequest, l *loss) (err error) {
	if err := until(ctx, l.device.isGone); err != nil {
		return err
	}
	switch kind := request.GetKind(); {
	case request.GetRetries():
		err = a.loadUntilADeviceComes(ctx)
	case kind == wire.Disruption_SURPRISE_REMOVAL:
		err = write("/sys/bus/pci/rescan", "1")
	case kind == wire.Disruption_UNBIND && l.function != "":
		err = write(l.driver+"/bind", filepath.Base(l.function))
	case kind == wire.Disruption_NETDEV_DELETION, kind == wire.Disruption_NAMESPACE_DELETION:
		// The old pair may still be on its way out.
		_ = until(ctx, func() bool {
			err = addInterfaces(true)
			return !errors.Is(err, unix.EEXIST)
		})
	}
	if err != nil {
		return fmt.Errorf("bring the device back: %w", err)
	}
	old := a.tracker
	if _, err := a.loadDriver(ctx, 0); err != nil {
		return err
	}
	old.Close()
	return nil
}

func (a *agent) loadUntilADeviceComes(ctx context.Context) error {
	modules := a.driver.GetModules()
	for last := modules[len(modules)-1]; ; {
		if err := loadModule(last, a.driver.GetParameters()[last]); err != nil {
			return err
		}
		soon, cancel := withRest(ctx, time.Second)
		_, absent := awaitFile(soon, devices)
		if cancel(); absent == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		if err := unloadModule(ctx, last, time.Minute); err != nil {
			return err
		}
	}
}

// openTracker waits for all of a device that has just come. Its driver may still be at work, in a worker.
func (a *agent) openTracker(ctx context.Context, dir string) (*nldev.Tracker, error) {
	if _, err := awaitFile(ctx, verbsDevices); err != nil {
		return nil, err
	}
	// This takes the lock under which a driver recovers.
	if function, err := filepath.EvalSymlinks(dir + "/device"); err == nil && a.loss != nil && a.loss.function != "" {
		if err := recoverAlways(filepath.Base(function)); err != nil {
			return nil, err
		}
	}
	return nldev.Open(filepath.Base(dir))
}
