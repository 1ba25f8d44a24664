package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// modelCallTimeout is the only real time that bounds a call. No virtual wait adds to it.
const modelCallTimeout = time.Minute

// A Model is the [Target] of a plugin's model. Each spec gets a new machine, so its
// result does not depend on the specs before it.
type Model struct {
	Defect string
	// Served, if set, is a model that runs already, and takes the place of the plugin's process.
	Served grpc.ClientConnInterface
	// Manifest is the plugin's, or that of what is served.
	Manifest *wire.Manifest

	path    string
	ctx     context.Context
	watch   *monitor.Watch
	process *launch.Plugin
	model   wire.ModelClient
	device  wire.SoftDeviceClient
	// lost says why the plugin was given up.
	lost error
}

// NewModel does not start the plugin yet. The defect may be empty.
func NewModel(plugin, defect string) *Model { return &Model{path: plugin, Defect: defect} }

// Start starts the plugin.
func (m *Model) Start(ctx context.Context, watch *monitor.Watch) (*Instance, error) {
	instance := &Instance{
		Name: "the model", Stack: report.Stack{Evidence: report.ModelEvidence, Defect: m.Defect},
		Cgroups: true, FailNth: true, Reset: m.reset,
		Source: monitor.Source{Observe: m.observe, DeviceState: m.deviceState, Console: &tail.Buffer{},
			Monitors: []string{agentpb.ResourceMonitor}, Simulated: true, Slowdown: 1, Deadline: m.deadline,
			Diagnose: func(silence error) error { return silence }}, // Each call that fails says why.
	}
	conn := m.Served
	if conn == nil {
		process, err := launch.Start(ctx, m.path)
		if err != nil {
			return nil, err
		}
		conn, m.process, m.Manifest, instance.Done = process, process, process.Manifest, process.Done()
	}
	m.ctx, m.watch, m.lost = ctx, watch, nil
	m.model, m.device = wire.NewModelClient(conn), wire.NewSoftDeviceClient(conn)
	if err := m.reset(0, nil); err != nil {
		m.Stop()
		return nil, fmt.Errorf("start the model: %w", withoutStatus(err))
	}
	instance.Profile, instance.SoftDevice = m.Manifest.GetProfile(), m.device
	return instance, nil
}

// StartPlugin has nothing to wait for: a simulated process begins with its first batch.
func (m *Model) StartPlugin(name string) (Plugin, error) { return modelProcess{m, name}, nil }

// Stop ends the plugin's process.
func (m *Model) Stop() {
	if m.process != nil {
		m.process.Close()
		m.process = nil
	}
}

// Close is Stop.
func (m *Model) Close() { m.Stop() }

// Pid is that of the plugin's process.
func (m *Model) Pid() int { return m.process.Pid() }

func (m *Model) deadline(time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(m.ctx, modelCallTimeout)
}

// ask blames the model's driver for a hang in virtual time, and the lab for all else.
func ask[Request, Reply any](m *Model, call method[Request, Reply], request Request) (Reply, error) {
	reply, err := within(m.ctx, modelCallTimeout, call, request)
	switch status.Code(err) {
	case codes.OK, codes.Unimplemented:
		return reply, err
	case codes.Aborted:
		detail := hangSymptom + " in virtual time"
		m.watch.NoteEnding(report.NewFinding(report.HangFinding, "hang: "+hangSymptom, "", detail))
		return reply, errors.New(hangSymptom)
	case codes.InvalidArgument:
		return reply, refusedBatch(err)
	}
	if process := m.process; process != nil {
		m.Stop()
		m.lost = fmt.Errorf("the plugin stopped answering (%w)\n%s", withoutStatus(err), process.Stderr.Take())
	}
	return reply, cmp.Or(m.lost, err)
}

func (m *Model) reset(seed uint64, settings *wire.DeviceSettings) error {
	_, err := ask(m, m.model.Boot, &wire.BootRequest{Seed: seed, Defect: m.Defect})
	if err == nil && settings != nil {
		_, err = ask(m, m.device.Configure, settings)
	}
	return err
}

func (m *Model) observe(*agentpb.ObserveRequest) (*agentpb.Observation, error) {
	counts, err := ask(m, m.model.Count, &wire.CountRequest{})
	seen := &agentpb.Counts{Objects: counts.GetObjects(), PinnedPages: counts.GetPinnedPages()}
	return &agentpb.Observation{Counts: seen}, err
}

func (m *Model) deviceState(take bool) (*wire.DeviceState, error) {
	return ask(m, m.device.Inspect, &wire.InspectRequest{Take: take})
}

type modelProcess struct {
	*Model
	name string
}

func (p modelProcess) Execute(batch []*wire.Op) ([]*wire.Result, error) {
	limit := callTimeout + allowance(batch, 1)
	reply, err := ask(p.Model, p.model.Execute,
		&wire.ProcessBatch{Process: p.name, Batch: &wire.Batch{Ops: batch}, LimitNs: int64(limit)})
	return resultsOf(batch, reply, err)
}

// OOMKill is a kill like any other, since the model's memory does not run out.
func (p modelProcess) OOMKill() error {
	_, err := ask(p.Model, p.model.Kill, &wire.KillRequest{Process: p.name})
	return err
}

// Kill takes no time. A failure shows at the next call.
func (p modelProcess) Kill() { _ = p.OOMKill() }
func (modelProcess) Wait()   {}

func (p modelProcess) ExecuteLast(batch []*wire.Op) ([]*wire.Result, error) { return p.Execute(batch) }
func (modelProcess) Stderr() string                                         { return "" }
