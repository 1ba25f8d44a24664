// Package runner carries out calls, kills and faults, and records them with what came back. It knows no rule.
package runner

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A Target is where the runner's work is done.
type Target interface {
	Execute(process string, batch []*wire.Op) ([]*wire.Result, error)
	// Apply carries out a record that is no call, and fills in what it asks to see.
	Apply(*history.Record) error
	// Scale turns a time that is ample on hardware into one that is ample here.
	Scale(time.Duration) time.Duration
}

const (
	// MaxBatch is the most calls in one round trip, outside a race.
	MaxBatch = 256
	// A thread gets threadTime, and callTime for each of its calls.
	threadTime, callTime = 3 * time.Second, 100 * time.Millisecond
	// taskHandles is where the handles start that calls may not use.
	taskHandles = 1 << 31
)

// A Runner queues the calls of thread 0 in its batcher, and the others for a race. Once Err is set it does no more.
type Runner struct {
	ops.Batcher
	target Target
	record func(*history.Record) error
	race   []*ops.Call
	lanes  []*lane
	tasks  wire.Handle
}

// A lane is one thread's part of a race.
type lane struct {
	process string
	thread  uint32
	calls   []*ops.Call
}

// New returns a runner that gives each record of its history to record. An error from that stops it.
func New(target Target, record func(*history.Record) error) *Runner {
	r := &Runner{target: target, record: record}
	r.Limit = MaxBatch
	r.Execute = func(process string, batch []*wire.Op) ([]*wire.Result, error) {
		results, err := target.Execute(process, batch)
		returns := &history.Returns{Broken: err != nil}
		for i := range batch {
			returns.Calls = append(returns.Calls, &history.Return{})
			if i < len(results) {
				returns.Calls[i].Result = results[i]
			}
		}
		return results, cmp.Or(err, record(&history.Record{Returns: returns}))
	}
	return r
}

// Do queues a call. Anything else it does at once, after the calls so far.
func (r *Runner) Do(next *history.Record) {
	call := &ops.Call{Process: next.GetProcess(), Op: next.GetOp()}
	switch {
	case next.GetKill() != history.Kill_NONE:
		r.Flush()
		r.then(r.record, next)
		r.join(next.GetProcess(), nil)
		r.then(r.target.Apply, next)
	case call.Op == nil:
		r.Join()
		r.Flush()
		r.then(r.target.Apply, next)
		r.then(r.record, next)
	case next.GetThread() == 0:
		r.Join()
		r.then(r.record, next)
		r.Add(call)
	default:
		r.then(r.record, next)
		l := r.laneOf(next.GetProcess(), next.GetThread())
		l.calls, r.race = append(l.calls, call), append(r.race, call)
	}
}

func (r *Runner) then(do func(*history.Record) error, next *history.Record) {
	if r.Err == nil {
		r.Err = do(next)
	}
}

func (r *Runner) laneOf(process string, thread uint32) *lane {
	for _, l := range r.lanes {
		if l.process == process && l.thread == thread {
			return l
		}
	}
	r.lanes = append(r.lanes, &lane{process: process, thread: thread})
	return r.lanes[len(r.lanes)-1]
}

// Racing reports whether there is a race that has not been run.
func (r *Runner) Racing() bool { return len(r.race) > 0 }

// Join runs the race, if there is one, after the calls that came before it.
func (r *Runner) Join() { r.join("", nil) }

// Strike has a disruption fall beside the race, if there is one. One that waits for its moment is started first.
func (r *Runner) Strike(blow *history.Record) {
	r.Flush()
	apply := func() { r.then(r.target.Apply, blow) }
	if d := blow.GetDisruption(); !r.Racing() || d.GetAt() != nil || !d.GetKind().Spoils() {
		apply()
		apply = func() {}
	}
	r.join("", apply)
	r.then(r.record, blow)
}

// join leaves the threads of a victim running. If there is a blow, that is called once all threads have started, and
// their results are dropped.
func (r *Runner) join(victim string, blow func()) {
	if !r.Racing() {
		return
	}
	r.Flush()
	returns := &history.Returns{Threads: uint32(len(r.lanes))}
	trips := ops.Batcher{Execute: r.target.Execute, Err: r.Err}
	var awaits []*ops.Call
	slices.SortStableFunc(r.lanes, func(a, b *lane) int { return cmp.Compare(a.process, b.process) })
	for i, l := range r.lanes {
		// The last lane takes the main thread, which starts soonest after the others.
		if i == len(r.lanes)-1 && l.process != victim && blow == nil {
			for _, call := range l.calls {
				trips.Add(call)
			}
			break
		}
		r.tasks++
		start := &wire.Start{}
		for _, call := range l.calls {
			start.Ops = append(start.Ops, call.Op)
		}
		trips.Add(&ops.Call{Process: l.process, Op: wire.On(taskHandles+r.tasks, start)})
		if l.process != victim {
			awaits = append(awaits, r.await(l, returns, blow != nil))
		}
	}
	if blow != nil {
		trips.Flush()
		blow()
		trips.Err = cmp.Or(trips.Err, r.Err)
	}
	for _, await := range slices.Backward(awaits) {
		trips.Add(await)
	}
	trips.Flush()
	returns.Broken = trips.Err != nil
	for _, call := range r.race {
		returns.Calls = append(returns.Calls, &history.Return{Result: call.Result})
	}
	r.then(r.record, &history.Record{Returns: returns})
	r.race, r.lanes, r.Err = nil, nil, cmp.Or(r.Err, trips.Err)
}

// await is the call that waits for the newest task, and gives its results to the lane's calls.
func (r *Runner) await(l *lane, returns *history.Returns, spoiled bool) *ops.Call {
	limit := int64(r.target.Scale(threadTime + time.Duration(len(l.calls))*callTime))
	if spoiled {
		limit += int64(ops.CommandTimeout)
	}
	op := wire.On(taskHandles+r.tasks, &wire.Await{TimeoutNs: limit})
	return &ops.Call{Process: l.process, Op: op, Check: func(result *wire.Result) error {
		if !result.GetTask().GetDone() {
			returns.StuckNs = limit
		}
		for i, result := range result.GetTask().GetResults() {
			if !spoiled {
				l.calls[i].Result = result
			}
		}
		return nil
	}}
}
