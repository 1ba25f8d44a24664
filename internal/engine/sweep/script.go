package sweep

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor/srcline"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A script runs and checks the ops of one trial. After a symptom, or an error of the lab's, it runs no more.
type script struct {
	ops.Batcher
	lab   lab.Lab
	lines *srcline.Table
	// objects takes an op that must succeed for done as soon as it is queued.
	objects ops.Objects
	history []*ops.Call
	// heap is the blocks that the library has taken and not freed.
	heap int32
	// symptom is the check that failed, in words that are the same from run to run.
	symptom string
	// last is the call that showed it, or else the last one.
	last *ops.Call
	// attempt is set while ops are queued that are to run only if it is refused. unsure has those.
	attempt *ops.Call
	unsure  map[*ops.Call]*ops.Call
}

type object = ops.Object[struct{}]

func newScript(l lab.Lab) *script {
	s := &script{lab: l, lines: l.Info().Lines, last: &ops.Call{}, unsure: map[*ops.Call]*ops.Call{}}
	s.Execute = func(process string, batch []*wire.Op) ([]*wire.Result, error) {
		if s.symptom != "" {
			return nil, nil
		}
		return l.Execute(process, batch)
	}
	s.Record = func(call *ops.Call) {
		if !s.wasLeftOut(call) {
			s.history, s.last = append(s.history, call), call
			s.heap += call.Result.GetHeapBlocks()
		}
	}
	return s
}

// ifRefused has what body queues run only if an attempt fails that is still in the queue.
func (s *script) ifRefused(attempt *ops.Call, body func()) {
	s.attempt = attempt
	body()
	s.attempt = nil
}

func (s *script) wasLeftOut(call *ops.Call) bool {
	attempt := s.unsure[call]
	return attempt != nil && attempt.Result != nil && !attempt.Result.Failed()
}

func (s *script) ended() bool { return s.symptom != "" || s.Err != nil }

// must queues an op that has to succeed.
func (s *script) must(op *wire.Op) { s.check(op.Name(), op, nil) }

// expect queues an op whose result has the symptom unless it is right.
func (s *script) expect(op *wire.Op, symptom string, right func(*wire.Result) bool) {
	s.check(op.Name(), op, func(result *wire.Result) string {
		if right(result) {
			return ""
		}
		return symptom
	})
}

// check queues an op that has to succeed. If there is a verify, it gives the symptom that the result shows.
func (s *script) check(what string, op *wire.Op, verify func(*wire.Result) string) {
	call := s.Add(&ops.Call{Process: lab.Main, Op: &wire.Op{Handle: op.Handle, Verb: op.Verb, StopOnFailure: true}})
	if s.attempt != nil {
		call.Op.AfterRefusal, s.unsure[call] = true, s.attempt
	}
	call.Check = func(result *wire.Result) error {
		switch {
		case s.symptom != "", s.wasLeftOut(call):
		case result.Failed():
			s.symptom, s.last = failure(what, result), call
		case verify != nil && verify(result) != "":
			s.symptom, s.last = verify(result), call
		}
		return nil
	}
	s.objects.Enter(op, nil)
}

func failure(what string, result *wire.Result) string {
	return what + " fails with " + result.Cause().String()
}

// try runs the queue and then an op that may fail. It returns nil if the script has ended.
func (s *script) try(op *wire.Op) *wire.Result {
	call := s.Add(&ops.Call{Process: lab.Main, Op: op})
	s.Flush()
	if s.ended() {
		return nil
	}
	s.objects.Enter(op, call.Result)
	return call.Result
}

// destroy queues the end of some objects. Those that an op on a pool has made go with the pool.
func (s *script) destroy(which func(*object) bool) {
	for _, o := range s.objects.Live(which) {
		if o.Kind == wire.Object_POOL {
			s.must(wire.On(o.Handle, &wire.PoolDestroy{}))
		}
		if o.Handle == o.Op.GetHandle() {
			s.must(wire.On(o.Handle, &wire.Destroy{}))
		}
	}
}

func (s *script) trace() []string {
	return lists.Map(s.history, func(call *ops.Call) string { return ops.Describe(call.Op, call.Result) })
}
