package session

import (
	"fmt"
	"slices"

	"github.com/onsi/ginkgo/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
)

// A Process is one plugin process, as a spec or a fault uses it. A round trip
// costs milliseconds, so ops wait in a queue until a result is wanted.
type Process struct {
	session *Session
	name    string
	handles wire.Handle
	queue   []*Pending
	live    ledger
}

// Pending is an op whose result may not have come yet.
type Pending struct {
	process *Process
	op      *wire.Op
	result  *wire.Result
}

// Process returns the named process, which starts with its first batch.
func (s *Session) Process(name string) *Process {
	if i := slices.IndexFunc(s.processes, func(p *Process) bool { return p.name == name }); i >= 0 {
		return s.processes[i]
	}
	process := &Process{session: s, name: name, live: newLedger()}
	s.processes = append(s.processes, process)
	return process
}

// Session returns the session that the process serves.
func (p *Process) Session() *Session { return p.session }

// NewHandle returns a handle that is not in use.
func (p *Process) NewHandle() wire.Handle {
	if p.isEnd() {
		return p.session.ends.newHandle(p)
	}
	p.handles++
	return p.handles
}

// Queue adds an op to the next batch. If the op stops its batch on failure, then
// its failure fails the spec.
func (p *Process) Queue(op *wire.Op) *Pending {
	if p.isEnd() {
		return p.session.ends.queue(p, op)
	}
	return p.enqueue(op)
}

func (p *Process) enqueue(op *wire.Op) *Pending {
	if op.GetCreateQp().GetType() == wire.QpType_RC {
		p.Need(wire.FeatureRC)
	}
	pending := &Pending{process: p, op: op}
	p.queue = append(p.queue, pending)
	return pending
}

// Result runs the queue, if the op is still in it.
func (p *Pending) Result() *wire.Result {
	ginkgo.GinkgoHelper()
	if p.result == nil {
		p.process.flush()
	}
	return p.result
}

func (p *Process) flush() {
	ginkgo.GinkgoHelper()
	if len(p.queue) == 0 {
		return
	}
	queue := p.queue
	p.queue = nil
	ops := make([]*wire.Op, len(queue))
	for i, pending := range queue {
		ops[i] = pending.op
	}
	run := p.execute
	if p.name == lab.Main && !p.session.paused {
		for _, fault := range p.session.faults {
			next := run
			run = func(ops []*wire.Op) []*wire.Result { return fault.Intercept(ops, next) }
		}
	}
	for i, result := range run(ops) {
		queue[i].result = result
		if op := ops[i]; op.GetStopOnFailure() && result.Failed() {
			p.session.fail(Required, op.Name()+" succeeds", "success",
				fmt.Sprintf("%s for #%d", result.Cause(), op.GetHandle()))
		}
	}
}

func (p *Process) execute(ops []*wire.Op) []*wire.Result {
	s := p.session
	results, err := s.Lab.Execute(p.name, ops)
	for i, op := range ops {
		if i < len(results) {
			p.live.update(op, results[i])
			s.trace = append(s.trace, step{process: p.name, op: op, result: results[i]})
		} else if err != nil {
			s.trace = append(s.trace, step{process: p.name, op: op})
		}
	}
	if status.Code(err) == codes.Unimplemented {
		// We cannot tell how much of the batch was run, and so what to destroy.
		s.unsure = true
	}
	s.BreakOn(err)
	return results
}

// Kill sends the process SIGKILL, and returns a function that waits for its end.
func (p *Process) Kill() (wait func()) {
	p.forget("SIGKILL")
	return p.session.Lab.Faults().Kill(p.name)
}

// KillByOOM has the OOM killer end the process, and waits for that.
func (p *Process) KillByOOM() {
	p.forget("OOM kill")
	p.session.BreakOn(p.session.Lab.Faults().OOMKill(p.name))
}

// forget leaves the process's objects to the kernel.
func (p *Process) forget(note string) {
	s := p.session
	s.trace = append(s.trace, step{process: p.name, note: note})
	s.processes = slices.DeleteFunc(slices.Clone(s.processes), func(other *Process) bool { return other == p })
}

func (p *Process) destroyObjects() {
	p.destroy(kindEvent, kindEvent)
	// What a task created or destroyed is known only once it has ended.
	for _, task := range p.live.between(kindTask, kindTask) {
		await := wire.On(task, &wire.Await{Stop: true, TimeoutNs: int64(p.session.Patience())})
		if !p.Queue(await).Result().GetTask().GetDone() {
			p.session.fail(Required, "a task ends", "its end", fmt.Sprintf("#%d still running", task))
		}
	}
	p.destroy(kindQP, kindPD)
}

func (p *Process) closeContexts() { p.destroy(kindContext, kindContext) }

func (p *Process) destroy(first, last kind) {
	for _, handle := range p.live.between(first, last) {
		op := wire.On(handle, &wire.Destroy{})
		op.StopOnFailure = true
		p.Queue(op)
	}
	p.flush()
}
