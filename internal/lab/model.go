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
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// modelCallTimeout is the only real time that bounds a call. No virtual wait adds to it.
const modelCallTimeout = time.Minute

// Model is the [Lab] of a plugin's model. Each spec gets a new machine, so its
// result does not depend on the specs before it.
type Model struct {
	ctx       context.Context
	target    *target.Model
	model     wire.ModelClient
	soft      wire.SoftDeviceClient
	device    *wire.Device
	profile   *wire.Profile
	processes []string
	findings  findings
}

// Ready starts the plugin, unless it runs.
func (m *Model) Ready() (_ []report.Finding, err error) {
	if m.target.Runs() {
		return nil, nil
	}
	conn, manifest, err := m.target.Start(m.ctx)
	if err != nil {
		return nil, err
	}
	m.model, m.soft = wire.NewModelClient(conn), wire.NewSoftDeviceClient(conn)
	if err = m.Begin(0, nil); err == nil {
		m.device, err = target.Probe(&wire.Open{}, func(ops []*wire.Op) ([]*wire.Result, error) {
			return m.Execute(Main, ops)
		})
	}
	if m.profile = manifest.GetProfile(); err == nil {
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
	return report.Stack{Evidence: report.ModelEvidence, Device: m.device.GetName(), Defect: m.target.Defect,
		Monitors: []string{agentpb.ResourceMonitor, agentpb.DeviceMonitor}}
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

// Begin boots a new machine.
func (m *Model) Begin(seed uint64, settings *wire.DeviceSettings) error {
	ctx, cancel := m.Deadline(0)
	defer cancel()
	m.processes = nil
	_, err := m.model.Boot(ctx, &wire.BootRequest{Seed: seed, Defect: m.target.Defect})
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
	return target.Results(ops, reply)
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
	if m.target.Started() {
		return fmt.Errorf("the plugin stopped answering (%s)\n%s", status.Convert(failure).Message(),
			m.target.Stop())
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

// Counts counts what is alive now.
func (m *Model) Count() (*agentpb.Counts, error) {
	ctx, cancel := m.Deadline(0)
	defer cancel()
	counts, err := m.model.Count(ctx, &wire.CountRequest{})
	return &agentpb.Counts{Objects: counts.GetObjects(), PinnedPages: counts.GetPinnedPages()}, m.diagnose(err)
}

// CheckObjects compares with a new machine, which has none.
func (m *Model) CheckObjects() error { return m.findLeaks(withOpenContexts(nil)) }

func (m *Model) findLeaks(ceiling *agentpb.Counts) error {
	census, err := m.Count()
	m.findings.noteLeaks(census, ceiling)
	return err
}

// Inspect ends the spec's processes, and looks at what the driver and the device still hold.
func (m *Model) Inspect(left Leftovers) Inspection {
	var broken error
	if m.target.Started() {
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
	err = m.findLeaks(&agentpb.Counts{})
	m.findings.noteDeviceLeaks(deviceCounts(state), &agentpb.Counts{})
	return err
}

// ScanMemory has nothing to add: Inspect sees all that the model holds.
func (*Model) ScanMemory() monitor.MemoryScan { return monitor.MemoryScan{} }

// Close ends the plugin's process.
func (m *Model) Close() { m.target.Stop() }
