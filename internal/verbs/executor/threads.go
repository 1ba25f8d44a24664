package executor

import (
	"runtime"
	"sync"
	"time"
)

// Threads are the threads and the clock of a process, real or simulated.
type Threads interface {
	Now() time.Duration
	// OnMain runs body on the one main thread, and waits for it.
	OnMain(body func())
	// Go runs body on a new thread.
	Go(body func())
	// BeforeOp is where a simulated thread lets others run. No lock is held then.
	BeforeOp()
	NewLatch() Latch
}

// A Latch opens once, and stays open.
type Latch interface {
	Open()
	// Wait reports whether the latch is open within the time.
	Wait(timeout time.Duration) bool
}

type osThreads struct {
	epoch time.Time
	work  chan func()

	mutex sync.Mutex
	// running counts the threads but the main one, and procs is GOMAXPROCS without them.
	running, procs int
}

// NewOSThreads locks a main thread, which lasts as long as the process.
func NewOSThreads() Threads {
	slackenMonitor()
	t := &osThreads{epoch: time.Now(), work: make(chan func())}
	goLocked(func() {
		for body := range t.work {
			body()
		}
	})
	return t
}

func (t *osThreads) Now() time.Duration { return time.Since(t.epoch) }

func (t *osThreads) OnMain(body func()) {
	done := make(chan struct{})
	t.work <- func() {
		defer close(done)
		body()
	}
	<-done
}

// Go lets the thread race with the others, even if GOMAXPROCS is otherwise 1.
func (t *osThreads) Go(body func()) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.running++
	if t.running == 1 {
		t.procs = runtime.GOMAXPROCS(runtime.NumCPU())
	}
	goLocked(func() {
		body()
		t.mutex.Lock()
		defer t.mutex.Unlock()
		t.running--
		if t.running == 0 {
			runtime.GOMAXPROCS(t.procs)
		}
	})
}

// goLocked returns once the thread runs.
func goLocked(body func()) {
	running := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		close(running)
		body()
	}()
	<-running
}

func (*osThreads) BeforeOp() {}

func (*osThreads) NewLatch() Latch { return &channelLatch{opened: make(chan struct{})} }

type channelLatch struct {
	once   sync.Once
	opened chan struct{}
}

func (l *channelLatch) Open() { l.once.Do(func() { close(l.opened) }) }

// Wait looks at the channel after the wait too, so that an open latch wins over
// an expired timer.
func (l *channelLatch) Wait(timeout time.Duration) bool {
	if timeout > 0 {
		select {
		case <-l.opened:
		case <-time.After(timeout):
		}
	}
	select {
	case <-l.opened:
		return true
	default:
		return false
	}
}
