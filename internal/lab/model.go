package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// modelCallTimeout is the only real time that bounds a call. No virtual wait adds to it.
const modelCallTimeout = time.Minute

// Model is the [Lab] of a plugin's model. Each spec gets a new machine, so its
// result does not depend on the specs before it.
type Model struct {
	ctx          context.Context
	path, defect string

	// plugin is nil until Ready, and after it broke.
	plugin    *target.LocalPlugin
	model     wire.ModelClient
	soft      wire.SoftDeviceClient
	device    *wire.Device
	profile   *wire.Profile
	processes []string
	findings  findings
}

// NewModel returns a lab that has not started its plugin yet. The defect may be empty.
func NewModel(ctx context.Context, plugin, defect string) *Model {
	return &Model{ctx: ctx, path: plugin, defect: defect}
}

// Ready starts the plugin, unless it runs.
func (m *Model) Ready() (_ []report.Finding, err error) {
	if m.plugin != nil && !m.plugin.Exited() {
		return nil, nil
	}
	m.Close()
	if m.plugin, err = target.StartLocal(m.ctx, m.path); err != nil {
		return nil, err
	}
	m.model, m.soft = wire.NewModelClient(m.plugin), wire.NewSoftDeviceClient(m.plugin)
	if err = m.Begin(0, nil); err == nil {
		m.device, err = probe(&wire.Open{}, func(ops []*wire.Op) ([]*wire.Result, error) {
			return m.Execute(Main, ops)
		})
	}
	if m.profile = m.plugin.Manifest.GetProfile(); err == nil {
		err = findRC(m)
	}
	if err = m.findings.blameRefusal(err, ""); m.findings.ended != nil {
		return m.findings.take(false).Findings, DriverError{fmt.Errorf("open the model: %w", err)}
	} else if err != nil {
		return nil, fmt.Errorf("start the model: %s", status.Convert(err).Message())
	}
	return nil, nil
}

// Stack says that no driver is tested.
func (m *Model) Stack() report.Stack {
	return report.Stack{Evidence: report.ModelEvidence, Device: m.device.GetName(), Defect: m.defect,
		Monitors: []string{agentpb.ResourceMonitor, DeviceMonitor}}
}

// Device is the model's with nothing switched off.
func (m *Model) Device() *wire.Device { return m.device }

// SoftDevice is served by the model itself.
func (m *Model) SoftDevice() wire.SoftDeviceClient { return m.soft }

// Node is nil: the model has no kernel.
func (*Model) Node() *target.Node { return nil }

// HasCgroups is true of the model's kernel.
func (*Model) HasCgroups() bool { return true }

// Scale changes nothing: virtual time is never short of CPU.
func (*Model) Scale(d time.Duration) time.Duration { return d }

// Deadline bounds one call.
func (m *Model) Deadline(time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(m.ctx, modelCallTimeout)
}

// Pid is that of the plugin's process.
func (m *Model) Pid() int { return m.plugin.Pid() }

// Begin boots a new machine.
func (m *Model) Begin(seed uint64, settings *wire.DeviceSettings) error {
	ctx, cancel := m.Deadline(0)
	defer cancel()
	m.processes = nil
	_, err := m.model.Boot(ctx, &wire.BootRequest{Seed: seed, Defect: m.defect})
	if err == nil && settings != nil {
		_, err = m.soft.Configure(ctx, settings)
	}
	return m.diagnose(err)
}

// Execute runs a batch in a simulated process.
func (m *Model) Execute(process string, ops []*wire.Op) ([]*wire.Result, error) {
	if !slices.Contains(m.processes, process) {
		m.processes = append(m.processes, process)
	}
	return executeRefusing(m, ops, func(ops []*wire.Op) ([]*wire.Result, error) { return m.execute(process, ops) })
}

func (m *Model) execute(process string, ops []*wire.Op) ([]*wire.Result, error) {
	ctx, cancel := m.Deadline(0)
	defer cancel()
	limit := callTimeout + allowance(m, ops)
	reply, err := m.model.Execute(ctx,
		&wire.ProcessBatch{Process: process, Batch: &wire.Batch{Ops: ops}, LimitNs: int64(limit)})
	if err != nil {
		return nil, m.diagnose(err)
	}
	return resultsOf(ops, reply)
}

// diagnose blames the model's driver for a hang in virtual time, and the lab for all else.
func (m *Model) diagnose(failure error) error {
	switch status.Code(failure) {
	case codes.OK, codes.Unimplemented:
		return failure
	case codes.Aborted:
		m.findings.noteEnding(report.NewFinding(report.HangFinding, "hang: "+hangSymptom, "",
			hangSymptom+" in virtual time"))
		return errors.New(hangSymptom)
	case codes.InvalidArgument:
		return refusedBatch(failure)
	}
	if plugin := m.plugin; plugin != nil {
		m.Close()
		return fmt.Errorf("the plugin stopped answering (%s)\n%s", status.Convert(failure).Message(),
			plugin.Stderr.Take())
	}
	return failure
}

// Kill takes no time. A failure shows at the next call.
func (m *Model) Kill(process string) (wait func()) {
	_ = m.kill(process)
	return func() {}
}

// KillByOOM is a kill like any other, since the model's memory does not run out.
func (m *Model) KillByOOM(process string) error { return m.diagnose(m.kill(process)) }

func (m *Model) kill(process string) error {
	ctx, cancel := m.Deadline(0)
	defer cancel()
	_, err := m.model.Kill(ctx, &wire.KillRequest{Process: process})
	return err
}

// Squeeze does nothing, since the model has no reclaim. Its refusals are the ops' shortages.
func (*Model) Squeeze(bool) error { return nil }

// Census counts what is alive now.
func (m *Model) Census() (*agentpb.Census, error) {
	ctx, cancel := m.Deadline(0)
	defer cancel()
	counts, err := m.model.Count(ctx, &wire.CountRequest{})
	return &agentpb.Census{Objects: counts.GetObjects(), PinnedPages: counts.GetPinnedPages()}, m.diagnose(err)
}

// FindLeakedObjects compares with a new machine, which has none.
func (m *Model) FindLeakedObjects() error { return m.findLeaks(withOpenContexts(nil)) }

func (m *Model) findLeaks(ceiling *agentpb.Census) error {
	census, err := m.Census()
	m.findings.noteLeaks(census, ceiling)
	return err
}

// Inspect ends the spec's processes, and looks at what the driver and the device still hold.
func (m *Model) Inspect(left Leftovers) Inspection {
	var broken error
	if m.plugin != nil {
		broken = m.inspect(left)
	}
	inspection := m.findings.take(false)
	inspection.Broken = broken
	return inspection
}

func (m *Model) inspect(left Leftovers) error {
	hangs := m.findings.has(report.HangFinding)
	if left != Nothing && !hangs {
		for _, process := range m.processes {
			m.Kill(process)
		}
	}
	ctx, cancel := m.Deadline(0)
	defer cancel()
	state, err := m.soft.Inspect(ctx, &wire.InspectRequest{})
	if m.findings.noteViolations(state); err != nil || hangs {
		return m.diagnose(err)
	}
	err = m.findLeaks(&agentpb.Census{})
	m.findings.noteDeviceLeaks(deviceCensus(state), &agentpb.Census{})
	return err
}

// FindLeakedMemory has nothing to add: Inspect sees all that the model holds.
func (*Model) FindLeakedMemory() MemoryScan { return MemoryScan{} }

// FailsInKernel is true of the model's kernel.
func (*Model) FailsInKernel() bool { return true }

// Survey returns nothing, since the model's results have all points.
func (*Model) Survey(body func()) ([]*wire.Point, error) {
	body()
	return nil, nil
}

// Starve cannot be done.
func (*Model) Starve(uint32, func()) error {
	return status.Error(codes.Unimplemented, "the model allocates nothing for traffic")
}

// Confine is not needed, since the model's points do not shift.
func (*Model) Confine(wire.Point_Kind, string, func()) error {
	return status.Error(codes.Unimplemented, "the model has no frames to confine a shortage to")
}

// Struck is nil, since the model's results have all points.
func (*Model) Struck() *wire.Point { return nil }

// Reload is not needed, since each spec gets a new machine.
func (*Model) Reload() error { return errors.ErrUnsupported }

// Close ends the plugin's process.
func (m *Model) Close() {
	if m.plugin != nil {
		m.plugin.Close()
		m.plugin = nil
	}
}
