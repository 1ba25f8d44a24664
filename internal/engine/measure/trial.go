package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// batchOps keeps a batch and its results well within one message.
const batchOps = 1024

// A trial gives the figures of one point, and leaves nothing behind. After its first error, its
// ops do nothing and give empty results, so that a body need not check each.
type trial struct {
	study   *study
	rand    *rand.Rand
	handles wire.Handle
	// made is in the order of creation, the reverse of one in which it can all be destroyed.
	made     []object
	readings []reading
	// running counts the tasks that have not been seen to end.
	running int
	err     error
}

type object struct {
	process string
	handle  wire.Handle
}

type reading struct {
	chart  *report.Measurement
	series string
	value  float64
}

// noRoom says that the target cannot hold what a point needs, which ends a series and is no error.
type noRoom struct{ error }

// isOutOfRoom takes in the caps of a shared machine.
func isOutOfRoom(err error) bool {
	return errors.As(err, new(noRoom)) || status.Code(err) == codes.Unimplemented
}

func newTrial(s *study) *trial { return &trial{study: s, rand: rand.New(rand.NewPCG(s.Seed, 0))} }

// record keeps a figure, which counts only if the whole trial succeeds.
func (t *trial) record(chart *report.Measurement, series string, value float64) {
	t.readings = append(t.readings, reading{chart, series, value})
}

func (t *trial) fail(err error) { t.err = cmp.Or(t.err, err) }

func (t *trial) newHandle() wire.Handle {
	t.handles++
	return t.handles
}

// creates returns the ops that make so many objects alike.
func (t *trial) creates(count int, request wire.Verb) []*wire.Op {
	ops := make([]*wire.Op, count)
	for i := range ops {
		ops[i] = wire.On(t.newHandle(), request)
	}
	return ops
}

// patience is how long traffic may take. It is only a bound, and no figure depends on it.
func (t *trial) patience() int64 { return int64(t.study.Lab.Info().Scale(30 * time.Second)) }

// run has ops succeed in a process, and returns a result for each.
func (t *trial) run(process string, ops ...*wire.Op) (results []*wire.Result) {
	for batch := range slices.Chunk(wire.StopOnFailure(ops...), batchOps) {
		if t.err != nil {
			break
		}
		done, err := t.study.Lab.Execute(process, batch)
		t.fail(err)
		t.enter(process, batch, done)
		results = append(results, done...)
	}
	return append(results, make([]*wire.Result, len(ops)-len(results))...)
}

func (t *trial) enter(process string, ops []*wire.Op, results []*wire.Result) {
	for i, result := range results {
		op, cause := ops[i], result.Cause()
		switch polled := len(result.GetCompletions().GetEntries()); {
		case result.Failed():
			err := fmt.Errorf("%s failed with %s", op.Name(), cause)
			if cause == wire.Errno_ENOMEM || cause == wire.Errno_ENOSPC {
				err = noRoom{err}
			}
			t.fail(err)
		case op.Creates():
			t.made = append(t.made, object{process, op.GetHandle()})
		case op.GetPoll().GetTimeoutNs() > 0 && polled < int(op.GetPoll().GetCount()):
			t.fail(fmt.Errorf("only %d of %d completions came", polled, op.GetPoll().GetCount()))
		}
	}
}

// start runs ops on a thread of their own, and returns a function that waits for their results.
func (t *trial) start(process string, ops []*wire.Op) (await func() []*wire.Result) {
	task := t.newHandle()
	t.run(process, wire.On(task, &wire.Start{Ops: wire.StopOnFailure(ops...)}))
	if t.err == nil {
		t.running++
	}
	return func() []*wire.Result {
		outcome := t.run(process, wire.On(task, &wire.Await{TimeoutNs: t.patience()}))[0].GetTask()
		if outcome.GetDone() {
			t.running--
		} else {
			t.fail(fmt.Errorf("the traffic did not end within %s", time.Duration(t.patience())))
		}
		t.enter(process, ops, outcome.GetResults())
		return outcome.GetResults()
	}
}

// delivered requires that each completion among the results is a success, and returns the results.
func (t *trial) delivered(results []*wire.Result) []*wire.Result {
	for _, result := range results {
		for _, completion := range result.GetCompletions().GetEntries() {
			if completion.GetStatus() != wire.Status_SUCCESS {
				t.fail(fmt.Errorf("a request ended with %s", completion.GetStatus()))
			}
		}
	}
	return results
}

// destroyNewest destroys all objects but the oldest few.
func (t *trial) destroyNewest(kept int) {
	for len(t.made) > kept && t.err == nil {
		var ops []*wire.Op
		process := t.made[len(t.made)-1].process
		for ; len(t.made) > kept && t.made[len(t.made)-1].process == process; t.made = t.made[:len(t.made)-1] {
			ops = append(ops, wire.On(t.made[len(t.made)-1].handle, &wire.Destroy{}))
		}
		t.run(process, ops...)
	}
}

// tearDown destroys objects one by one where it can: a process that is killed with
// thousands of them takes so long to end that it would pass for hung.
func (t *trial) tearDown() lab.Leftovers {
	ended := t.err
	if t.running > 0 || (ended != nil && !isOutOfRoom(ended)) {
		return lab.InProcesses
	}
	t.err = nil
	if t.destroyNewest(0); t.err != nil {
		return lab.InProcesses
	}
	t.err = ended
	return lab.Nothing
}

// askDevice makes one call of the device service.
func askDevice[Request, Reply fmt.Stringer](
	t *trial, method func(wire.SoftDeviceClient, context.Context, Request, ...grpc.CallOption) (Reply, error),
	request Request,
) (reply Reply) {
	if t.err == nil {
		ctx, cancel := t.study.Lab.Info().Deadline(0)
		defer cancel()
		reply, t.err = method(t.study.Lab.Info().SoftDevice, ctx, request)
	}
	return reply
}

// span is the time from the start of the first result to the end of the last.
func span(results []*wire.Result) time.Duration {
	if len(results) == 0 {
		return 0
	}
	return time.Duration(results[len(results)-1].GetEndNs() - results[0].GetStartNs())
}
