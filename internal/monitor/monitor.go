package monitor

import (
	"cmp"
	"context"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/ftrace"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/monitor/srcline"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Monitor watches one thing. It may be a starter or a stopper too.
type Monitor interface {
	// Check notes what a spec did. An error says that the monitor broke, and has the machine replaced.
	Check(*Watch, *End) error
}

type (
	// A starter is called when a new machine has its first plugin process, before any spec.
	starter interface{ Start(*Watch) error }
	// A stopper is called before a machine goes, and told whether it may still ask it anything.
	stopper interface{ Stop(w *Watch, mayAsk bool) }
)

// A Source is what monitors can read of one machine.
type Source struct {
	// Observe counts what is alive, and takes the kernel's log since it was last called.
	Observe func(*agentpb.ObserveRequest) (*agentpb.Observation, error)
	// Diagnose gives up on a machine that has not answered, and says what happened.
	Diagnose func(silence error) error
	// DeviceState is nil unless the device is built on the software NIC. What is taken is not told again.
	DeviceState func(take bool) (*wire.DeviceState, error)
	// Console has what the kernel and QEMU have printed.
	Console *tail.Buffer
	// Agent is nil on the model.
	Agent agentpb.AgentClient
	// Monitors are the names of those that were found to work.
	Monitors []string
	// Owns reports whether a report in the kernel's log is any of our business. If it is nil, all are.
	Owns func(text string) bool
	// Simulated says that each spec gets a new machine, which holds nothing and frees nothing late.
	Simulated bool
	// Slowdown is how many times longer than on hardware things may take.
	Slowdown int
	// Deadline bounds one call, which may rightly wait for extra.
	Deadline func(extra time.Duration) (context.Context, context.CancelFunc)
	// Rest gives the idle time that stands for a time on hardware, or 0 if only the clock counts. Patience ends a
	// wait by whichever is sooner. Both are nil on a simulated machine.
	Rest     func(time.Duration) time.Duration
	Patience func(onHardware, extra time.Duration) (context.Context, context.CancelFunc)
}

// Scale turns a time that is ample on hardware into one that is ample here.
func (s *Source) Scale(d time.Duration) time.Duration { return d * time.Duration(s.Slowdown) }

// settleTime is how long to wait on hardware for what a kernel frees late.
const settleTime = time.Second

// settling ends when that time is up.
func (s *Source) settling() (context.Context, context.CancelFunc) {
	if s.Patience == nil {
		return context.WithTimeout(context.Background(), 0)
	}
	return s.Patience(settleTime, 0)
}

// A Watch is the monitors of one lab, over all of its machines in turn.
type Watch struct {
	Source
	evidence
	// Injected is the last point in the kernel that was seen to be made to fail.
	Injected *wire.Point
	// Unchecked is what the driver has set, and an emulated device has neither used nor compared.
	Unchecked []string
	// Lines is nil unless the machine's binaries are here too.
	Lines    *srcline.Table
	Device   Device
	Leaks    Leaks
	Kmemleak Kmemleak

	monitors    []Monitor
	inspections int
}

// NewWatch has the monitors in the order in which they are checked.
func NewWatch() *Watch {
	w := &Watch{}
	w.monitors = []Monitor{
		&w.Device,
		kernelLog{},
		&w.Leaks,
		&w.Kmemleak,
	}
	return w
}

// Start is for a new machine that has its first plugin process.
func (w *Watch) Start() error {
	for _, m := range w.monitors {
		if s, ok := m.(starter); ok {
			if err := s.Start(w); err != nil {
				return err
			}
		}
	}
	return nil
}

// Stop is for a machine that is about to go.
func (w *Watch) Stop(mayAsk bool) {
	for _, m := range w.monitors {
		if s, ok := m.(stopper); ok {
			s.Stop(w, mayAsk)
		}
	}
}

// An End is how a spec has left the machine.
type End struct {
	// Observation is nil if the machine was lost.
	*agentpb.Observation
	// Number counts the lab's inspections.
	Number int
	// Idle says that nothing is still at work. What is holds its objects, and has leaked none.
	Idle bool
	// Lost says why the machine did not answer, and Broken why the first monitor broke that did.
	Lost, Broken error
}

// Check ends a spec, with one round trip for all monitors.
func (w *Watch) Check(idle bool) *End {
	w.inspections++
	end := &End{Number: w.inspections, Idle: idle && !w.Has(report.HangFinding)}
	end.Observation, end.Lost = w.observe(end.ceiling(w.Leaks.baseline), true)
	if end.Lost != nil {
		end.Lost = w.Diagnose(end.Lost)
		// The console has the last words that the agent could not pass on.
		w.log.WriteString(w.Console.Take())
		w.Injected = cmp.Or(w.Injected, ftrace.Injected(w.log.String()))
	} else {
		w.readWholeReports()
	}
	w.Console.Take()
	for _, m := range w.monitors {
		end.Broken = cmp.Or(end.Broken, m.Check(w, end))
	}
	return end
}

// ceiling is nil, above which nothing is, unless leaks can be counted.
func (e *End) ceiling(baseline *agentpb.Counts) *agentpb.Counts {
	if !e.Idle || e.Lost != nil {
		return nil
	}
	return baseline
}

func (w *Watch) observe(ceiling *agentpb.Counts, thorough bool) (*agentpb.Observation, error) {
	request := &agentpb.ObserveRequest{Ceiling: ceiling, Thorough: thorough}
	if w.Rest != nil {
		request.SettleNs, request.SettleRestNs = int64(w.Scale(settleTime)), int64(w.Rest(settleTime))
	}
	seen, err := w.Observe(request)
	w.log.WriteString(seen.GetKernelLog())
	if seen.GetLogOverflowed() {
		w.noteGap("the kernel log overflowed, so a report may have been lost", nil)
	}
	w.Injected = cmp.Or(seen.GetInjected(), w.Injected)
	return seen, err
}
