package harness

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/lab"
)

// Process is a plugin process on the target. Its ops run in order, but are sent
// in batches: an op waits until its own result or a later one is asked for.
type Process session.Process

// Pending is an op that has been queued.
type Pending session.Pending

// Result waits for the op's result.
func (p *Pending) Result() *wire.Result { return (*session.Pending)(p).Result() }

// Process returns the spec's own process, whose ops the faults intercept.
func (l *Lab) Process() *Process { return (*Process)(l.session().Process(lab.Main)) }

// Requester returns the process for the sending end of a connection. It is the spec's own,
// unless that responds and --peer keeps the ends apart.
//
// A spec may mix the handles of the two ends. Each op runs where its object is, in the order
// in which it was queued, and QPs and remote memory are named to the other end as it needs them.
func (l *Lab) Requester() *Process { return (*Process)(l.session().End(false)) }

// Responder is [Lab.Requester] for the receiving end.
func (l *Lab) Responder() *Process { return (*Process)(l.session().End(true)) }

// Helper returns another process, by a name of the caller's choosing.
func (l *Lab) Helper(name string) *Process { return (*Process)(l.session().Process("helper " + name)) }

func (p *Process) inner() *session.Process { return (*session.Process)(p) }

// Device returns what the device of the process's machine reports about itself.
func (p *Process) Device() *wire.Device { return p.inner().Device() }

// Need is [Lab.Need] for a feature that the device of the process's machine must have too.
func (p *Process) Need(features ...string) { p.inner().Need(features...) }

// NewHandle returns a handle that is not in use.
func (p *Process) NewHandle() wire.Handle { return p.inner().NewHandle() }

// Must queues an op whose failure fails the spec.
func (p *Process) Must(handle wire.Handle, verb wire.Verb) *Pending {
	return p.MustAll(wire.On(handle, verb))
}

// MustAll queues ops that must all succeed, and returns the last.
func (p *Process) MustAll(ops ...*wire.Op) (last *Pending) {
	for _, op := range wire.StopOnFailure(ops...) {
		last = p.Queue(op)
	}
	return last
}

// Create queues the making of an object, which must succeed, and returns its handle.
func (p *Process) Create(verb wire.Verb) wire.Handle {
	handle := p.NewHandle()
	p.Must(handle, verb)
	return handle
}

// Try runs an op now, and leaves its result for the spec to judge.
func (p *Process) Try(handle wire.Handle, verb wire.Verb) *wire.Result {
	return p.TryShortOf(nil, handle, verb)
}

// TryShortOf is [Process.Try] during a shortage.
func (p *Process) TryShortOf(shortage *wire.Shortage, handle wire.Handle, verb wire.Verb) *wire.Result {
	op := wire.On(handle, verb)
	op.Shortage = shortage
	return p.Queue(op).Result()
}

// Start queues the start of a task that runs ops once, on a thread of its own.
func (p *Process) Start(ops ...*wire.Op) (task wire.Handle) { return p.Create(&wire.Start{Ops: ops}) }

// Await waits up to timeout for a task to end.
func (p *Process) Await(task wire.Handle, timeout time.Duration) *wire.Task {
	return p.Must(task, &wire.Await{TimeoutNs: int64(timeout)}).Result().GetTask()
}

// Sleep queues a pause, in which the process makes no call into the library.
func (p *Process) Sleep(d time.Duration) *Pending { return p.Must(0, &wire.Sleep{Ns: int64(d)}) }

// Pinned returns the bytes that the process has pinned.
func (p *Process) Pinned() int64 {
	return int64(p.Must(0, &wire.QueryPinned{}).Result().GetPinnedBytes())
}

// Queue queues an op, and leaves its result for the spec to judge.
func (p *Process) Queue(op *wire.Op) *Pending { return (*Pending)(p.inner().Queue(op)) }

// Kill sends a helper SIGKILL, dropping its queue. Call wait before the spec ends.
func (p *Process) Kill() (wait func()) { return p.inner().Kill() }

// KillByOOM has the kernel's OOM killer end a helper, dropping its queue, and waits for its end.
func (p *Process) KillByOOM() { p.inner().KillByOOM() }
