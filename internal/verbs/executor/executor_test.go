package executor

import (
	"slices"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// fakeStack fails each op on the handle `failing`, and holds each on `blocking`.
type fakeStack struct {
	release chan struct{}
	mutex   sync.Mutex
	threads []int
	short   bool
}

const failing, blocking, taskHandle = 100, 101, 102

func (f *fakeStack) Do(op *wire.Op) (*wire.Result, error) {
	if op.GetHandle() == blocking {
		<-f.release
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.threads = append(f.threads, unix.Gettid())
	if op.GetHandle() == failing || f.short {
		return &wire.Result{Returned: -1, Errno: wire.Errno_ENOMEM}, nil
	}
	return &wire.Result{}, nil
}

func (f *fakeStack) Withhold(*wire.Shortage) (Restore, error) {
	set := func(short bool) error {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.short = short
		return nil
	}
	return func(*wire.Result) error {
		time.Sleep(time.Millisecond) // It lasts for long enough that a task would come by.
		return set(false)
	}, set(true)
}

func setUp(t *testing.T) (*WithT, *fakeStack, func(...*wire.Op) ([]*wire.Result, error)) {
	stack := &fakeStack{release: make(chan struct{})}
	e := New(stack, NewOSThreads())
	return NewWithT(t), stack, func(ops ...*wire.Op) ([]*wire.Result, error) { return e.Execute(&wire.Batch{Ops: ops}) }
}

func create(handle wire.Handle) *wire.Op { return wire.On(handle, &wire.AllocPd{}) }

func stopping(op *wire.Op) *wire.Op {
	op.StopOnFailure = true
	return op
}

func await(timeout time.Duration, stop bool) *wire.Op {
	return wire.On(taskHandle, &wire.Await{TimeoutNs: int64(timeout), Stop: stop})
}

func TestABatchStopsOnlyWhereItIsTold(t *testing.T) {
	g, stack, execute := setUp(t)
	g.Expect(execute(create(failing), stopping(create(1)), stopping(create(failing)), create(2))).To(HaveLen(3))
	g.Expect(execute(create(3))).To(HaveLen(1))
	g.Expect(stack.threads).To(And(HaveLen(4), HaveEach(stack.threads[0])))
}

func TestATaskBlocksItsOwnThreadOnly(t *testing.T) {
	g, stack, execute := setUp(t)
	results, err := execute(wire.On(taskHandle, &wire.Start{Ops: []*wire.Op{create(blocking)}}), create(1),
		await(time.Millisecond, false))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(results[2].GetTask().GetDone()).To(BeFalse())

	close(stack.release)
	g.Expect(execute(await(time.Minute, false))).To(HaveExactElements(HaveField("GetTask().GetResults()", HaveLen(1))))
	g.Expect(stack.threads[0]).NotTo(Equal(stack.threads[1]))
	g.Expect(execute(await(0, false))).Error().To(MatchError(ContainSubstring("no such task")))
}

func TestAShortageSparesTheOpsOfATask(t *testing.T) {
	starved := create(2)
	starved.Shortage = &wire.Shortage{}
	for _, verb := range []wire.Verb{&wire.AllocPd{}, &wire.PostSend{}, &wire.ResizeCq{}, &wire.ModifySrq{},
		&wire.ModifyQp{}, &wire.PoolInit{}} {
		op := stopping(wire.On(1, verb))
		t.Run(op.Name(), func(t *testing.T) {
			g, _, execute := setUp(t)
			g.Expect(execute(wire.On(taskHandle, &wire.Start{Ops: []*wire.Op{op}, Repeat: true}))).To(HaveLen(1))
			for range 20 {
				g.Expect(execute(starved)).To(HaveExactElements(HaveField("Cause()", wire.Errno_ENOMEM)))
			}
			g.Expect(execute(await(time.Minute, true))).To(HaveExactElements(HaveField("GetTask()", And(
				HaveField("GetRounds()", BeNumerically(">", 0)),
				HaveField("GetResults()", HaveExactElements(HaveField("Failed()", false))),
			))))
		})
	}
}

func TestAShortageDoesNotWaitForATaskThatWaits(t *testing.T) {
	starved := create(2)
	starved.Shortage = &wire.Shortage{}
	for _, verb := range []wire.Verb{&wire.Poll{}, &wire.GetEvent{}, &wire.Destroy{}} {
		g, stack, execute := setUp(t)
		g.Expect(execute(wire.On(taskHandle, &wire.Start{Ops: []*wire.Op{wire.On(blocking, verb)}}),
			await(time.Millisecond, false), starved)).To(HaveLen(3))
		close(stack.release)
	}
}

func TestAnUnknownFieldAnywhereRefusesTheWholeBatch(t *testing.T) {
	g, stack, execute := setUp(t)
	span := &wire.Span{}
	span.ProtoReflect().SetUnknown([]byte{0x78, 1})
	nested := wire.On(2, &wire.PostRecv{Requests: []*wire.RecvRequest{{Scatter: []*wire.Span{span, {}}}}})
	g.Expect(execute(create(1), wire.On(taskHandle, &wire.Start{Ops: []*wire.Op{nested}}))).Error().
		To(MatchError(ErrUnsupported))
	g.Expect(stack.threads).To(BeEmpty())
}

func TestAnEmptyBatchWaitsForTheOpInProgressAlone(t *testing.T) {
	g, stack, execute := setUp(t)
	defer close(stack.release)
	go func() { _, _ = execute(slices.Repeat([]*wire.Op{create(blocking)}, 1<<16)...) }()
	stack.release <- struct{}{}

	answered := make(chan error, 1)
	go func() {
		_, err := execute()
		answered <- err
	}()
	// The batch is far from its end when this runs out.
	g.Eventually(func() chan error {
		stack.release <- struct{}{}
		return answered
	}).WithTimeout(time.Minute).Should(Receive(BeNil()))
}
