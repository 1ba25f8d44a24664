package run

import (
	"context"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/preflight"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// OpenMachines gives a lab of the real machines that has been ready and has carried a message, or else
// the one error that says why not. The findings are what monitors saw meanwhile.
func (w *Where) OpenMachines(ctx context.Context, agent string, plugin Plugin) (*lab.Pair,
	[]report.Finding, error) {
	l, err := lab.OpenPair(ctx, w.Endpoints(agent, plugin.Path), plugin.Manifest, w.Dedicated())
	if err != nil {
		return nil, nil, err
	}
	findings, err := l.Ready()
	if err == nil {
		var more []report.Finding
		more, err = preflight.Exchange(l)
		findings = append(findings, more...)
	}
	if err != nil {
		l.Close()
		return nil, findings, err
	}
	return l, findings, nil
}

// Present keeps the plugins that drive a port of the real target. Any plugin can tell which those are.
func (w *Where) Present(ctx context.Context, agent string, plugins []Plugin) ([]Plugin, error) {
	visit, err := target.Reach(ctx, w.Endpoints(agent, plugins[0].Path)[0])
	if err != nil {
		return nil, err
	}
	visit.Close()
	var providers []string
	present := slices.DeleteFunc(slices.Clone(plugins), func(p Plugin) bool {
		providers = append(providers, p.Manifest.GetProvider())
		return !slices.ContainsFunc(visit.Ports, func(port fabric.Port) bool {
			return port.Opened.GetProvider() == p.Manifest.GetProvider()
		})
	})
	if len(present) == 0 {
		// No device has this for its provider, so the error lists them all.
		_, err = fabric.Choose(strings.Join(providers, " or "), visit.Machine)
	}
	return present, err
}

// face turns the lab to a suite's side of the connections, and returns the device at the other, if a peer has it.
func (p *Plan) face(s *subject, responding bool) *wire.Device {
	machines, isReal := s.lab.(*lab.Pair)
	switch {
	case p.Peer() == "":
		return nil
	case !isReal:
		return s.lab.Info().Device
	}
	machines.Face(responding)
	return machines.FarDevice()
}

// refusePeer is for the commands that run no specs.
func (w *Where) refusePeer(command string) error {
	if w.Peer() != "" {
		return Usagef("%s keeps both ends on one machine, and takes no peer", command)
	}
	return nil
}
