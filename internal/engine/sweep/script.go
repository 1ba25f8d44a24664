package sweep

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A script queues the ops of one trial, since a round trip costs milliseconds. After
// its first trouble it runs nothing more.
type script struct {
	lab     lab.Lab
	handles wire.Handle
	queue   []step
	// undo has the ops that destroy what is alive, the oldest object's first.
	undo []*wire.Op

	history []exchange
	// heap is the blocks that the library has taken and not freed.
	heap int32
	// symptom is the check that failed, in words that are the same from run to run.
	symptom string
	// witness is the op that showed it, unless that is the last.
	witness exchange
	// err is the lab's.
	err error
}

// A verifier returns the symptom that a successful op's result shows, if any.
type verifier func(*wire.Result) string

type step struct {
	op *wire.Op
	// what the op is, for the symptom "WHAT fails". It is empty for an op that may.
	what   string
	verify verifier
}

type exchange struct {
	op     *wire.Op
	result *wire.Result
}

func (s *script) troubled() bool { return s.symptom != "" || s.err != nil }

func (s *script) newHandle() wire.Handle {
	s.handles++
	return s.handles
}

// must queues ops that have to succeed.
func (s *script) must(ops ...*wire.Op) {
	for _, op := range ops {
		s.check(op.Name(), op, nil)
	}
}

func (s *script) check(what string, op *wire.Op, verify verifier) {
	s.queue = append(s.queue,
		step{&wire.Op{Handle: op.GetHandle(), Verb: op.GetVerb(), StopOnFailure: true}, what, verify})
	s.account(op)
}

// try runs the queue and then an op that may fail. It returns nil after a trouble.
func (s *script) try(op *wire.Op) *wire.Result {
	s.queue = append(s.queue, step{op: op})
	if s.flush(); s.troubled() {
		return nil
	}
	result := s.history[len(s.history)-1].result
	if !result.Failed() {
		s.account(op)
	}
	return result
}

// account follows what an op makes or destroys.
func (s *script) account(op *wire.Op) {
	handle := op.GetHandle()
	switch {
	case op.Creates():
		s.undo = append(s.undo, wire.On(handle, &wire.Destroy{}))
	case op.GetCreatePool() != nil:
		s.undo = append(s.undo, wire.On(handle, &wire.Destroy{}), wire.On(handle, &wire.PoolDestroy{}))
	case op.GetDestroy() != nil:
		s.undo = slices.DeleteFunc(s.undo, func(undo *wire.Op) bool { return undo.GetHandle() == handle })
	}
}

// destroyDownTo queues the destruction of all but the oldest objects.
func (s *script) destroyDownTo(keep int) {
	for len(s.undo) > keep {
		last := s.undo[len(s.undo)-1]
		s.undo = s.undo[:len(s.undo)-1]
		s.must(last)
	}
}

func (s *script) flush() {
	queue := s.queue
	if s.queue = nil; len(queue) == 0 || s.troubled() {
		return
	}
	ops := make([]*wire.Op, len(queue))
	for i, step := range queue {
		ops[i] = step.op
	}
	var results []*wire.Result
	if results, s.err = s.lab.Execute(lab.Main, ops); s.err != nil {
		for _, op := range ops {
			s.history = append(s.history, exchange{op: op})
		}
	}
	for i, result := range results {
		s.history, s.heap = append(s.history, exchange{ops[i], result}), s.heap+result.GetHeapBlocks()
		switch step := queue[i]; {
		case s.symptom != "", step.what == "":
		case result.Failed():
			s.symptom = fmt.Sprintf("%s fails with %s", step.what, result.Cause())
		case step.verify != nil:
			s.symptom = step.verify(result)
		}
		if s.symptom != "" && s.witness.op == nil {
			s.witness = exchange{ops[i], result}
		}
	}
}

// unless gives the symptom unless the condition holds.
func unless(holds bool, symptom string) string {
	if holds {
		return ""
	}
	return symptom
}

func (s *script) trace() []string {
	lines := make([]string, len(s.history))
	for i, exchange := range s.history {
		lines[i] = ops.Describe(exchange.op, exchange.result)
	}
	return lines
}
