package harness

import (
	"flag"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/internal/points"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Fault disturbs the target while specs run.
type Fault interface {
	// Name is what --fault takes.
	Name() string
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
	Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result
	// Pause returns once nothing of the fault's is changing on the target. No batch
	// is intercepted until Resume.
	Pause()
	Resume()
	// Stop ends the disturbance, and says how often it fired and how long it worked.
	// Objects that it leaves are destroyed with the spec's.
	Stop() (fired uint64, active time.Duration)
}

// KeepNearReclaim holds the target's free memory at the point where the kernel
// must reclaim, for the whole of this spec. A fault calls it as it starts.
// A real machine is left alone unless it is dedicated.
func (l *Lab) KeepNearReclaim() { l.session().Squeezed = true }

// FailsInKernel reports whether the target can have a shortage of kernel operations.
func (l *Lab) FailsInKernel() bool { return l.session().Lab.FailsInKernel() }

// LimitsObjects reports whether the target can have a shortage of objects, which takes a cgroup.
func (l *Lab) LimitsObjects() bool { return l.session().Lab.HasCgroups() }

// RefusesCommands reports whether an op can be short of a device's command. Beside
// another fault it cannot, since the device would not know whose command it fails.
func (l *Lab) RefusesCommands() bool { return l.HasSoftDevice() && l.session().Faults() == 1 }

// ErrorPaths tells a verb's error paths apart by where the failure is.
type ErrorPaths struct{ Library, Kernel, Device bool }

// FaultyErrorPaths reports where a failure is known to lead an op's verb astray, by what a sweep
// has put in the known list. A fault that strikes there fails every spec that uses the verb, for one
// known cause. With --strict there are none.
func (l *Lab) FaultyErrorPaths(op *wire.Op) (faulty ErrorPaths) {
	s := l.session()
	if s.Strict {
		return faulty
	}
	for _, origin := range s.Known.FaultyOrigins(strings.ReplaceAll(op.Name(), "_", "-")) {
		switch points.LayerOf(origin) {
		case points.Library:
			faulty.Library = true
		case points.Device:
			faulty.Device = true
		case points.Kernel:
			faulty.Kernel = true
		}
	}
	return faulty
}

// LendsSRQs reports whether the running spec's rule lets a fault use its SRQs.
func (l *Lab) LendsSRQs() bool { return l.session().LendsSRQs }

// LendsDCAPools reports whether the running spec's rule lets a fault use its DCA pools.
func (l *Lab) LendsDCAPools() bool { return l.session().LendsDCAPools }
