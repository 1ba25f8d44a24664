package ops_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

const (
	context = iota + 1
	pd
	memory
	qp
	cq
	mr
	other
)

var refused = &wire.Result{Returned: int32(wire.Errno_EBUSY)}

func populated() *ops.Objects {
	t := &ops.Objects{}
	t.Record(wire.On(context, &wire.Open{}), nil)
	t.Record(wire.On(pd, &wire.AllocPd{Context: context}), nil)
	t.Record(wire.On(cq, &wire.CreateCq{Context: context}), nil)
	t.Record(wire.On(qp, &wire.CreateQp{Pd: pd, SendCq: cq, RecvCq: cq}), nil)
	t.Record(wire.On(memory, &wire.MapMemory{}), nil)
	t.Record(wire.On(mr, &wire.RegMr{Pd: pd, Memory: memory}), nil)
	return t
}

func live(t *ops.Objects) (handles []int) {
	for _, o := range t.Live(func(*ops.Object[struct{}]) bool { return true }) {
		handles = append(handles, int(o.Handle))
	}
	return handles
}

func TestObjectsHoldWhatTheyAreMadeOfUntilTheyGo(t *testing.T) {
	g, tracker := NewWithT(t), populated()
	g.Expect(live(tracker)).To(Equal([]int{qp, mr, memory, cq, pd, context}))
	g.Expect(tracker.Get(mr).Held(wire.Object_CONTEXT)).To(BeIdenticalTo(tracker.Get(context)))
	g.Expect(tracker.Get(cq).Users).To(Equal(2))

	tracker.Record(wire.On(qp, &wire.Destroy{}), refused)
	tracker.Record(wire.On(other, &wire.AllocPd{Context: context}), refused)
	g.Expect(live(tracker)).To(HaveLen(6))

	tracker.Record(wire.On(qp, &wire.Destroy{}), nil)
	tracker.Record(wire.On(mr, &wire.DeregMr{}), nil)
	g.Expect(tracker.Get(mr).Retired).To(BeTrue())
	tracker.Record(wire.On(mr, &wire.Destroy{}), nil)
	g.Expect([]int{tracker.Get(cq).Users, tracker.Get(pd).Users, tracker.Get(memory).Users}).To(HaveEach(0))
}

func TestAChangeReplacesWhatIsHeldOfItsKindAlone(t *testing.T) {
	g, tracker := NewWithT(t), populated()
	tracker.Record(wire.On(other, &wire.AllocPd{Context: context}), nil)
	tracker.Record(wire.On(mr, &wire.ReregMr{Pd: other}), nil)
	g.Expect(tracker.Get(mr).Holds).To(ConsistOf(tracker.Get(memory), tracker.Get(other)))
	g.Expect([]int{tracker.Get(pd).Users, tracker.Get(other).Users}).To(HaveEach(1))
}

func TestAContextTakesItsObjectsAlongButNotMemory(t *testing.T) {
	tracker := populated()
	tracker.Record(wire.On(context, &wire.Destroy{}), nil)
	NewWithT(t).Expect(live(tracker)).To(Equal([]int{memory}))
}

func TestATaskCountsOnceItHasEnded(t *testing.T) {
	g, tracker := NewWithT(t), populated()
	await := func(task *wire.Task) {
		tracker.Record(wire.On(other, &wire.Await{}), &wire.Result{Value: &wire.Result_Task{Task: task}})
	}
	tracker.Record(wire.On(other, &wire.Start{Ops: []*wire.Op{
		wire.On(qp, &wire.Destroy{}), wire.On(pd, &wire.Destroy{}), wire.On(mr, &wire.Destroy{}),
	}}), nil)
	await(&wire.Task{})
	g.Expect(live(tracker)).To(HaveExactElements(other, qp, mr, memory, cq, pd, context))
	await(&wire.Task{Done: true, Results: []*wire.Result{{}, refused}})
	g.Expect(live(tracker)).To(HaveExactElements(mr, memory, cq, pd, context))
}

func TestAnEventIsHeldOnlyIfOneCame(t *testing.T) {
	g, tracker, get := NewWithT(t), populated(), wire.On(context, &wire.GetEvent{HoldAs: other})
	tracker.Record(get, &wire.Result{})
	g.Expect(tracker.Get(other)).To(BeNil())
	tracker.Record(get, &wire.Result{Value: &wire.Result_Event{Event: &wire.Event{}}})
	g.Expect(live(tracker)[0]).To(Equal(other))
	tracker.Record(wire.On(other, &wire.AckEvent{}), nil)
	g.Expect(tracker.Get(other)).To(BeNil())
}

func TestAPoolHasTheSRQsThatItReportsEvenAfterAFailure(t *testing.T) {
	g, tracker := NewWithT(t), populated()
	report := func(verb wire.Verb, pool *wire.Pool) {
		tracker.Record(wire.On(other, verb), &wire.Result{Returned: 1, Value: &wire.Result_Pool{Pool: pool}})
	}
	tracker.Record(wire.On(other, &wire.CreatePool{Pd: pd}), nil)
	report(&wire.PoolInit{Srqs: []uint32{20, 21, 22}}, &wire.Pool{Free: []uint32{20}, Borrowed: []uint32{21}})
	g.Expect(live(tracker)[:4]).To(HaveExactElements(qp, other, 21, 20))
	report(&wire.PoolDestroy{}, &wire.Pool{Borrowed: []uint32{21}})
	g.Expect(live(tracker)[:4]).To(HaveExactElements(qp, other, 21, mr))
	g.Expect(tracker.Get(21).Held(wire.Object_PD)).To(BeIdenticalTo(tracker.Get(pd)))
}

func TestAnOpFitsOnlyWithHandlesOfTheDeclaredKinds(t *testing.T) {
	tracker := populated()
	for op, fits := range map[*wire.Op]bool{
		wire.On(other, &wire.RegMr{Pd: pd}):             true,
		wire.On(other, &wire.RegMr{Pd: cq}):             false,
		wire.On(other, &wire.RegMr{Pd: pd, Memory: mr}): false,
		wire.On(mr, &wire.RegMr{Pd: pd}):                false,
		wire.On(0, &wire.Open{}):                        false,
		wire.On(qp, &wire.PostRecv{}):                   true,
		wire.On(cq, &wire.PostRecv{}):                   false,
		wire.On(cq, &wire.Destroy{}):                    true,
		wire.On(other, &wire.Destroy{}):                 false,
		wire.On(context, &wire.GetEvent{HoldAs: cq}):    false,
		wire.On(0, &wire.Sleep{}):                       true,
		{}:                                              false,
	} {
		NewWithT(t).Expect(tracker.Fits(op)).To(Equal(fits), op.String())
	}
}
