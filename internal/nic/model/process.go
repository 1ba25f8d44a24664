package model

import (
	"errors"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pool"
)

// A Process is a simulated process.
type Process struct {
	*Machine
	// Pinned is what the process is charged for.
	Pinned uint64

	executor *executor.Executor
	threads  []*sim.Thread
	objects  map[wire.Handle]object
	// shortage holds for the op in progress, and is used up as that allocates.
	shortage *wire.Shortage
	// injected and points say what the shortage has done.
	injected bool
	points   []*wire.Point
}

// errBlocked is for a batch that had not ended when its time was up.
var errBlocked = errors.New("a verb did not return")

// Execute runs a batch in the named process, while time passes for all of them.
func (m *Machine) Execute(process string, batch *wire.Batch, limit time.Duration) (results []*wire.Result, err error) {
	p := m.processes[process]
	if p == nil {
		p = &Process{Machine: m, objects: map[wire.Handle]object{}}
		p.executor = executor.New(pool.Over(stack{p}, func(driver pool.SRQs) pool.Pool {
			return m.NewPool(driver)
		}), threads{p})
		m.processes[process] = p
	}
	main := p.spawn(func() { results, err = p.executor.Execute(batch) })
	if !m.World.Run(limit, main.Ended) {
		main.Kill()
		return nil, errBlocked
	}
	return results, err
}

// Kill ends a process, and frees what the kernel would.
func (m *Machine) Kill(process string) {
	p := m.processes[process]
	if p == nil {
		return
	}
	p.stopThreads()
	for _, o := range p.newestFirst(func(o *Object) bool { return o.Kind == wire.Object_CONTEXT }) {
		(&Call{Process: p}).remove(o)
	}
	delete(m.processes, process)
}

// Halt ends all threads, which would otherwise outlive the machine.
func (m *Machine) Halt() {
	for _, p := range m.processes {
		p.stopThreads()
	}
}

func (p *Process) spawn(body func()) *sim.Thread {
	thread := p.World.Go(body)
	p.threads = append(slices.DeleteFunc(p.threads, (*sim.Thread).Ended), thread)
	return thread
}

func (p *Process) stopThreads() {
	for _, thread := range p.threads {
		thread.Kill()
	}
}

// threads gives the executor the machine's virtual time.
type threads struct{ *Process }

func (t threads) Now() time.Duration       { return t.World.Now() }
func (t threads) Go(body func())           { t.spawn(body) }
func (t threads) NewLatch() executor.Latch { return &latch{world: t.World} }

// OnMain is called on the thread that Execute starts for the batch.
func (threads) OnMain(body func()) { body() }

// BeforeOp makes each op take a seeded time, so that each seed interleaves threads
// and packets in another way.
func (t threads) BeforeOp() {
	const shortest, spread = time.Microsecond, 6 * time.Microsecond
	t.World.Sleep(shortest + time.Duration(t.random.Int64N(int64(spread))))
}

type latch struct {
	world  *sim.World
	signal sim.Signal
	open   bool
}

func (l *latch) Open() {
	l.open = true
	l.signal.Broadcast()
}

func (l *latch) Wait(timeout time.Duration) bool {
	return l.world.Await(&l.signal, timeout, func() bool { return l.open })
}
