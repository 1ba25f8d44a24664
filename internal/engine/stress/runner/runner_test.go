package runner

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
)

// A fake target fails each op with its handle for an error, so that results can be told apart. It keeps one log of
// what it was asked and of what was recorded.
type fake struct {
	log     []string
	tasks   map[wire.Handle][]*wire.Op
	err     error
	stuck   bool
	verdict error
}

func (f *fake) Scale(d time.Duration) time.Duration { return d }

func (f *fake) Execute(process string, batch []*wire.Op) (results []*wire.Result, err error) {
	line := "run " + process
	for _, op := range batch {
		result := &wire.Result{Returned: int32(op.GetHandle())}
		switch {
		case op.GetStart() != nil:
			f.tasks[op.GetHandle()], line = op.GetStart().GetOps(), line+" start"
		case op.GetAwait() != nil:
			task := &wire.Task{Done: !f.stuck}
			for _, inner := range f.tasks[op.GetHandle()] {
				task.Results = append(task.Results, &wire.Result{Returned: int32(inner.GetHandle())})
			}
			result.Value, line = &wire.Result_Task{Task: task}, line+" await"
		default:
			line += fmt.Sprint(" ", op.GetHandle())
		}
		results = append(results, result)
	}
	f.log = append(f.log, line)
	if f.err != nil {
		return nil, f.err
	}
	return results, nil
}

func (f *fake) Apply(r *history.Record) error {
	f.log = append(f.log, "apply")
	if r.View != nil {
		r.View.LentPages = 7
	}
	return f.err
}

func (f *fake) record(r *history.Record) error {
	switch {
	case r.Op != nil:
		f.log = append(f.log, fmt.Sprint("call ", r.Op.GetHandle()))
		return nil
	case r.Returns == nil:
		f.log = append(f.log, fmt.Sprint("record ", r.GetKill(), " ", r.GetView().GetLentPages()))
		return nil
	}
	line := "returns"
	for _, call := range r.Returns.GetCalls() {
		line += fmt.Sprint(" ", call.GetResult().GetReturned())
	}
	if r.Returns.GetBroken() {
		line += " broken"
	}
	if r.Returns.GetStuckNs() > 0 {
		line += " stuck"
	}
	f.log = append(f.log, line)
	return f.verdict
}

func call(process string, thread uint32, handle wire.Handle) *history.Record {
	return &history.Record{Process: process, Thread: thread, Op: wire.On(handle, &wire.Destroy{})}
}

func TestTheHistorySaysWhatWasAskedAndWhatCameBack(t *testing.T) {
	type records = []*history.Record
	failure := errors.New("failure")
	for name, c := range map[string]struct {
		fake
		given records
		log   string
	}{
		"a batch is of one process": {fake{}, records{call("a", 0, 1), call("a", 0, 2), call("b", 0, 3)},
			"call 1, call 2, call 3, run a 1 2, returns 1 2, run b 3, returns 3"},
		"a race comes between the calls around it, and returns in the order of its calls": {fake{},
			records{call("a", 0, 1), call("a", 1, 2), call("a", 2, 3), call("a", 1, 4), call("a", 0, 5)},
			"call 1, call 2, call 3, call 4, run a 1, returns 1, run a start 3 await, returns 2 3 4, " +
				"call 5, run a 5, returns 5"},
		"a victim's threads are not waited for": {fake{},
			records{call("b", 1, 1), call("a", 1, 2), {Process: "b", Kill: history.Kill_SIGKILL}},
			"call 1, call 2, record SIGKILL 0, run a start, run b start, run a await, returns 0 2, apply"},
		"a look is recorded with what it saw": {fake{}, records{call("a", 0, 1), {View: &wire.DeviceState{}}},
			"call 1, run a 1, returns 1, apply, record NONE 7"},
		"a thread that does not end is only noted": {fake{stuck: true}, records{call("a", 1, 1), call("a", 2, 2)},
			"call 1, call 2, run a start 2 await, returns 1 2 stuck"},
		"a batch that breaks is the last": {fake{err: failure},
			records{call("a", 0, 1), {Drained: true}, call("a", 0, 2)},
			"call 1, run a 1, returns 0 broken"},
		"so is a race": {fake{err: failure}, records{call("a", 1, 1), call("b", 1, 2), call("a", 0, 3)},
			"call 1, call 2, run a start, returns 0 0 broken"},
		"whoever takes the records can stop it": {fake{verdict: failure},
			records{call("a", 0, 1), {Process: "a", Kill: history.Kill_OOM}}, "call 1, run a 1, returns 1"},
	} {
		t.Run(name, func(t *testing.T) {
			g, f := NewWithT(t), &c.fake
			f.tasks = map[wire.Handle][]*wire.Op{}
			r := New(f, f.record)
			for _, record := range c.given {
				r.Do(record)
			}
			r.Join()
			r.Flush()
			g.Expect(strings.Join(f.log, ", ")).To(Equal(c.log))
			g.Expect(errors.Is(r.Err, failure)).To(Equal(f.err != nil || f.verdict != nil))
		})
	}
}
