package lab

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
	"github.com/rdmacheck/rdmacheck/internal/lab/sharedhost"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Pair is the [Lab] of a real machine, and of its peer if it has one. A spec's own
// processes run on the near one, and [Far] on the other.
type Pair struct {
	// The near one serves whatever is not for both.
	*side
	far *side
	// all has the target, and then any peer.
	all []*side
	// guard is nil if the machines are dedicated.
	guard *sharedhost.QPNGuard
}

type side struct {
	*single
	real *target.RealMachine
}

// OpenPair reaches a target and any peer, and chooses their ports. The links end with ctx.
func OpenPair(ctx context.Context, endpoints []target.Endpoint, manifest *wire.Manifest,
	dedicated bool) (_ *Pair, err error) {
	machines, errs := make([]*target.RealMachine, len(endpoints)), make([]error, len(endpoints))
	defer func() {
		for _, m := range machines {
			if err != nil && m != nil {
				m.Close()
			}
		}
	}()
	var uploads sync.WaitGroup
	for i, endpoint := range endpoints {
		uploads.Go(func() { machines[i], errs[i] = target.Reach(ctx, endpoint) })
	}
	uploads.Wait()
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	ends := lists.Map(machines, func(m *target.RealMachine) fabric.Machine { return m.Machine })
	ports, err := fabric.Choose(manifest.GetProvider(), ends...)
	if err != nil {
		return nil, err
	}
	p := &Pair{}
	for i, m := range machines {
		if err := m.Attach(ports[i], manifest, dedicated, i > 0 && m.ID == machines[0].ID); err != nil {
			return nil, err
		}
		p.all = append(p.all, &side{newSingle(ctx, m), m})
	}
	if !dedicated {
		p.guard = sharedhost.NewQPNGuard(p.execute, p.addressOf)
	}
	p.Face(false)
	return p, nil
}

// Face makes the peer the near machine for the specs that respond, and the target for the rest.
func (p *Pair) Face(responding bool) {
	p.side, p.far = p.all[0], p.all[len(p.all)-1]
	if responding {
		p.side, p.far = p.far, p.side
	}
}

// FarDevice is that of the other machine.
func (p *Pair) FarDevice() *wire.Device { return p.far.info.Device }

// Ready readies both.
func (p *Pair) Ready() (findings []report.Finding, err error) {
	for _, s := range p.all {
		more, err := s.Ready()
		findings = append(findings, p.locate(s, more)...)
		if err != nil {
			return findings, err
		}
	}
	return findings, nil
}

// Info is the near machine's, but its stack is the target's, with both machines in it.
func (p *Pair) Info() Info {
	info := p.info
	info.Stack = p.all[0].info.Stack
	for _, peer := range p.all[1:] {
		info.Stack.Machines = slices.Concat(info.Stack.Machines, peer.info.Stack.Machines)
	}
	return info
}

// find has the other machine's main process stand in for [Far].
func (p *Pair) find(process string) (*side, string) {
	if process == Far {
		return p.far, Main
	}
	return p.side, process
}

func (p *Pair) addressOf(process string) *wire.Address {
	s, _ := p.find(process)
	return s.info.Device.GetAddress()
}

// Execute runs a batch on the process's machine, within its limits.
func (p *Pair) Execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	if p.guard != nil {
		return p.guard.Execute(process, batch)
	}
	return p.execute(process, batch)
}

func (p *Pair) execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	s, process := p.find(process)
	if err := s.real.Limits.Admit(batch); err != nil {
		return nil, err
	}
	results, err := s.Execute(process, batch)
	if err == nil {
		err = s.real.Limits.Record(process, batch, results)
	}
	return results, err
}

// Faults leave the memory of a shared machine alone.
func (p *Pair) Faults() Faults {
	faults := Faults{Kernel: kernelFaults{p.single}, Disruptions: disrupter{p.single}}
	faults.Kill = func(process string) (wait func()) {
		_ = p.guard.BeforeKill(process) // A process that has broken shows it at its next batch.
		s, process := p.find(process)
		s.real.Limits.Forget(process)
		return s.kill(process)
	}
	faults.OOMKill = func(process string) error {
		if err := p.guard.BeforeKill(process); err != nil {
			return err
		}
		s, process := p.find(process)
		s.real.Limits.Forget(process)
		return s.oomKill(process)
	}
	if p.guard == nil {
		faults.Pressure = func(on bool) error {
			return p.each(func(s *side) error { return s.Faults().Pressure.Set(on) })
		}
	}
	return faults
}

// Leaks are the near machine's, but for CheckObjects.
func (p *Pair) Leaks() Leaks { return p }

// CheckObjects looks on both.
func (p *Pair) CheckObjects() error { return p.each((*side).CheckObjects) }

func (p *Pair) each(do func(*side) error) (err error) {
	for _, s := range p.all {
		err = cmp.Or(err, do(s))
	}
	return err
}

// Inspect joins what was seen on both.
func (p *Pair) Inspect(left Leftovers) (joined Inspection) {
	p.guard.Clear()
	if left == InProcesses {
		// All at once, or one would go on sending to the numbers that another has given up.
		for _, s := range p.all {
			for _, plugin := range s.plugins {
				plugin.Kill()
			}
		}
		// Both may be one machine, where each would take what the other holds for a leak.
		if p.far != p.side {
			p.far.killPlugins()
		}
	}
	for _, s := range slices.Compact([]*side{p.side, p.far}) {
		seen := s.Inspect(left)
		s.real.Limits.Clear()
		p.locate(s, seen.Findings)
		if seen.KernelLog != "" && len(p.all) > 1 {
			seen.KernelLog = "on " + s.real.Name + ":\n" + seen.KernelLog
		}
		joined.Join(seen)
	}
	return joined
}

// locate says on which of two machines the findings were made.
func (p *Pair) locate(s *side, findings []report.Finding) []report.Finding {
	for i := range findings {
		if len(p.all) > 1 {
			findings[i].Detail = "on " + s.real.Name + ": " + findings[i].Detail
		}
	}
	return findings
}

// Close has both agents leave. If they are on one machine, the first has claimed it, and so goes last.
func (p *Pair) Close() {
	for _, s := range slices.Backward(p.all) {
		s.real.Close()
	}
}
