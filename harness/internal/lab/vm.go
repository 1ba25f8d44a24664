package lab

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/target"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// These are ample on hardware, and [target.Guest.Scale] stretches them.
const (
	probeTimeout  = time.Second
	settleTimeout = time.Second
	choreTime     = 8 * time.Second
)

// VM is the [Lab] of a QEMU guest.
type VM struct {
	// Guest is set by Boot.
	Guest *target.Guest

	ctx      context.Context
	vm       *target.VM
	device   *wire.Device
	plugins  map[string]*target.Plugin
	squeezed bool
	// baseline is the census with no spec running.
	baseline *agentpb.Census
	// log is the kernel's, since the last Inspect.
	log      strings.Builder
	findings findings
	// tracing says that each guest is to note the points that are struck.
	tracing bool
	struck  *wire.Point
	memory  memoryMonitor
}

// NewVM returns a lab that has not booted yet. It takes over vm, and its guests end with ctx.
func NewVM(ctx context.Context, vm *target.VM) *VM { return &VM{ctx: ctx, vm: vm} }

// Stack says what the guest runs. It has no device but the one that a software driver makes.
func (l *VM) Stack() report.Stack {
	return report.Stack{
		Evidence: "software", Kernel: l.Guest.Machine.GetKernel(), RDMACore: l.vm.RDMACore.Version, Device: l.Guest.Machine.GetDevice(),
		Accelerator: string(l.vm.Accelerator), Monitors: l.Guest.Machine.GetMonitors(),
		Modules: l.vm.Config.Modules, RDMACoreDir: l.vm.Config.RDMACore,
	}
}

// Device is what the plugin that was started last reported.
func (l *VM) Device() *wire.Device { return l.device }

// SoftDevice is nil.
func (*VM) SoftDevice() wire.SoftDeviceClient { return nil }

// Scale is the guest's.
func (l *VM) Scale(d time.Duration) time.Duration { return l.Guest.Scale(d) }

// Begin has nothing to do in the guest.
func (l *VM) Begin(_ uint64, settings *wire.DeviceSettings) error {
	l.struck = nil
	if settings != nil {
		return status.Error(codes.Unimplemented, "only a device on the software NIC can switch a capability off")
	}
	return nil
}

// Boot starts a guest with no plugin in it.
func (l *VM) Boot() (err error) {
	l.Guest, err = l.vm.Boot(l.ctx)
	l.plugins, l.squeezed, l.baseline = map[string]*target.Plugin{}, false, nil
	if err == nil && l.tracing {
		err = l.traceFailures()
	}
	return err
}

// Ready boots a guest and starts the plugin, unless the last spec left them fit.
func (l *VM) Ready() (findings []report.Finding, err error) {
	if l.Guest != nil {
		if _, err := l.plugin(Main); err != nil || l.Guest.Alive().Err() != nil {
			findings = l.Inspect(InKernel).Findings
		}
	}
	if l.Guest == nil {
		if err := l.Boot(); err != nil {
			return findings, err
		}
		if _, err := l.plugin(Main); err != nil {
			return append(findings, l.Inspect(InKernel).Findings...), err
		}
	}
	l.readLog()
	more, _ := l.takeEvidence()
	return append(findings, more...), nil
}

// Close ends the guest, and releases its file system.
func (l *VM) Close() {
	l.endGuest()
	l.vm.Close()
}

func (l *VM) endGuest() {
	if l.Guest == nil {
		return
	}
	l.Guest.Close()
	l.memory.loseGuest()
	for _, plugin := range l.plugins {
		plugin.Close()
	}
	l.Guest, l.plugins = nil, nil
}

// plugin returns the named plugin process, starting it if it does not run. A
// process serves later specs too, since starting one takes as long as a spec.
func (l *VM) plugin(name string) (*target.Plugin, error) {
	if plugin := l.plugins[name]; plugin != nil {
		return plugin, nil
	}
	plugin, err := l.Guest.StartPlugin()
	if err != nil {
		return nil, err
	}
	l.plugins[name] = plugin
	// This also has the library make its once-only allocations before the baseline.
	l.device, err = probe(l.Guest.Machine.GetDevice(), func(ops []*wire.Op) ([]*wire.Result, error) { return l.execute(plugin, ops) })
	if err != nil {
		return nil, fmt.Errorf("open %s in the guest: %w\n%s", l.Guest.Machine.GetDevice(), err, plugin.Stderr.Take())
	}
	census, err := l.Census()
	if err != nil {
		return nil, err
	}
	if l.baseline == nil {
		l.baseline = census
	}
	l.baseline.Processes[plugin.Pid] = census.GetProcesses()[plugin.Pid]
	return plugin, nil
}

// Execute runs a batch in a plugin process of the guest.
func (l *VM) Execute(process string, ops []*wire.Op) ([]*wire.Result, error) {
	plugin, err := l.plugin(process)
	if err != nil {
		return nil, err
	}
	results, err := l.execute(plugin, ops)
	if err != nil && status.Code(err) != codes.Unimplemented {
		err = l.diagnose(plugin, err)
	}
	return results, err
}

func (l *VM) execute(plugin *target.Plugin, ops []*wire.Op) ([]*wire.Result, error) {
	ctx, cancel := l.Deadline(allowance(l, ops))
	defer cancel()
	reply, err := plugin.Execute(ctx, &wire.Batch{Ops: ops})
	if err != nil {
		return nil, err
	}
	return resultsOf(ops, reply)
}

// Kill sends SIGKILL through the agent.
func (l *VM) Kill(process string) (wait func()) {
	if plugin := l.plugins[process]; plugin != nil {
		plugin.Kill()
	}
	return func() { l.reap(process) }
}

// Deadline bounds one call into the guest, which may rightly wait for extra.
func (l *VM) Deadline(extra time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(l.ctx, l.Guest.Scale(callTimeout)+extra)
}

// ChoreDeadline bounds a call that fills memory or loads modules.
func (l *VM) ChoreDeadline() (context.Context, context.CancelFunc) {
	return l.Deadline(l.Guest.Scale(choreTime))
}

// Squeeze keeps the guest's memory at the reclaim watermark, or lets go of it.
func (l *VM) Squeeze(on bool) error {
	if on == l.squeezed {
		return nil
	}
	ctx, cancel := l.ChoreDeadline()
	defer cancel()
	_, err := l.Guest.Agent.Squeeze(ctx, &agentpb.SqueezeRequest{On: on})
	l.squeezed = on
	return err
}

// reap waits for a plugin process that was killed. One that does not end is
// stuck in the kernel, which is a finding.
func (l *VM) reap(name string) {
	plugin := l.plugins[name]
	if plugin == nil {
		return
	}
	if !l.awaitEnd(plugin) {
		if threads, err := l.threads(plugin.Pid); err == nil {
			l.noteHang(threads, "a killed plugin process did not end")
		}
	}
	plugin.Close()
	delete(l.plugins, name)
}

// awaitEnd reports whether the process ended within the time of one call.
func (l *VM) awaitEnd(plugin *target.Plugin) bool {
	ctx, cancel := l.Deadline(0)
	defer cancel()
	select {
	case <-plugin.Done():
		return true
	case <-ctx.Done():
		return false
	}
}

// killPlugins makes the kernel free whatever a failed spec left.
func (l *VM) killPlugins() {
	for _, name := range slices.Sorted(maps.Keys(l.plugins)) {
		l.Kill(name)()
	}
}
