package harness

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Disrupter is a [Fault] that disrupts the device or its link. It runs only if --fault names it, and on a real
// machine only with --dedicated. Its disturbance is stopped after those of other faults, and so may end with a
// disruption that spoils all objects.
type Disrupter interface {
	Fault
	// Disrupts only marks it.
	Disrupts()
}

// WhyNot says why the target cannot have a kind of disruption, and is empty if it can.
func (l *Lab) WhyNot(kind wire.Disruption_Kind) string { return l.session().Lab.Info().WhyNot(kind) }

// Unsupported ends the spec, because what it tests does not apply to the target.
func (l *Lab) Unsupported(reason string) { l.session().NotRun(report.Unsupported, reason) }

// Unseen lets the spec go on, and makes it skipped unless it fails.
func (l *Lab) Unseen(reason string) { l.session().Decline(report.Skipped, reason) }

// Disrupt runs the ops that are queued, and starts a disruption. It gives that a seed, unless it has one. It ends the
// spec as unsupported if the target cannot have it.
//
// After a loss of the device that is not aimed at a command, it returns once that has reached the device's users.
func (l *Lab) Disrupt(d *wire.Disruption) {
	if d.GetSeed() == 0 {
		d.Seed = l.Rand().Uint64()
	}
	l.session().Disrupt(d)
}

// Recover ends a disruption, waits until the device carries traffic, and says how often the disruption has struck.
// Unless [Lab.Disassociates], a device that is lost comes back only once all its contexts are closed.
func (l *Lab) Recover(kind wire.Disruption_Kind) (strikes uint64) { return l.session().Recover(kind) }

// Disassociates reports whether a device can go while contexts are open.
func (l *Lab) Disassociates() bool { return l.Profile().GetDisassociates() }

// TouchAll calls some verbs on each object of each process, as programs would that have not heard of a disruption.
// They may fail, and they leave each QP in ERR.
func (l *Lab) TouchAll() { l.session().TouchAll() }

// DestroyAll ends the tasks of each process, destroys its objects and closes its contexts, which must all succeed.
func (l *Lab) DestroyAll() { l.session().DestroyAll() }

// MakeRoom is [Lab.DestroyAll] if there are so many objects that they may have filled one of the device's tables.
func (l *Lab) MakeRoom() { l.session().MakeRoom() }

// Under has a known list take the checks of body for those of another rule, as it must for a fault's own.
func (l *Lab) Under(rule string, body func()) {
	s := l.session()
	defer func(own string) { s.Rule = own }(s.Rule)
	s.Rule = rule
	body()
}

// IsCrowded reports whether more than one fault is at work.
func (l *Lab) IsCrowded() bool { return l.session().Faults() > 1 }

// Sacrifice runs a last batch in a helper, and kills that. It is no finding if the library crashes or loops meanwhile,
// and there are then no results.
func (p *Process) Sacrifice(batch ...*wire.Op) []*wire.Result { return p.inner().Sacrifice(batch) }
