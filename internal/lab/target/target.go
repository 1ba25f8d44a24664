// Package target has a file for each value of --target, and each implements [Target]: model.go,
// vm.go, and host.go for a real machine, be it this one or one that ssh.go reaches.
// Those with a real kernel share a [Node], which is the way to the agent.
package target

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// These are ample on hardware, and a machine's slowdown stretches them.
const (
	callTimeout  = 4 * time.Second
	opTime       = 10 * time.Millisecond
	probeTimeout = time.Second
	// ModuleTime is what loading or unloading modules may take beyond one call.
	ModuleTime = 8 * time.Second
)

// A Target gives a lab one machine at a time. When to replace that is the lab's decision.
type Target interface {
	// Start returns a machine with no plugin process, which ends with ctx. From then on the target
	// notes in the watch what the driver or its library is to blame for. See [DriverError].
	Start(context.Context, *monitor.Watch) (*Instance, error)
	// StartPlugin starts a plugin process on it.
	StartPlugin(name string) (Plugin, error)
	// Stop ends the machine and its processes. One that outlives us is cleaned instead.
	Stop()
	// Close ends the target for good.
	Close()
}

// An Instance is a machine that has been started.
type Instance struct {
	monitor.Source
	// Name is for messages.
	Name string
	// Stack has what the target knows. Its device is the one to open, or empty for any.
	Stack   report.Stack
	Profile *wire.Profile
	// Cgroups and FailNth say whether the kernel has them.
	Cgroups, FailNth bool
	// Done is closed when the machine has gone.
	Done <-chan struct{}

	// SoftDevice is nil unless the device is built on the software NIC.
	SoftDevice wire.SoftDeviceClient
	// Node is nil unless a real kernel runs.
	Node *Node
	// Reset gives a spec a new machine in place of this one. It is nil unless that is simulated.
	Reset func(seed uint64, settings *wire.DeviceSettings) error
	// Cover is nil unless the lines that run are counted.
	Cover *cover.Counter
	// Modules are those of a guest's driver, in the order of loading.
	Modules []string
	// Injector says that the guest has our own module.
	Injector bool
	// IsSoftware says that a guest's driver has no device, and works through a network interface.
	IsSoftware bool
	// Real says that the machine outlives us, and has settings that are not ours.
	Real bool
}

// A Plugin is one plugin process.
type Plugin interface {
	// Execute runs a batch. If the driver or its library is to blame for an error, it notes a finding.
	Execute([]*wire.Op) ([]*wire.Result, error)
	// ExecuteLast is for a process that is to be killed. If that crashes or does not answer, there are no results.
	ExecuteLast([]*wire.Op) ([]*wire.Result, error)
	// Kill sends SIGKILL, and does not wait.
	Kill()
	// OOMKill has the OOM killer end the process. It is an error if that ended in any other way.
	OOMKill() error
	// Wait is for after a kill. A process that does not end is stuck in the kernel, which is a finding.
	Wait()
	// Stderr takes what the process has printed.
	Stderr() string
}

// A DriverError says that the lab works, and the driver gives it no device that does. A finding comes with it.
type DriverError struct{ Err error }

func (e DriverError) Error() string { return e.Err.Error() }
func (e DriverError) Unwrap() error { return e.Err }

const hangSymptom = "a verb did not return"

// allowance is what a batch may take beyond one call: its own waits, and a little
// for each op, since some batches have thousands.
func allowance(batch []*wire.Op, slowdown int) time.Duration {
	total := time.Duration(len(batch)*slowdown) * opTime
	for _, op := range batch {
		total += ops.Wait(op)
	}
	return total
}

// ErrRefusedBatch is of a plugin that still works, and could not do as it was asked.
var ErrRefusedBatch = errors.New("the plugin refused a batch")

func refusedBatch(failure error) error {
	return fmt.Errorf("%w: %w", ErrRefusedBatch, withoutStatus(failure))
}

// withoutStatus leaves gRPC's wording out of an error.
func withoutStatus(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(status.Convert(err).Message())
}

// A Runner runs one batch.
type Runner = func([]*wire.Op) ([]*wire.Result, error)

// resultsOf checks that a reply accounts for the batch, unless the call has failed.
func resultsOf(batch []*wire.Op, reply *wire.Results, failure error) ([]*wire.Result, error) {
	if failure != nil {
		return nil, failure
	}
	results := reply.GetResults()
	if n := len(results); n == 0 || n > len(batch) || (n < len(batch) && !results[n-1].Failed()) {
		return nil, fmt.Errorf("the plugin gave %d results for %d ops", n, len(batch))
	}
	return results, nil
}

// A Refusal is the first op that failed among those that any device must take.
type Refusal struct {
	Verb  string
	Cause wire.Errno
}

func (r Refusal) Error() string { return fmt.Sprintf("%s fails with %s", r.Verb, r.Cause) }

// MustAll returns a [Refusal] unless all ops succeed.
func MustAll(run Runner, batch ...*wire.Op) ([]*wire.Result, error) {
	results, err := run(wire.StopOnFailure(batch...))
	if last := len(results) - 1; err == nil && results[last].Failed() {
		err = Refusal{batch[last].Name(), results[last].Cause()}
	}
	return results, err
}

// Probe opens and closes a device, and returns what it reports.
func Probe(open *wire.Open, run Runner) (*wire.Device, error) {
	results, err := MustAll(run, wire.On(1, open), wire.On(1, &wire.Destroy{}))
	if err != nil {
		return nil, err
	}
	return results[0].GetDevice(), nil
}

// A method is one of a gRPC client's.
type method[Request, Reply any] = func(context.Context, Request, ...grpc.CallOption) (Reply, error)

// within makes one call, which may take so long.
func within[Request, Reply any](ctx context.Context, timeout time.Duration, call method[Request, Reply],
	request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return call(ctx, request)
}
