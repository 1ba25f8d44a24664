package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// These are ample on hardware, and [target.Node.Scale] stretches them.
const (
	probeTimeout  = time.Second
	settleTimeout = time.Second
	choreTime     = 8 * time.Second
)

// A site is where a real kernel runs.
type site interface {
	// start gives a node with no plugin on it.
	start(context.Context) (*target.Node, error)
	// release is for when a spec has left the node unfit, or the last one has ended.
	release(*target.Node)
	// run has the site's say in a batch of the named process.
	run(process string, ops []*wire.Op, execute runner) ([]*wire.Result, error)
	// owns reports whether a report in the kernel's log is any of our business.
	owns(incident string) bool
	describe(*report.Stack)
	close()
}

// Real is the [Lab] of a real kernel, in a guest or on a machine.
type Real struct {
	ctx     context.Context
	site    site
	profile *wire.Profile
	// node is set by Boot.
	node     *target.Node
	device   *wire.Device
	plugins  map[string]*target.Plugin
	squeezed bool
	// baseline is the census with no spec running.
	baseline *agentpb.Counts
	// log is the kernel's, since the last Inspect.
	log      strings.Builder
	findings findings
	// stuck says that a process has not ended when it was killed.
	stuck bool
	// silent says that the node has stopped answering, although it has not ended.
	silent bool
	// tracing says that each guest is to note the points that are struck.
	tracing   bool
	struck    *wire.Point
	memory    memoryMonitor
	emulation emulation
}

// Node is nil while there is none.
func (l *Real) Node() *target.Node { return l.node }

// Stack says what the node runs.
func (l *Real) Stack() report.Stack {
	stack := report.Stack{
		Evidence: report.SoftwareEvidence, Kernel: l.node.Machine.GetKernel(), Device: l.node.Machine.GetDevice(),
		Monitors: l.node.Machine.GetMonitors(), Unmodelled: l.emulation.lacked,
	}
	l.site.describe(&stack)
	if l.node.Device != nil {
		stack.Evidence = report.EmulatedEvidence
	}
	if l.SoftDevice() != nil {
		stack.Monitors = append(slices.Clip(stack.Monitors), agentpb.DeviceMonitor)
	}
	return stack
}

// Device is what the node's first plugin process reported, with nothing switched off.
func (l *Real) Device() *wire.Device { return l.device }

// Scale is the node's.
func (l *Real) Scale(d time.Duration) time.Duration { return l.node.Scale(d) }

// Boot starts a node with no plugin in it.
func (l *Real) Boot() (err error) {
	l.node, err = l.site.start(l.ctx)
	l.plugins, l.squeezed, l.baseline, l.emulation = map[string]*target.Plugin{}, false, nil, emulation{}
	if err = l.blameBoot(err); err == nil {
		err = l.noteLoad()
	}
	if err == nil && l.tracing {
		err = l.traceFailures()
	}
	return err
}

// Start is Boot for a lab that is never made ready. The findings are those of a [DriverError].
func (l *Real) Start() ([]report.Finding, error) {
	if err := l.Boot(); err != nil {
		return l.takeEvidence().Findings, err
	}
	return nil, nil
}

// Ready starts a node and starts the plugin, unless the last spec left them fit.
func (l *Real) Ready() (findings []report.Finding, err error) {
	if l.node != nil {
		if _, err := l.plugin(Main); err != nil || l.node.Alive().Err() != nil {
			findings = l.Inspect(InKernel).Findings
		}
	}
	if l.node == nil {
		if more, err := l.Start(); err != nil {
			return append(findings, more...), err
		}
		if _, err := l.plugin(Main); err != nil {
			inspection := l.Inspect(InKernel)
			if errors.As(inspection.Broken, new(monitor.DeviceError)) {
				return findings, inspection.Broken
			}
			if inspection.ended != nil {
				err = DriverError{err}
			}
			return append(findings, inspection.Findings...), err
		}
	}
	l.readLog()
	inspection := l.takeEvidence()
	// What a monitor has missed may be the next spec's too.
	l.findings.blind = inspection.Blind
	return append(findings, inspection.Findings...), nil
}

// Close ends the node for good.
func (l *Real) Close() {
	l.endNode()
	l.site.close()
}

func (l *Real) endNode() {
	if l.node == nil {
		return
	}
	l.site.release(l.node)
	l.memory.loseGuest(nil)
	for _, plugin := range l.plugins {
		plugin.Close()
	}
	l.node, l.plugins = nil, nil
}

// plugin returns the named plugin process, starting it if it does not run. A
// process serves later specs too, since starting one takes as long as a spec.
func (l *Real) plugin(name string) (*target.Plugin, error) {
	if plugin := l.plugins[name]; plugin != nil {
		return plugin, nil
	}
	plugin, err := l.node.StartPlugin()
	if err != nil {
		return nil, err
	}
	l.plugins[name] = plugin
	// This also has the library make its once-only allocations before the baseline.
	device, err := target.Probe(&wire.Open{Device: l.node.Machine.GetDevice()}, func(ops []*wire.Op) ([]*wire.Result,
		error) {
		return l.Execute(name, ops)
	})
	if err != nil {
		stderr := plugin.Stderr.Take()
		return nil, fmt.Errorf("open %s in %s: %w\n%s", l.node.Machine.GetDevice(), l.node.Name,
			l.blameOpen(err, stderr), stderr)
	}
	if l.baseline == nil {
		l.device = device
		return plugin, l.takeBaseline()
	}
	census, err := l.Count()
	l.baseline.Processes[plugin.Pid] = census.GetProcesses()[plugin.Pid]
	return plugin, err
}

func (l *Real) takeBaseline() (err error) {
	if err := l.warmUp(); err != nil {
		return err
	}
	if err := findRC(l); err != nil {
		return err
	}
	if l.SoftDevice() != nil {
		state, err := l.deviceState(false)
		if l.emulation.baseline = deviceCounts(state); err != nil {
			return err
		}
	}
	l.baseline, err = l.Count()
	return err
}

// warmUp registers a page. At a first registration, a driver may make queues of its own for good.
func (l *Real) warmUp() error {
	const context, pd, mr = 1, 2, 3
	_, err := target.MustAll(func(ops []*wire.Op) ([]*wire.Result, error) { return l.Execute(Main, ops) },
		wire.On(context, &wire.Open{Device: l.device.GetName()}), wire.On(pd, &wire.AllocPd{Context: context}),
		wire.On(mr, &wire.RegMr{Pd: pd, Length: 1}),
		wire.On(mr, &wire.Destroy{}), wire.On(pd, &wire.Destroy{}), wire.On(context, &wire.Destroy{}))
	if err != nil {
		return fmt.Errorf("register a first page: %w", l.blameOpen(err, ""))
	}
	return nil
}

// Execute runs a batch in a plugin process of the node.
func (l *Real) Execute(process string, ops []*wire.Op) ([]*wire.Result, error) {
	plugin, err := l.plugin(process)
	if err != nil {
		return nil, err
	}
	execute := func(ops []*wire.Op) ([]*wire.Result, error) {
		results, err := l.execute(plugin, ops)
		if err != nil && status.Code(err) != codes.Unimplemented {
			err = l.diagnose(plugin, err)
		}
		return results, err
	}
	return executeRefusing(l, ops, func(ops []*wire.Op) ([]*wire.Result, error) {
		return l.site.run(process, ops, execute)
	})
}

func (l *Real) execute(plugin *target.Plugin, ops []*wire.Op) ([]*wire.Result, error) {
	ctx, cancel := l.Deadline(allowance(l, ops))
	defer cancel()
	reply, err := plugin.Execute(ctx, &wire.Batch{Ops: ops})
	if err != nil {
		return nil, err
	}
	return target.Results(ops, reply)
}

// Kill sends SIGKILL through the agent.
func (l *Real) Kill(process string) (wait func()) {
	if plugin := l.plugins[process]; plugin != nil {
		plugin.Kill()
	}
	return func() { l.reap(process) }
}

// Deadline bounds one call into the node, which may rightly wait for extra.
func (l *Real) Deadline(extra time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(l.ctx, l.node.Scale(callTimeout)+extra)
}

// choreDeadline bounds a call that loads modules.
func choreDeadline(l oldLab) (context.Context, context.CancelFunc) {
	return l.Deadline(l.Scale(choreTime))
}

// HasCgroups is true of a guest, and for root on a machine with cgroup v2.
func (l *Real) HasCgroups() bool { return l.node.Machine.GetCgroups() }

// Squeeze keeps the node's memory at the reclaim watermark, or lets go of it.
func (l *Real) Squeeze(on bool) error {
	if on == l.squeezed {
		return nil
	}
	const gibibyte = 1 << 30
	ctx, cancel := l.Deadline(l.Scale(choreTime + time.Duration(l.node.Machine.GetMemoryBytes()/gibibyte)*time.Second))
	defer cancel()
	_, err := l.node.Agent.SetPressure(ctx, &agentpb.PressureRequest{On: on})
	l.squeezed = on
	return err
}

// reap waits for a plugin process that was killed. One that does not end is
// stuck in the kernel, which is a finding.
func (l *Real) reap(name string) {
	plugin := l.plugins[name]
	if plugin == nil {
		return
	}
	if !l.awaitEnd(plugin) {
		if threads, err := l.threads(plugin.Pid); err == nil {
			l.stuck = true
			l.findings.note(hangOf(threads, "a killed plugin process did not end"))
		}
	}
	plugin.Close()
	delete(l.plugins, name)
	delete(l.baseline.GetProcesses(), plugin.Pid)
}

// awaitEnd reports whether the process ended within the time of one call.
func (l *Real) awaitEnd(plugin *target.Plugin) bool {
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
func (l *Real) killPlugins() {
	for _, name := range slices.Sorted(maps.Keys(l.plugins)) {
		l.Kill(name)()
	}
}
