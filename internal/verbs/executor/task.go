package executor

import (
	"errors"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A task runs ops on its own thread. Its outcome may be read once done is open.
type task struct {
	stopped, done Latch
	outcome       *wire.Task
	err           error
	// loop, if set, runs the first rounds.
	loop Loop
}

func (e *Executor) start(handle wire.Handle, start *wire.Start) (*wire.Result, error) {
	if handle == 0 || e.tasks[handle] != nil {
		return nil, errTaken
	}
	if start.GetRepeat() && len(start.GetOps()) == 0 {
		return nil, errors.New("there are no ops to repeat")
	}
	t := &task{stopped: e.threads.NewLatch(), done: e.threads.NewLatch(), outcome: &wire.Task{Done: true}}
	t.loop = e.gate.admitLoop(e.stack, start)
	e.tasks[handle] = t
	e.threads.Go(func() {
		began := e.threads.Now()
		if t.loop == nil || e.runLoop(t) {
			e.runRounds(t, start)
		}
		t.outcome.ElapsedNs = int64(e.threads.Now() - began)
		t.done.Open()
	})
	return &wire.Result{}, nil
}

// runLoop reports whether the task is to go on, because it was another op that ended its loop.
func (e *Executor) runLoop(t *task) bool {
	defer e.gate.endLoop(t.loop)
	t.outcome.Results, t.outcome.Rounds = t.loop.Run(e.threads.Now())
	return !t.outcome.Results[len(t.outcome.Results)-1].Failed() && !t.stopped.Wait(0)
}

func (e *Executor) runRounds(t *task, start *wire.Start) {
	for {
		next := e.threads.Now() + time.Duration(start.GetIntervalNs())
		var whole bool
		t.outcome.Results, whole, t.err = e.run(start.GetOps(), e.do)
		if !whole {
			return
		}
		t.outcome.Rounds++
		if !start.GetRepeat() || t.stopped.Wait(next-e.threads.Now()) {
			return
		}
	}
}

func (e *Executor) await(handle wire.Handle, await *wire.Await) (*wire.Result, error) {
	t := e.tasks[handle]
	if t == nil {
		return nil, errors.New("no such task")
	}
	if await.GetStop() {
		t.stopped.Open()
		if t.loop != nil {
			t.loop.Stop()
		}
	}
	if !t.done.Wait(time.Duration(await.GetTimeoutNs())) {
		return &wire.Result{Value: &wire.Result_Task{Task: &wire.Task{}}}, nil
	}
	delete(e.tasks, handle)
	return &wire.Result{Value: &wire.Result_Task{Task: t.outcome}}, t.err
}
