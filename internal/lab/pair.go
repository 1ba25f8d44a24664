package lab

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Pair is the [Lab] of a real machine, and of its peer if it has one. A spec's own
// processes run on the near one, and [Far] on the other.
type Pair struct {
	// Real is the near machine's.
	*Real
	// all has the target, and then any peer.
	all       []*machine
	near, far *machine
	// fence is nil if the machines are dedicated.
	fence *fence
}

// OpenPair reaches a target and any peer, and chooses their ports. The links end with ctx.
func OpenPair(ctx context.Context, endpoints []target.Endpoint, manifest *wire.Manifest,
	dedicated bool) (l *Pair, err error) {
	visits, errs := make([]*target.RealMachine, len(endpoints)), make([]error, len(endpoints))
	defer func() {
		for _, visit := range visits {
			if err != nil && visit != nil {
				visit.Close()
			}
		}
	}()
	var uploads sync.WaitGroup
	for i, endpoint := range endpoints {
		uploads.Go(func() { visits[i], errs[i] = target.Reach(ctx, endpoint) })
	}
	uploads.Wait()
	var ends []fabric.Machine
	for i, visit := range visits {
		if errs[i] != nil {
			return nil, errs[i]
		}
		ends = append(ends, visit.Machine)
	}
	ports, err := fabric.Choose(manifest.GetProvider(), ends...)
	if err != nil {
		return nil, err
	}
	if l = (&Pair{}); !dedicated {
		l.fence = newFence(l.execute, l.addressOf)
	}
	for i, visit := range visits {
		m, err := attach(ctx, visit, ports[i], manifest, dedicated, i > 0 && visit.ID == visits[0].ID)
		if err != nil {
			return nil, err
		}
		l.all = append(l.all, m)
	}
	l.Face(false)
	return l, nil
}

// Face makes the peer the near machine for the specs that respond, and the target for the rest.
func (l *Pair) Face(responding bool) {
	if l.near, l.far = l.all[0], l.all[len(l.all)-1]; responding {
		l.near, l.far = l.far, l.near
	}
	l.Real = l.near.lab
}

// FarDevice is [Lab.Device] of the other machine.
func (l *Pair) FarDevice() *wire.Device { return l.far.lab.Device() }

// Ready readies both.
func (l *Pair) Ready() (findings []report.Finding, err error) {
	for _, m := range l.all {
		more, err := m.lab.Ready()
		if findings = append(findings, l.locate(m, more)...); err != nil {
			return findings, err
		}
	}
	return findings, nil
}

// Stack is the target's, with both machines in it.
func (l *Pair) Stack() report.Stack {
	stack := l.all[0].lab.Stack()
	for _, peer := range l.all[1:] {
		stack.Machines = append(stack.Machines, peer.lab.Stack().Machines...)
	}
	return stack
}

// find has the other machine's main process stand in for [Far].
func (l *Pair) find(process string) (*machine, string) {
	if process == Far {
		return l.far, Main
	}
	return l.near, process
}

// Execute runs a batch on the process's machine.
func (l *Pair) Execute(process string, ops []*wire.Op) ([]*wire.Result, error) {
	if l.fence != nil {
		return l.fence.run(process, ops)
	}
	return l.execute(process, ops)
}

func (l *Pair) addressOf(process string) *wire.Address {
	m, _ := l.find(process)
	return m.lab.Device().GetAddress()
}

func (l *Pair) execute(process string, ops []*wire.Op) ([]*wire.Result, error) {
	m, process := l.find(process)
	return m.lab.Execute(process, ops)
}

// Kill frees the process's ration too.
func (l *Pair) Kill(process string) (wait func()) {
	_ = l.fence.beforeKill(process) // A process that is in trouble shows it at its next batch.
	m, process := l.find(process)
	m.ration.forget(process)
	return m.lab.Kill(process)
}

// KillByOOM frees the process's ration too.
func (l *Pair) KillByOOM(process string) error {
	if err := l.fence.beforeKill(process); err != nil {
		return err
	}
	m, process := l.find(process)
	m.ration.forget(process)
	return m.lab.KillByOOM(process)
}

// Squeeze leaves a shared machine alone.
func (l *Pair) Squeeze(on bool) error {
	return l.each(func(m *machine) error { return m.lab.Squeeze(on && m.dedicated) })
}

// CheckObjects looks on both.
func (l *Pair) CheckObjects() error {
	return l.each(func(m *machine) error { return m.lab.CheckObjects() })
}

func (l *Pair) each(do func(*machine) error) (err error) {
	for _, m := range l.all {
		err = cmp.Or(err, do(m))
	}
	return err
}

// Inspect joins what was seen on both.
func (l *Pair) Inspect(left Leftovers) (joined Inspection) {
	if l.fence.clear(); left == InProcesses {
		// All at once, or one would go on sending to the numbers that another has given up.
		for _, m := range l.all {
			for process := range m.lab.plugins {
				m.lab.Kill(process)
			}
		}
	}
	// Both may be one machine, where each would take what the other holds for a leak.
	if left == InProcesses && l.far != l.near && l.far.node.Alive().Err() == nil {
		l.far.lab.killPlugins()
	}
	for _, m := range slices.Compact([]*machine{l.near, l.far}) {
		seen := m.lab.Inspect(left)
		clear(m.ration.held)
		if seen.KernelLog != "" && l.far != l.near {
			seen.KernelLog = "on " + m.node.Name + ":\n" + seen.KernelLog
		}
		joined.Findings, joined.KernelLog = append(joined.Findings, l.locate(m, seen.Findings)...), joined.KernelLog+
			seen.KernelLog
		if joined.Broken == nil {
			joined.Broken, joined.lost = seen.Broken, seen.lost
		}
		joined.stall = cmp.Or(joined.stall, seen.stall)
		joined.Blind, joined.ended, joined.Number = append(joined.Blind, seen.Blind...),
			cmp.Or(joined.ended, seen.ended), seen.Number
	}
	return joined
}

// locate says on which of two machines the findings were made.
func (l *Pair) locate(m *machine, findings []report.Finding) []report.Finding {
	for i := range findings {
		if len(l.all) > 1 {
			findings[i].Detail = "on " + m.node.Name + ": " + findings[i].Detail
		}
	}
	return findings
}

// Close has both agents leave. If they are on one machine, the first has claimed it, and so goes last.
func (l *Pair) Close() {
	for _, m := range slices.Backward(l.all) {
		m.node.Close()
		m.lab.Close()
	}
}
