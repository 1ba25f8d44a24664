package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// single is the [Lab] of one target.
type single struct {
	ctx    context.Context
	target target.Target
	watch  *monitor.Watch
	info   Info
	// machine is the one that runs, or else the last that did.
	machine target.Instance
	// plugins is nil while no machine runs.
	plugins map[string]target.Plugin
	// watched says that the monitors have started on this machine.
	watched bool
	// settings are those of the device that the driver has seen.
	settings *wire.DeviceSettings
	// tracing says that each guest is to note the points that are made to fail.
	tracing bool
	// keeps says that a machine which has had its turn runs on until the next is needed, and lingers that one does.
	keeps, lingers bool
	disruptions
	// isScarred says that a change of the link has done what only a new device mends.
	isScarred bool
}

// New returns a lab that has not started its target yet. It takes the target over, which ends with ctx.
func New(ctx context.Context, t target.Target) Lab { return newSingle(ctx, t) }

func newSingle(ctx context.Context, t target.Target) *single {
	return &single{ctx: ctx, target: t, watch: monitor.NewWatch()}
}

// Boot returns a lab whose machine runs, with no plugin on it, for a program of the user's. It
// is to be closed whatever the error. The findings are those of a [DriverError].
func Boot(ctx context.Context, t target.Target) (Lab, []report.Finding, error) {
	l := newSingle(ctx, t)
	if err := l.start(); err != nil {
		return l, l.watch.Take().Findings, err
	}
	l.info.Cover.Credit(cover.Loading)
	return l, nil, nil
}

func (l *single) Info() Info {
	info := l.info
	info.Stack.Unchecked = l.watch.Unchecked
	return info
}

func (l *single) Leaks() Leaks                    { return l }
func (l *single) Count() (*agentpb.Counts, error) { return l.watch.Count() }
func (l *single) CheckObjects() error             { return l.watch.CheckObjects() }

func (l *single) Execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	plugin, err := l.plugin(process)
	if err != nil {
		return nil, err
	}
	if l.hasLost {
		batch = markLoss(batch)
	}
	results, err := ops.InParts(batch, refusedApart, func(part []*wire.Op) ([]*wire.Result, error) {
		if isRefused(part[0]) {
			return l.refuseDuring(part[0], plugin.Execute)
		}
		return plugin.Execute(part)
	})
	l.watch.CheckLocks(batch, results)
	return results, err
}

// plugin returns the named process, starting it if it does not run. A process serves
// later specs too, since starting one takes as long as a spec.
func (l *single) plugin(name string) (target.Plugin, error) {
	if plugin := l.plugins[name]; plugin != nil {
		return plugin, nil
	}
	plugin, err := l.target.StartPlugin(name)
	if err != nil {
		return nil, err
	}
	l.plugins[name] = plugin
	if l.watched && l.machine.Simulated {
		return plugin, nil
	}
	// This also has the library make its once-only allocations before the baseline.
	wanted := l.machine.Stack.Device
	device, err := target.Probe(&wire.Open{Device: wanted}, plugin.Execute)
	if err != nil {
		stderr := plugin.Stderr()
		return nil, fmt.Errorf("open %s in %s: %w\n%s", cmp.Or(wanted, "the device"), l.machine.Name,
			l.blameRefusal(err, stderr), stderr)
	}
	if l.watched {
		return plugin, l.watch.AddProcess()
	}
	l.info.Device, l.info.Stack.Device, l.watched = device, cmp.Or(wanted, device.GetName()), true
	if l.info.Stack.InKernel {
		l.info.Stack.SRQPool = cmp.Or(device.GetSrqPool(), report.ReferencePool)
		if device.GetLimits().GetMaxFastRegPageListLen() == 0 {
			return nil, fmt.Errorf("--stack kernel registers memory as the kernel's consumers do, and %s has no "+
				"fast registration", device.GetName())
		}
	}
	if err := l.warmUp(); err != nil {
		return nil, err
	}
	if err := l.findLacks(); err != nil {
		return nil, err
	}
	return plugin, l.watch.Start()
}

func (l *single) inMain(batch []*wire.Op) ([]*wire.Result, error) { return l.Execute(Main, batch) }

// warmUp registers a page. At a first registration, a real driver may make queues of its own for good.
func (l *single) warmUp() error {
	// A spec may still hold what it had of a device that was lost.
	const context, pd, mr = math.MaxUint32, math.MaxUint32 - 1, math.MaxUint32 - 2
	if l.machine.Simulated {
		return nil
	}
	_, err := target.MustAll(l.inMain, wire.On(context, &wire.Open{Device: l.info.Device.GetName()}),
		wire.On(pd, &wire.AllocPd{Context: context}), wire.On(mr, &wire.RegMr{Pd: pd, Length: 1}),
		wire.On(mr, &wire.Destroy{}), wire.On(pd, &wire.Destroy{}), wire.On(context, &wire.Destroy{}))
	if err != nil {
		return fmt.Errorf("register a first page: %w", l.blameRefusal(err, ""))
	}
	return nil
}

// settingsOfMachine are the errors that a real machine's permissions and limits can be behind.
var settingsOfMachine = []wire.Errno{wire.Errno_EPERM, wire.Errno_EACCES, wire.Errno_ENOENT, wire.Errno_ENODEV,
	wire.Errno_ENOMEM, wire.Errno_EAGAIN}

// blameRefusal leaves a finding for a device that refused to be opened, or to take a first page.
func (l *single) blameRefusal(err error, stderr string) error {
	refused, isRefusal := errors.AsType[target.Refusal](err)
	if !isRefusal || (l.machine.Real && slices.Contains(settingsOfMachine, refused.Cause)) {
		return err
	}
	l.watch.NoteUnusable("the device is unusable: "+refused.Error(), stderr)
	return DriverError{Err: err}
}
