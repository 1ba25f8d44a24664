package lab

import (
	"context"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
	"github.com/rdmacheck/rdmacheck/internal/monitor/srcline"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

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
	// Info says what is tested. It is good from Ready until the next Inspect.
	Info() Info
	// Begin starts a spec. The seed decides whatever the target itself draws, and
	// settings may be nil.
	Begin(seed uint64, settings *wire.DeviceSettings) error
	// Execute runs a batch in the named process, which is started if need be. If the
	// driver or its library is to blame for an error, it leaves a finding for Inspect.
	Execute(process string, ops []*wire.Op) ([]*wire.Result, error)
	Faults() Faults
	Leaks() Leaks
	// Inspect ends a spec.
	Inspect(Leftovers) Inspection
	// Close ends the lab for good.
	Close()
}

// Info is what a lab tests, and what its target has.
type Info struct {
	Stack report.Stack
	// Device is as it was first opened, with nothing switched off.
	Device *wire.Device
	// Profile is the plugin's, and never nil.
	Profile *wire.Profile
	// SoftDevice is nil unless the device is built on the software NIC.
	SoftDevice wire.SoftDeviceClient
	// Capabilities are that device's, with nothing switched off.
	Capabilities []string
	// Disruptions are those in which that device plays a part. IsSoftware says that a guest's driver has no device.
	Disruptions []wire.Disruption_Kind
	IsSoftware  bool
	// Node is nil unless a real kernel runs.
	Node *target.Node
	// Lines is nil unless that is a guest's.
	Lines *srcline.Table
	// Cover is nil, and then does nothing, unless the lines that run are counted.
	Cover *cover.Counter
	// Cgroups says that OOM kills and shortages of objects can be caused, and
	// FailNth that shortages of kernel operations can. Injector says that [GuestFaults] reach the kernel's too.
	Cgroups, FailNth, Injector bool
	// Modules are those of the plugin's manifest that the kernel has, in a guest.
	Modules []string
	// Slowdown is how many times longer than on hardware things may take.
	Slowdown int
	// Deadline bounds one call to the target, which may rightly wait for extra.
	Deadline func(extra time.Duration) (context.Context, context.CancelFunc)
}

// Scale turns a time that is ample on hardware into one that is ample here.
func (i Info) Scale(d time.Duration) time.Duration { return d * time.Duration(i.Slowdown) }

// ModuleDeadline bounds a call that loads modules.
func (i Info) ModuleDeadline() (context.Context, context.CancelFunc) {
	return i.Deadline(i.Scale(target.ModuleTime))
}

// CanCause reports whether the target has what a shortage needs.
func (i Info) CanCause(shortage *wire.Shortage) bool {
	switch shortage.GetOf().(type) {
	case *wire.Shortage_Objects:
		return i.Cgroups && !i.Stack.InKernel
	case *wire.Shortage_KernelOperations:
		return i.FailNth
	case *wire.Shortage_Command:
		return i.SoftDevice != nil
	}
	// The rest are a library's, or a process's.
	return !i.Stack.InKernel
}

// Faults are what can be done to a target, beyond the shortages that an op carries.
type Faults struct {
	// Kill sends a process SIGKILL, and returns a function that waits for its end.
	Kill func(process string) (wait func())
	// OOMKill has the kernel's OOM killer end a process, which is started if need be, and returns
	// when it is gone. It is an error if the process ended in any other way. It needs [Info.Cgroups].
	OOMKill func(process string) error
	// Pressure is nil on the model, and on a machine that is shared.
	Pressure Pressure
	// Kernel is nil on the model, whose results have all of its failure points.
	Kernel KernelFaults
	// Guest is nil on the model too, and works only in a guest.
	Guest GuestFaults
	// Disruptions has those of which [Info.WhyNot] says nothing.
	Disruptions Disruptions
}

// Pressure keeps the target's memory at the reclaim watermark, or lets go of it.
type Pressure func(on bool) error

// Set does nothing where there is no pressure to be had.
func (p Pressure) Set(on bool) error {
	if p == nil {
		return nil
	}
	return p(on)
}

// Injected is [KernelFaults.Injected], or nil where there is no kernel.
func (f Faults) Injected() *wire.Point {
	if f.Kernel == nil {
		return nil
	}
	return f.Kernel.Injected()
}

// KernelFaults are those of a real kernel. All but Reload need [Info.FailNth].
type KernelFaults interface {
	// DryRun returns the failure points that the shortages of body's ops passed. From then on Injected works.
	DryRun(body func()) ([]*wire.Point, error)
	// FailSlab fails the slab allocation with which the driver, in any of its threads, passes
	// so many bytes during body. From then on Injected works.
	FailSlab(afterBytes uint32, body func()) error
	// Filter has a shortage of kernel operations count, during body, only the points
	// of one kind that have a given frame of a module.
	Filter(kind wire.Point_Kind, frame string, body func()) error
	// Injected is the point that has been made to fail since Begin. It is known once leaks have been looked for.
	Injected() *wire.Point
	// Reload gives the next spec a driver that has just been loaded. What goes wrong is left for Inspect.
	Reload() error
}

// GuestFaults reach whatever runs in a guest, and not only an op.
type GuestFaults interface {
	// During fails the aim, if there is one, while body runs. Unless that has struck, it returns all that were
	// passed. What our own agent does counts only if it is the driver that comes or goes.
	During(aim *failpoints.Aim, ofDriver bool, body func()) (struck bool, passed []failpoints.Aim, err error)
	// Stall holds up each call that a program causes, once, while body runs, and counts them. It needs [Info.Injector].
	Stall(each time.Duration, body func()) (int, error)
	// Unload takes the driver away, as far as it is there, and Load brings it back. Both may leave findings.
	Unload(Depth) error
	Load() error
	// TryUnload and TryLoad may be refused. Only a hang is then a finding. The second says if there is a device.
	TryUnload(Depth) error
	TryLoad() (bool, error)
	// HandOver has memory that is allocated from now on, and leaks, blamed on the next spec.
	HandOver() error
}

// A Depth says how much of a driver is unloaded.
type Depth int

// The last module of a manifest is its RDMA driver's.
const (
	RDMAModule Depth = iota
	AllModules
)

// Leaks are the checks that cannot wait for Inspect, or take too long for it.
type Leaks interface {
	// Count says what is alive now.
	Count() (*agentpb.Counts, error)
	// CheckObjects is for when all but the contexts has been destroyed. Closing a context frees
	// whatever it still owns, and so would hide a leak. What it finds is left for Inspect.
	CheckObjects() error
	// ScanMemory is for when all specs have ended, since a scan takes seconds.
	ScanMemory() monitor.MemoryScan
}

// An Inspection is what the monitors saw during a spec.
type Inspection = monitor.Inspection

// A DriverError says that the lab works, and the driver gives it no device that does.
type DriverError = target.DriverError

// Leftovers says what a spec did not clean up.
type Leftovers int

// What a spec may leave.
const (
	Nothing Leftovers = iota
	// InProcesses go when the plugin processes are killed.
	InProcesses
	// InKernel go only with the guest, or when a machine's agent removes them.
	InKernel
	// Unknown is what a program that has failed may have changed. It is no leak, and the guest goes all the same.
	Unknown
)

// WhyLacking returns a colon and the plugin's reason why a device lacks a feature, if it gives one.
func WhyLacking(device *wire.Device, feature string) string {
	if why := device.GetLacks()[feature]; why != "" {
		return ": " + why
	}
	return ""
}
