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
	tracing   bool
	struck    *wire.Point
	memory    memoryMonitor
	emulation emulation
}

// NewVM returns a lab that has not booted yet. It takes over vm, and its guests end with ctx.
func NewVM(ctx context.Context, vm *target.VM) *VM { return &VM{ctx: ctx, vm: vm} }

// Stack says what the guest runs.
func (l *VM) Stack() report.Stack {
	stack := report.Stack{
		Evidence: "software", Kernel: l.Guest.Machine.GetKernel(), RDMACore: l.vm.RDMACore.Version, Device: l.Guest.Machine.GetDevice(),
		Accelerator: string(l.vm.Accelerator), Monitors: l.Guest.Machine.GetMonitors(),
		Modules: l.vm.Config.Modules, RDMACoreDir: l.vm.Config.RDMACore, Unmodelled: l.emulation.lacked,
	}
	if l.Guest.Device != nil {
		stack.Evidence = report.EmulatedEvidence
	}
	if l.SoftDevice() != nil {
		stack.Monitors = append(slices.Clip(stack.Monitors), deviceMonitor)
	}
	return stack
}

// Device is what the guest's first plugin process reported, with nothing switched off.
func (l *VM) Device() *wire.Device { return l.device }

// Scale is the guest's.
func (l *VM) Scale(d time.Duration) time.Duration { return l.Guest.Scale(d) }

// Boot starts a guest with no plugin in it.
func (l *VM) Boot() (err error) {
	l.Guest, err = l.vm.Boot(l.ctx)
	l.plugins, l.squeezed, l.baseline, l.emulation = map[string]*target.Plugin{}, false, nil, emulation{}
	if err == nil {
		err = l.noteLoad()
	}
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
	l.Guest.Release()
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
	device, err := probe(l.Guest.Machine.GetDevice(), func(ops []*wire.Op) ([]*wire.Result, error) { return l.execute(plugin, ops) })
	if err != nil {
		return nil, fmt.Errorf("open %s in the guest: %w\n%s", l.Guest.Machine.GetDevice(), err, plugin.Stderr.Take())
	}
	if l.baseline == nil {
		l.device = device
		return plugin, l.takeBaseline()
	}
	census, err := l.Census()
	l.baseline.Processes[plugin.Pid] = census.GetProcesses()[plugin.Pid]
	return plugin, err
}

func (l *VM) takeBaseline() (err error) {
	if err := l.warmUp(); err != nil {
		return err
	}
	if l.SoftDevice() != nil {
		state, err := l.deviceState(false)
		if l.emulation.baseline = deviceCensus(state); err != nil {
			return err
		}
	}
	l.baseline, err = l.Census()
	return err
}

// warmUp registers a page. At a first registration, a driver may make queues of its own for good.
func (l *VM) warmUp() error {
	const context, pd, mr = 1, 2, 3
	results, err := l.Execute(Main, wire.StopOnFailure(
		wire.On(context, &wire.Open{Device: l.device.GetName()}), wire.On(pd, &wire.AllocPd{Context: context}), wire.On(mr, &wire.RegMr{Pd: pd, Length: 1}),
		wire.On(mr, &wire.Destroy{}), wire.On(pd, &wire.Destroy{}), wire.On(context, &wire.Destroy{})))
	if err == nil && results[len(results)-1].Failed() {
		err = fmt.Errorf("registering a first page failed with %s", results[len(results)-1].Cause())
	}
	return err
}

// Execute runs a batch in a plugin process of the guest.
func (l *VM) Execute(process string, ops []*wire.Op) ([]*wire.Result, error) {
	plugin, err := l.plugin(process)
	if err != nil {
		return nil, err
	}
	return executeRefusing(l, ops, func(ops []*wire.Op) ([]*wire.Result, error) {
		results, err := l.execute(plugin, ops)
		if err != nil && status.Code(err) != codes.Unimplemented {
			err = l.diagnose(plugin, err)
		}
		return results, err
	})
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
	delete(l.baseline.GetProcesses(), plugin.Pid)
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
