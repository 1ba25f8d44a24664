package lab

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// What is replaced after what:
//
//	the processes  a spec that left objects in them, or a crash in the provider
//	the driver     other settings of the device, too many spare objects in it, a new MAC, or a
//	               blow to a software driver's link, which may have ended its QP1 for good
//	the machine    anything left in the kernel, a program that failed, a hang, a monitor that could
//	               not look, or any finding in the kernel or the device
//
// WARN_ONCE and lockdep stay silent after their first report, and a leak would be blamed on the
// next spec. A simulated machine is new for each spec anyway, so only its own breakdown counts.

// mostSpares is how many unused objects a driver may keep in the device. After
// a spec has filled a table, they would leave the next one no room.
const mostSpares = 256

func (l *single) Ready() (findings []report.Finding, err error) {
	if l.plugins != nil {
		if _, err := l.plugin(Main); err != nil || !l.answers() {
			findings = l.Inspect(InKernel).Findings
		}
	}
	if l.plugins != nil {
		return l.watch.TakeBetweenSpecs(), nil
	}
	if err := l.start(); err != nil {
		return append(findings, l.watch.Take().Findings...), err
	}
	_, err = l.plugin(Main)
	l.machine.Cover.Credit(cover.Loading)
	if err == nil {
		return append(findings, l.watch.TakeBetweenSpecs()...), nil
	}
	inspection := l.Inspect(InKernel)
	if errors.As(inspection.Broken, new(monitor.DeviceError)) {
		return findings, inspection.Broken
	}
	if inspection.Blames() {
		err = DriverError{Err: err}
	}
	return append(findings, inspection.Findings...), err
}

func (l *single) Begin(seed uint64, settings *wire.DeviceSettings) error {
	l.watch.Injected, l.disruptions = nil, disruptions{}
	switch {
	case l.machine.Reset != nil:
		clear(l.plugins)
		return l.machine.Reset(seed, settings)
	case l.machine.SoftDevice == nil && settings != nil:
		return status.Error(codes.Unimplemented,
			"only a device on the software NIC can switch a capability off, or size its tables")
	case l.machine.SoftDevice == nil && l.isScarred:
		return l.renewDevice()
	case l.machine.SoftDevice == nil:
		return nil
	}
	ctx, cancel := l.machine.Deadline(0)
	defer cancel()
	if _, err := l.machine.SoftDevice.Configure(ctx, settings); err != nil {
		return err
	}
	if l.watch.Device.Spares <= mostSpares && !l.isScarred && proto.Equal(settings, l.settings) {
		return nil
	}
	l.settings = settings
	return l.renewDevice()
}

func (l *single) renewDevice() error {
	l.isScarred, l.watch.Device.Spares = false, 0
	if err := l.restartDevice(); err != nil {
		return err
	}
	return l.warmUp()
}

func (l *single) Inspect(left Leftovers) Inspection {
	w := l.watch
	if l.plugins == nil {
		return w.Take()
	}
	if !l.endDisruptions() {
		left = InKernel
	}
	if (left == InProcesses || w.Has(report.ProviderFinding)) && !w.Has(report.HangFinding) {
		l.killPlugins()
	}
	end := w.Check(left != InKernel)
	broken := cmp.Or(end.Broken, end.Lost)
	damaged := !end.Idle || w.HasGaps() || (w.Has(report.DeviceFinding) && w.Device.Harmed) ||
		w.Has(report.KernelFinding, report.LeakFinding, report.ProbeFinding)
	replace := left == InKernel || left == Unknown || broken != nil || (damaged && !l.machine.Simulated)
	if replace {
		l.stop(end.Lost == nil)
	} else if w.Kmemleak.IsOverdue() {
		_ = w.Kmemleak.Scan(w, false) // The specs then wait for a later one.
	}
	inspection := w.Take()
	inspection.Broken, inspection.Replaced, inspection.Number = broken, replace, end.Number
	inspection.Frames, l.disruptions = l.frames, disruptions{}
	return inspection
}

// ScanMemory reloads the driver first, which lets go of whatever only its own lists held, and shows
// what it leaves in an emulated device. It ends the guest, whose leaks a later scan would report again.
func (l *single) ScanMemory() monitor.MemoryScan {
	var unload judge.Observation
	scans := slices.Contains(l.machine.Monitors, agentpb.Kmemleak)
	if l.info.Node != nil && (scans || l.machine.SoftDevice != nil) {
		l.killPlugins()
		failure := l.restartDevice()
		unload = l.Inspect(Nothing).Observation(failure)
		if scans && l.plugins != nil {
			if err := l.watch.Kmemleak.Scan(l.watch, failure == nil); err != nil {
				unload.Gaps = append(unload.Gaps, judge.Gap{Reason: err.Error()})
			}
		}
		l.stop(false)
		l.machine.Cover.Credit(cover.Unloading)
	}
	found := l.watch.Kmemleak.Take()
	found.Unload = unload
	return found
}

func (l *single) Close() {
	l.stop(false)
	l.endLingering()
	l.target.Close()
}

// start gives the lab a machine with no plugin process.
func (l *single) start() error {
	l.endLingering()
	m, err := l.target.Start(l.ctx, l.watch)
	if err != nil {
		return err
	}
	l.machine, l.watch.Source = *m, m.Source
	l.plugins, l.watched, l.settings = map[string]target.Plugin{}, false, nil
	l.watch.Device.Harmed = false
	l.info = Info{
		Stack: m.Stack, Device: l.info.Device, Profile: cmp.Or(m.Profile, &wire.Profile{}), SoftDevice: m.SoftDevice,
		Node: m.Node, Cgroups: m.Cgroups, FailNth: m.FailNth, Slowdown: m.Slowdown, Deadline: m.Deadline,
		Lines: l.watch.Lines, Cover: m.Cover, Modules: m.Modules, Injector: m.Injector, IsSoftware: m.IsSoftware,
	}
	l.info.Stack.Monitors = m.Monitors
	if m.SoftDevice != nil {
		l.info.Stack.Monitors = append(slices.Clip(m.Monitors), agentpb.DeviceMonitor)
	}
	l.info.Stack.Unmodelled, err = l.watch.NoteLoad()
	if err == nil && m.SoftDevice != nil {
		var state *wire.DeviceState
		state, err = l.watch.DeviceState(false)
		l.info.Capabilities, l.info.Disruptions = state.GetCapabilities(), state.GetDisruptions()
	}
	if err == nil && l.tracing {
		_, err = target.Call(m.Node, target.ModuleTime, m.Agent.TraceFailures, nil)
	}
	return err
}

// stop ends the machine, if one runs. The monitors may first ask it what they have yet to learn.
func (l *single) stop(mayAsk bool) {
	if l.plugins == nil {
		return
	}
	l.watch.Stop(mayAsk)
	if l.machine.Real {
		l.killPlugins()
	}
	if l.lingers = l.keeps; !l.lingers {
		l.target.Stop()
	}
	l.plugins, l.info.Node, l.info.SoftDevice = nil, nil, nil
}

func (l *single) answers() bool {
	select {
	case <-l.machine.Done:
		return false
	default:
		return true
	}
}

// killPlugins makes the kernel free whatever a spec has left in them.
func (l *single) killPlugins() {
	if !l.answers() {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(l.plugins)) {
		l.kill(name)()
	}
}

// restartDevice reloads all modules of the manifest, and so has the driver shut the device down.
func (l *single) restartDevice() error {
	// A driver that loads takes long runs of memory.
	if err := l.machine.Node.SetPressure(false); err != nil {
		return err
	}
	return l.reload(AllModules)
}

func (l *single) reload(depth Depth) error {
	if err := l.machine.Node.Unload(depth == RDMAModule); err != nil {
		return err
	}
	return l.load()
}

func (l *single) load() (err error) {
	if err := l.machine.Node.Load(); err != nil {
		return err
	}
	l.info.Stack.Unmodelled, err = l.watch.NoteLoad()
	return err
}
