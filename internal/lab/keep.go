package lab

import (
	"context"

	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
)

// A Keeper is a lab whose guest runs on until the next one is needed. A guest is replaced before the judge has
// spoken, and would otherwise be gone by the time that it is known to have failed.
type Keeper interface {
	Lab
	// Resume leaves the last guest as [Boot] does, with new monitors. It reports false if that guest has died.
	Resume() bool
}

// NewKeeper is [New] for a guest that may be wanted after a failure.
func NewKeeper(ctx context.Context, t target.Target) Keeper {
	l := newSingle(ctx, t)
	l.keeps = true
	return l
}

func (l *single) Resume() bool {
	if (l.plugins == nil && !l.lingers) || !l.answers() {
		return false
	}
	l.watch = monitor.NewWatch()
	l.watch.Source, l.watch.Lines, l.info.Node = l.machine.Source, l.info.Lines, l.machine.Node
	l.plugins, l.keeps, l.lingers = map[string]target.Plugin{}, false, false
	return true
}

func (l *single) endLingering() {
	if l.lingers {
		l.lingers = false
		l.target.Stop()
	}
}
