package target

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
)

// A Target is a [*Model] or a [*VM].
type Target any

// A Model is a plugin's model, which runs on this machine.
type Model struct {
	Defect string
	// Served, if set, is a model that runs already and takes the place of the plugin's process.
	Served grpc.ClientConnInterface
	// Manifest is the plugin's, or that of what is served.
	Manifest *wire.Manifest

	path    string
	process *launch.Plugin
	started bool
}

// NewModel does not start the plugin yet. The defect may be empty.
func NewModel(plugin, defect string) *Model { return &Model{path: plugin, Defect: defect} }

// Start starts the plugin anew.
func (m *Model) Start(ctx context.Context) (_ grpc.ClientConnInterface, _ *wire.Manifest, err error) {
	m.Stop()
	if m.Served != nil {
		m.started = true
		return m.Served, m.Manifest, nil
	}
	if m.process, err = launch.Start(ctx, m.path); err != nil {
		return nil, nil, err
	}
	m.started = true
	return m.process, m.process.Manifest, nil
}

// Started is true between Start and Stop.
func (m *Model) Started() bool { return m.started }

// Runs is false too if the plugin has ended by itself.
func (m *Model) Runs() bool { return m.started && (m.process == nil || !m.process.Exited()) }

// Pid is that of the plugin's process.
func (m *Model) Pid() int { return m.process.Pid() }

// Stop returns what the plugin printed.
func (m *Model) Stop() (stderr string) {
	if m.process != nil {
		m.process.Close()
		stderr = m.process.Stderr.Take()
	}
	m.process, m.started = nil, false
	return stderr
}
