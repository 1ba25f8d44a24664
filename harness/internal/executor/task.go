package executor

import (
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A task runs ops on its own thread. Its outcome may be read once done is closed.
type task struct {
	stop    func()
	stopped chan struct{}
	done    chan struct{}
	outcome *wire.Task
	err     error
}

func (e *Executor) start(handle wire.Handle, start *wire.Start) (*wire.Result, error) {
	if handle == 0 || e.tasks[handle] != nil {
		return nil, errors.New("the handle is not free")
	}
	t := &task{stopped: make(chan struct{}), done: make(chan struct{}), outcome: &wire.Task{Done: true}}
	t.stop = sync.OnceFunc(func() { close(t.stopped) })
	e.tasks[handle] = t

	running := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(t.done)
		close(running)
		e.runRounds(t, start)
	}()
	<-running
	return &wire.Result{}, nil
}

func (e *Executor) runRounds(t *task, start *wire.Start) {
	began := time.Now()
	defer func() { t.outcome.ElapsedNs = int64(time.Since(began)) }()
	for {
		next := time.Now().Add(time.Duration(start.GetIntervalNs()))
		var whole bool
		if t.outcome.Results, whole, t.err = e.run(start.GetOps(), e.do); !whole {
			return
		}
		t.outcome.Rounds++
		if !start.GetRepeat() || closedWithin(t.stopped, time.Until(next)) {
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
		t.stop()
	}
	if !closedWithin(t.done, time.Duration(await.GetTimeoutNs())) {
		return &wire.Result{Value: &wire.Result_Task{Task: &wire.Task{}}}, nil
	}
	delete(e.tasks, handle)
	return &wire.Result{Value: &wire.Result_Task{Task: t.outcome}}, t.err
}

// closedWithin looks at the channel after the wait too, so that a closed channel
// wins over an expired timer.
func closedWithin(signal <-chan struct{}, timeout time.Duration) bool {
	if timeout > 0 {
		select {
		case <-signal:
		case <-time.After(timeout):
		}
	}
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
