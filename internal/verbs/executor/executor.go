// Package executor runs batches of ops inside a plugin. It owns threads, tasks
// and timestamps, and leaves the verbs to a [Stack].
package executor

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// ErrUnsupported marks what this plugin cannot do. Any other error from a batch
// is the caller's mistake; a failed verb is a result, not an error.
var ErrUnsupported = errors.New("not supported by this plugin")

var errTaken = errors.New("the handle is not free")

// A Stack carries out single ops, from several threads at once.
type Stack interface {
	Do(op *wire.Op) (*wire.Result, error)
	// Withhold causes a shortage for the calling thread. Other threads may feel it too.
	Withhold(shortage *wire.Shortage) (Restore, error)
}

// Restore ends a shortage, and notes in the op's result what it did.
type Restore func(*wire.Result) error

// An Executor runs the batches of one process, one at a time.
type Executor struct {
	stack   Stack
	threads Threads
	// tasks is used on the main thread only.
	tasks map[wire.Handle]*task
	// shortage keeps the ops of tasks out of a shortage meant for another op.
	shortage sync.RWMutex
	gate     loopGate
	// inOp is held for each op of the main thread.
	inOp sync.Mutex
}

// New returns an executor with no tasks.
func New(stack Stack, threads Threads) *Executor {
	return &Executor{stack: stack, threads: threads, tasks: map[wire.Handle]*task{},
		gate: loopGate{loops: map[Loop]chan struct{}{}}}
}

// Execute runs the batch, or none of it if it holds anything unknown. An empty one waits only for the op in progress.
func (e *Executor) Execute(batch *wire.Batch) (results []*wire.Result, err error) {
	if err := refuseUnknown(batch); err != nil {
		return nil, err
	}
	if len(batch.GetOps()) == 0 {
		e.inOp.Lock()
		defer e.inOp.Unlock()
		return nil, nil
	}
	e.threads.OnMain(func() { results, _, err = e.run(batch.GetOps(), e.doOrSchedule) })
	return results, err
}

// Reply turns the outcome of a batch into that of its RPC.
func Reply(results []*wire.Result, err error) (*wire.Results, error) {
	switch {
	case errors.Is(err, ErrUnsupported), errors.Is(err, errors.ErrUnsupported):
		return nil, status.Error(codes.Unimplemented, err.Error())
	case err != nil:
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &wire.Results{Results: results}, nil
}

// run stamps the time on each result, and says whether the ops ran to their end.
func (e *Executor) run(batch []*wire.Op, do func(*wire.Op) (*wire.Result, error)) ([]*wire.Result, bool, error) {
	results := make([]*wire.Result, 0, len(batch))
	refused := false
	for _, op := range batch {
		if op.GetAfterRefusal() && !refused {
			results = append(results, &wire.Result{})
			continue
		}
		e.threads.BeforeOp()
		start := e.threads.Now()
		result, err := do(op)
		if err != nil {
			return nil, false, fmt.Errorf("%s #%d: %w", op.Name(), op.GetHandle(), err)
		}
		result.StartNs, result.EndNs = int64(start), int64(e.threads.Now())
		results = append(results, result)
		if op.GetShortage() != nil {
			refused = result.Failed()
		}
		if op.GetStopOnFailure() && result.Failed() {
			return results, false, nil
		}
	}
	return results, true, nil
}

func (e *Executor) doOrSchedule(op *wire.Op) (*wire.Result, error) {
	e.inOp.Lock()
	defer e.inOp.Unlock()
	switch verb := op.GetVerb().(type) {
	case *wire.Op_Start:
		return e.start(op.GetHandle(), verb.Start)
	case *wire.Op_Await:
		return e.await(op.GetHandle(), verb.Await)
	}
	return e.do(op)
}

func (e *Executor) do(op *wire.Op) (*wire.Result, error) {
	if sleep := op.GetSleep(); sleep != nil {
		e.threads.NewLatch().Wait(time.Duration(sleep.GetNs()))
		return &wire.Result{}, nil
	}
	e.gate.admitOp()
	defer e.gate.endOp()
	if op.GetShortage() != nil {
		return e.doInShortage(op)
	}
	// An op that can wait for another thread must not keep that from its shortage.
	if !ops.Of(op).GetBlocks() {
		e.shortage.RLock()
		defer e.shortage.RUnlock()
	}
	return e.stack.Do(op)
}

func (e *Executor) doInShortage(op *wire.Op) (*wire.Result, error) {
	e.shortage.Lock()
	defer e.shortage.Unlock()
	restore, err := e.stack.Withhold(op.GetShortage())
	if err != nil {
		return nil, err
	}
	result, err := e.stack.Do(op)
	return result, errors.Join(err, restore(cmp.Or(result, &wire.Result{})))
}
