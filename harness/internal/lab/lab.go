// Package lab keeps a guest and its plugin processes fit for the next spec, and
// says what went wrong with them during the last one.
package lab

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/target"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// These are ample on hardware, and [target.Guest.Scale] stretches them.
const (
	callTimeout   = 4 * time.Second
	probeTimeout  = time.Second
	settleTimeout = time.Second
	choreTime     = 8 * time.Second
)

// Main names the plugin process in which a spec's own ops run.
const Main = "spec"

// A Lab serves one spec at a time.
type Lab struct {
	// Guest is set by Boot, and Device by the start of a plugin.
	Guest  *target.Guest
	Device *wire.Device

	ctx      context.Context
	vm       *target.VM
	plugins  map[string]*target.Plugin
	squeezed bool
	// baseline is the census with no spec running.
	baseline *agentpb.Census
	// log and findings gather what monitors saw since the last Inspect.
	log      strings.Builder
	findings []report.Finding
}

// New returns a lab that has not booted yet. Its guests end with ctx.
func New(ctx context.Context, vm *target.VM) *Lab { return &Lab{ctx: ctx, vm: vm} }

// Boot starts a guest with no plugin in it.
func (l *Lab) Boot() (err error) {
	l.Guest, err = l.vm.Boot(l.ctx)
	l.plugins, l.squeezed, l.baseline = map[string]*target.Plugin{}, false, nil
	return err
}

// Ready boots a guest and starts the plugin, unless the last spec left them fit.
// It returns what monitors saw meanwhile, for which no spec is to blame.
func (l *Lab) Ready() (findings []report.Finding, err error) {
	if l.Guest != nil {
		if _, err := l.Plugin(Main); err != nil || l.Guest.Alive().Err() != nil {
			findings = l.Inspect(InKernel).Findings
		}
	}
	if l.Guest == nil {
		if err := l.Boot(); err != nil {
			return findings, err
		}
		if _, err := l.Plugin(Main); err != nil {
			return append(findings, l.Inspect(InKernel).Findings...), err
		}
	}
	l.readLog()
	more, _ := l.takeEvidence()
	return append(findings, more...), nil
}

// Close ends the guest, if there is one.
func (l *Lab) Close() {
	if l.Guest == nil {
		return
	}
	l.Guest.Close()
	for _, plugin := range l.plugins {
		plugin.Close()
	}
	l.Guest, l.plugins = nil, nil
}

// Plugin returns the named plugin process, starting it if it does not run. A
// process serves later specs too, since starting one takes as long as a spec.
func (l *Lab) Plugin(name string) (*target.Plugin, error) {
	if plugin := l.plugins[name]; plugin != nil {
		return plugin, nil
	}
	plugin, err := l.Guest.StartPlugin()
	if err != nil {
		return nil, err
	}
	l.plugins[name] = plugin
	if err := l.probe(plugin); err != nil {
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

// probe also has the library make its once-only allocations before the baseline.
func (l *Lab) probe(plugin *target.Plugin) error {
	open := wire.On(1, &wire.Open{Device: l.Guest.Machine.GetDevice()})
	open.StopOnFailure = true
	results, err := l.Execute(plugin, []*wire.Op{open, wire.On(1, &wire.Destroy{})})
	if err != nil {
		return err
	}
	if last := results[len(results)-1]; last.Failed() {
		return fmt.Errorf("libibverbs failed with %s", last.Cause())
	}
	l.Device = results[0].GetDevice()
	return nil
}

// Execute runs a batch, allowing for the time that its ops may wait.
func (l *Lab) Execute(plugin *target.Plugin, ops []*wire.Op) ([]*wire.Result, error) {
	var waits int64
	for _, op := range ops {
		waits += op.GetPoll().GetTimeoutNs() + op.GetGetEvent().GetTimeoutNs() + op.GetAwait().GetTimeoutNs()
	}
	ctx, cancel := l.Deadline(time.Duration(waits))
	defer cancel()
	reply, err := plugin.Execute(ctx, &wire.Batch{Ops: ops})
	if err != nil {
		return nil, err
	}
	results := reply.GetResults()
	if n := len(results); n == 0 || n > len(ops) || (n < len(ops) && !results[n-1].Failed()) {
		return nil, fmt.Errorf("the plugin gave %d results for %d ops", n, len(ops))
	}
	return results, nil
}

// Deadline bounds one call into the guest, which may rightly wait for extra.
func (l *Lab) Deadline(extra time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(l.ctx, l.Guest.Scale(callTimeout)+extra)
}

// ChoreDeadline bounds a call that fills memory or loads modules.
func (l *Lab) ChoreDeadline() (context.Context, context.CancelFunc) {
	return l.Deadline(l.Guest.Scale(choreTime))
}

// Squeeze keeps the guest's memory at the reclaim watermark, or lets go of it.
func (l *Lab) Squeeze(on bool) error {
	if on == l.squeezed {
		return nil
	}
	ctx, cancel := l.ChoreDeadline()
	defer cancel()
	_, err := l.Guest.Agent.Squeeze(ctx, &agentpb.SqueezeRequest{On: on})
	l.squeezed = on
	return err
}

// Reap waits for a plugin process that was killed. One that does not end is
// stuck in the kernel, which is a finding.
func (l *Lab) Reap(name string) {
	plugin := l.plugins[name]
	if plugin == nil {
		return
	}
	if !l.awaitEnd(plugin) {
		if threads, err := l.threads(plugin); err == nil {
			l.noteHang(threads, "a killed plugin process did not end")
		}
	}
	plugin.Close()
	delete(l.plugins, name)
}

// awaitEnd reports whether the process ended within the time of one call.
func (l *Lab) awaitEnd(plugin *target.Plugin) bool {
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
func (l *Lab) killPlugins() {
	for _, name := range slices.Sorted(maps.Keys(l.plugins)) {
		l.plugins[name].Kill()
		l.Reap(name)
	}
}
