// Package lab keeps a target and its plugin processes fit for the next spec, and
// says what went wrong with them during the last one.
package lab

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// These are ample on hardware, and [Lab.Scale] stretches them.
const (
	callTimeout = 4 * time.Second
	opTime      = 10 * time.Millisecond
)

// AmpleAckTimeout is 1.07 s for each try, so that a slow target loses no connection.
const AmpleAckTimeout = 18

// PSNs is how many packet sequence numbers there are.
const PSNs = 1 << 24

// DCAAgeingTime is how long a driver waits before it releases an idle buffer (DCA-16).
const DCAAgeingTime = time.Second

// Main names the plugin process in which a spec's own ops run.
const Main = "spec"

// Far names the one that holds the other ends of its connections, if there is a peer.
const Far = "far end"

// A Lab serves one spec at a time. An error with the status Unimplemented says
// that this target cannot do what was asked.
type Lab interface {
	// Ready starts whatever the last spec did not leave fit. It returns what monitors
	// saw meanwhile, for which no spec is to blame. See [DriverError].
	Ready() ([]report.Finding, error)
	// Stack and Device say what is tested, once the lab has been ready.
	Stack() report.Stack
	Device() *wire.Device
	// Profile is never nil.
	Profile() *wire.Profile
	// SoftDevice is nil unless the device is built on the software NIC.
	SoftDevice() wire.SoftDeviceClient
	// Node is nil unless a real kernel runs.
	Node() *target.Node
	// Scale turns a time that is ample on hardware into one that is ample here.
	Scale(time.Duration) time.Duration
	// Deadline bounds one call to the target, which may rightly wait for extra.
	Deadline(extra time.Duration) (context.Context, context.CancelFunc)

	// Begin starts a spec. The seed decides whatever the target itself draws, and
	// settings may be nil.
	Begin(seed uint64, settings *wire.DeviceSettings) error
	// Execute runs a batch in the named process, which is started if need be. If the
	// driver or its library is to blame for an error, it leaves a finding for Inspect.
	Execute(process string, ops []*wire.Op) ([]*wire.Result, error)
	// Kill sends a process SIGKILL, and returns a function that waits for its end.
	Kill(process string) (wait func())
	// HasCgroups reports whether KillByOOM works, and a shortage of objects can be caused.
	HasCgroups() bool
	// KillByOOM has the kernel's OOM killer end a process, which is started if need be, and
	// returns when it is gone. It is an error if the process ended in any other way.
	KillByOOM(process string) error
	// Squeeze keeps the target's memory at the reclaim watermark, or lets go of it.
	// On a machine that is shared, it does nothing.
	Squeeze(on bool) error
	// Census counts what is alive now.
	Census() (*agentpb.Census, error)
	// FindLeakedObjects is for when all but the contexts has been destroyed. Closing a
	// context frees whatever it still owns, and so would hide a leak.
	FindLeakedObjects() error
	// Inspect ends a spec.
	Inspect(Leftovers) Inspection
	// FindLeakedMemory is for when all specs have ended, since a scan takes seconds.
	FindLeakedMemory() MemoryScan

	// FailsInKernel reports whether a shortage of kernel operations can be caused.
	FailsInKernel() bool
	// Survey returns the points in the kernel that the shortages of body's ops passed,
	// unless their results have them. From then on Struck works.
	Survey(body func()) ([]*wire.Point, error)
	// Starve fails the slab allocation with which the driver, in any of its threads, passes
	// so many bytes during body. From then on Struck works.
	Starve(afterBytes uint32, body func()) error
	// Confine has a shortage of kernel operations count, during body, only the points of a kind that have a frame of a
	// module.
	Confine(kind wire.Point_Kind, frame string, body func()) error
	// Struck is the point in the kernel that a shortage has made fail since Begin, unless
	// the op's result has it. It is known once leaks have been looked for.
	Struck() *wire.Point
	// Reload gives the next spec a driver that has just been loaded. What goes wrong
	// is left for Inspect.
	Reload() error

	// Close ends the lab for good.
	Close()
}

// Leftovers says what a spec did not clean up.
type Leftovers int

// What a spec may leave.
const (
	Nothing Leftovers = iota
	// InProcesses go when the plugin processes are killed.
	InProcesses
	// InKernel go only with the guest, or when a machine's agent removes them.
	InKernel
)

// allowance is what a batch may take beyond one call: its own waits, and a little
// for each op, since some batches have thousands.
func allowance(l Lab, ops []*wire.Op) time.Duration {
	var waits int64
	for _, op := range ops {
		waits += op.GetPoll().GetTimeoutNs() + op.GetGetEvent().GetTimeoutNs() + op.GetAwait().GetTimeoutNs() +
			op.GetSleep().GetNs()
	}
	return time.Duration(waits) + l.Scale(time.Duration(len(ops))*opTime)
}

// resultsOf checks that a reply accounts for the batch.
func resultsOf(ops []*wire.Op, reply *wire.Results) ([]*wire.Result, error) {
	results := reply.GetResults()
	if n := len(results); n == 0 || n > len(ops) || (n < len(ops) && !results[n-1].Failed()) {
		return nil, fmt.Errorf("the plugin gave %d results for %d ops", n, len(ops))
	}
	return results, nil
}

func refusedBatch(failure error) error {
	return fmt.Errorf("the plugin refused a batch: %s", status.Convert(failure).Message())
}

// WhyLacking returns a colon and the plugin's reason why a device lacks a feature, if it gives one.
func WhyLacking(device *wire.Device, feature string) string {
	if why := device.GetLacks()[feature]; why != "" {
		return ": " + why
	}
	return ""
}
