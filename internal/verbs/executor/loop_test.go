package executor

import (
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// loopingStack has one loop, which counts loopRounds once it is stopped or its round fails.
type loopingStack struct {
	Stack
	stop    Latch
	fails   bool
	looping atomic.Bool
	// entered is told of each op on `watched` or `blocking`, and whether a loop was under way.
	entered chan bool
}

const loopRounds, watched = 1 << 40, 103

func (s *loopingStack) Loop(round []*wire.Op) Loop {
	s.looping.Store(true)
	s.fails = round[0].GetHandle() == failing
	return s
}

func (s *loopingStack) Stop() { s.stop.Open() }

func (s *loopingStack) Run(time.Duration) ([]*wire.Result, uint64) {
	defer s.looping.Store(false)
	if s.fails {
		return []*wire.Result{{Returned: -1}}, loopRounds
	}
	s.stop.Wait(time.Minute)
	return []*wire.Result{{}}, loopRounds
}

func (s *loopingStack) Do(op *wire.Op) (*wire.Result, error) {
	if op.GetHandle() == watched || op.GetHandle() == blocking {
		s.entered <- s.looping.Load()
	}
	return s.Stack.Do(op)
}

func setUpLooping(t *testing.T) (*WithT, *loopingStack, *fakeStack, func(...*wire.Op) ([]*wire.Result, error)) {
	below, threads := &fakeStack{release: make(chan struct{})}, NewOSThreads()
	stack := &loopingStack{Stack: below, stop: threads.NewLatch(), entered: make(chan bool, 2)}
	e := New(stack, threads)
	return NewWithT(t), stack, below, func(ops ...*wire.Op) ([]*wire.Result, error) {
		return e.Execute(&wire.Batch{Ops: ops})
	}
}

func repeat(handle wire.Handle, interval time.Duration) *wire.Op {
	return wire.On(taskHandle,
		&wire.Start{Ops: []*wire.Op{stopping(create(handle))}, Repeat: true, IntervalNs: int64(interval)})
}

func endAfterRounds(comparator string, rounds uint64) OmegaMatcher {
	return HaveExactElements(HaveField("GetTask()",
		And(HaveField("GetDone()", true), HaveField("GetRounds()", BeNumerically(comparator, rounds)))))
}

func TestOnlyAFlatOutTaskIsALoop(t *testing.T) {
	g, _, _, execute := setUpLooping(t)
	g.Expect(execute(repeat(1, 0))).To(HaveLen(1))
	g.Expect(execute(await(time.Minute, true))).To(endAfterRounds("==", loopRounds))
	g.Expect(execute(repeat(1, time.Hour))).To(HaveLen(1))
	g.Expect(execute(await(time.Minute, true))).To(endAfterRounds("==", 1))
}

func TestAFailureInALoopEndsItsTask(t *testing.T) {
	g, _, below, execute := setUpLooping(t)
	g.Expect(execute(repeat(failing, 0))).To(HaveLen(1))
	g.Expect(execute(await(time.Minute, false))).To(endAfterRounds("==", loopRounds))
	g.Expect(below.threads).To(BeEmpty())
}

func TestAnotherOpEndsALoopButNotItsTask(t *testing.T) {
	g, stack, below, execute := setUpLooping(t)
	g.Expect(execute(repeat(blocking, 0), create(watched))).To(HaveLen(2))
	g.Expect([]bool{<-stack.entered, <-stack.entered}).To(HaveEach(false))

	g.Expect(execute(await(0, true))).To(HaveExactElements(HaveField("GetTask().GetDone()", false)))
	close(below.release)
	g.Expect(execute(await(time.Minute, true))).To(endAfterRounds("==", loopRounds+1))
}

func TestNoLoopStartsDuringAnotherOp(t *testing.T) {
	g, stack, below, execute := setUpLooping(t)
	defer close(below.release)
	g.Expect(execute(wire.On(1, &wire.Start{Ops: []*wire.Op{create(blocking)}}))).To(HaveLen(1))
	<-stack.entered
	g.Expect(execute(repeat(2, 0))).To(HaveLen(1))
	g.Expect(execute(await(time.Minute, true))).To(endAfterRounds("<", loopRounds))
}
