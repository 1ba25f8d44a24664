package harness

import (
	"flag"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Fault disturbs the target while specs run.
type Fault interface {
	// Name is what --fault takes.
	Name() string
	// Summary is its line in `list faults`.
	Summary() string
	// Configure declares the fault's options, and returns the function that puts
	// it to work on one spec. The options are set before that is first called.
	Configure(options *flag.FlagSet) func(*Lab) Disturbance
}

// A Disturbance is a fault at work on one spec. Its methods are called from the
// spec's goroutine, and may make checks of their own.
type Disturbance interface {
	// Intercept is given each batch of the spec's process. It runs the batch
	// through next, with any ops of its own, and returns the results of the spec's.
	// While a workload's program runs, it is given an empty batch every so often.
	Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result
	// Pause returns once nothing of the fault's is changing on the target.
	Pause()
	// Resume ends a pause, during which no batch is intercepted.
	Resume()
	// Stop ends the disturbance, and says how often it fired and how long it worked.
	// Objects that it leaves are destroyed with the spec's. It may come during a pause,
	// and does not come if the spec has failed.
	Stop() (fired uint64, active time.Duration)
}

// KeepNearReclaim holds the target's free memory at the point where the kernel
// must reclaim, for the whole of this spec. A fault calls it as it starts.
// A real machine is left alone unless it is dedicated.
func (l *Lab) KeepNearReclaim() { l.session().NearReclaim = true }

// Admits reports whether a fault may run an op during a shortage of this kind, whatever its amount.
//
// The target must be able to cause it. Unless the run is --strict, no known list may say that such a
// failure leads the op's verb astray: it would fail every spec that uses the verb, for one known cause.
// The report counts each time that a list is why not.
func (l *Lab) Admits(op *wire.Op, shortage *wire.Shortage) bool {
	s := l.session()
	// Beside another fault, the device would not know whose command it fails.
	crowded := shortage.GetCommand() != nil && s.Faults() > 1
	return s.Lab.Info().CanCause(shortage) && !crowded && !s.Spares(op, shortage)
}

// LendsSRQs reports whether the running spec's rule lets a fault use its SRQs.
func (l *Lab) LendsSRQs() bool { return l.session().LendsSRQs }

// LendsDCAPools reports whether the running spec's rule lets a fault use its DCA pools.
func (l *Lab) LendsDCAPools() bool { return l.session().LendsDCAPools }
