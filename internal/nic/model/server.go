package model

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/softdevice"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pool"
)

// server serves one machine at a time, to one call at a time.
type server struct {
	wire.UnimplementedModelServer
	mutex   sync.Mutex
	config  Config
	defect  *Defect
	machine *Machine
}

// Register adds the model's service to a plugin's, and returns that of its device.
func Register(registrar grpc.ServiceRegistrar, personality *Personality,
	newPool func(pool.SRQs) pool.Pool) wire.SoftDeviceServer {
	s := &server{config: Config{Personality: personality, NewPool: newPool}}
	wire.RegisterModelServer(registrar, s)
	return softdevice.NewService(s)
}

// Catalogue lists the defects for a manifest.
func (p *Personality) Catalogue() (defects []*wire.Defect) {
	for _, defect := range p.Defects {
		defects = append(defects, &wire.Defect{Name: defect.Name, Rule: defect.Rule, Summary: defect.Summary})
	}
	return defects
}

func (s *server) Boot(_ context.Context, request *wire.BootRequest) (*wire.BootReply, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	defects := s.config.Personality.Defects
	s.config.Seed, s.config.Settings, s.defect = request.GetSeed(), nil, nil
	if i := slices.IndexFunc(defects, func(d Defect) bool { return d.Name == request.GetDefect() }); i >= 0 {
		s.defect = &defects[i]
	} else if request.GetDefect() != "" {
		return nil, status.Errorf(codes.InvalidArgument, "the model has no defect %q", request.GetDefect())
	}
	s.replaceMachine()
	return &wire.BootReply{}, nil
}

func (s *server) replaceMachine() {
	if s.machine != nil {
		s.machine.Halt()
	}
	s.machine = NewMachine(s.config)
	if s.defect != nil {
		s.defect.Plant(s.machine)
	}
}

func (s *server) withMachine(use func(*Machine)) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.machine == nil {
		return status.Error(codes.FailedPrecondition, "the model has not been booted")
	}
	use(s.machine)
	return nil
}

func (s *server) WithDevice(use func(*softdevice.Device)) error {
	return s.withMachine(func(m *Machine) { use(m.Device) })
}

func (s *server) Reconfigure(settings *wire.DeviceSettings) error {
	return s.withMachine(func(*Machine) {
		s.config.Settings = settings
		s.replaceMachine()
	})
}

func (s *server) Execute(_ context.Context, request *wire.ProcessBatch) (*wire.Results, error) {
	var results []*wire.Result
	var failure error
	err := s.withMachine(func(m *Machine) {
		results, failure = m.Execute(request.GetProcess(), request.GetBatch(), time.Duration(request.GetLimitNs()))
	})
	switch {
	case err != nil:
		return nil, err
	case errors.Is(failure, errBlocked):
		return nil, status.Error(codes.Aborted, failure.Error())
	}
	return executor.Reply(results, failure)
}

func (s *server) Kill(_ context.Context, request *wire.KillRequest) (*wire.KillReply, error) {
	return &wire.KillReply{}, s.withMachine(func(m *Machine) { m.Kill(request.GetProcess()) })
}

func (s *server) Count(context.Context, *wire.CountRequest) (counts *wire.Counts, err error) {
	err = s.withMachine(func(m *Machine) { counts = m.Counts() })
	return counts, err
}
