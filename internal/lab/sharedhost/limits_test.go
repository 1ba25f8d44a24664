package sharedhost

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func task(handle wire.Handle, ops ...*wire.Op) *wire.Op {
	return wire.On(handle, &wire.Start{Ops: ops})
}

func newLimits() *Limits {
	device := &wire.Device{PageBytes: 4096, MaxQpWr: 1 << 15, MaxSge: 4, MaxSrqWr: 1 << 15, MaxSrqSge: 4}
	return &Limits{QPs: 2, Lockable: 8 << 20, Lift: "root", Device: device}
}

func successes(n int) []*wire.Result { return slices.Repeat([]*wire.Result{{}}, n) }

func TestQPsAreCappedOverAllProcessesAndTasks(t *testing.T) {
	g, r := NewWithT(t), newLimits()
	qp := func(handle wire.Handle) *wire.Op { return wire.On(handle, &wire.CreateQp{}) }
	one, two, refused := []*wire.Op{qp(1)}, []*wire.Op{qp(1), qp(2)}, MatchError("more than 2 QPs need --dedicated")
	g.Expect(r.Admit([]*wire.Op{qp(1), qp(2), wire.On(1, &wire.Destroy{}), qp(3)})).To(Succeed())
	g.Expect(r.Admit([]*wire.Op{qp(3), task(4, two...)})).To(refused)

	g.Expect(r.Record("a", two, []*wire.Result{{}, {Returned: -1}})).To(Succeed())
	g.Expect(r.Admit(one)).To(Succeed())
	g.Expect(r.Record("b", []*wire.Op{task(9, one...)}, successes(1))).To(Succeed())
	g.Expect(r.Admit(one)).To(refused)
	done := &wire.Result{Value: &wire.Result_Task{Task: &wire.Task{Done: true, Results: successes(1)}}}
	g.Expect(r.Record("b", []*wire.Op{wire.On(9, &wire.Await{})}, []*wire.Result{done})).To(Succeed())
	g.Expect(r.Admit(one)).To(refused)
	g.Expect(r.Record("b", []*wire.Op{wire.On(1, &wire.Destroy{})}, successes(1))).To(Succeed())
	g.Expect(r.Admit(one)).To(Succeed())
	g.Expect(r.Admit(two)).To(refused)
	r.Forget("a")
	g.Expect(r.Admit(two)).To(Succeed())
}

func TestENOMEMIsTheDriversUnlessTheLimitMayHaveCausedIt(t *testing.T) {
	mr := func(handle wire.Handle, mib uint64) *wire.Op { return wire.On(handle, &wire.RegMr{Length: mib << 20}) }
	qp := func(depth uint32) *wire.Op { return wire.On(1, &wire.CreateQp{Cap: &wire.QpCap{MaxSendWr: depth}}) }
	resize, srq := wire.On(1, &wire.ResizeCq{Entries: 1 << 20}), &wire.SrqAttr{MaxWr: 1 << 13}
	short := mr(1, 9)
	short.Shortage = &wire.Shortage{}
	for name, test := range map[string]struct {
		ops     []*wire.Op // The last one fails.
		excused bool
	}{
		"a small region":       {[]*wire.Op{mr(1, 5)}, false},
		"two regions":          {[]*wire.Op{mr(1, 5), mr(2, 5)}, true},
		"one was destroyed":    {[]*wire.Op{mr(1, 5), wire.On(1, &wire.Destroy{}), mr(2, 5)}, false},
		"one was deregistered": {[]*wire.Op{mr(1, 5), wire.On(1, &wire.DeregMr{}), mr(2, 5)}, false},
		"one is a task's":      {[]*wire.Op{task(3, mr(1, 5)), mr(2, 5)}, true},
		"one is in mapped memory": {[]*wire.Op{wire.On(3, &wire.MapMemory{Length: 1 << 30}),
			wire.On(1, &wire.RegMr{Memory: 3, Offset: 1, Length: 5 << 20}), mr(2, 5)}, true},
		"mapping pins nothing": {[]*wire.Op{wire.On(3, &wire.MapMemory{Length: 1 << 30}), mr(2, 5)}, false},
		"its context was closed": {[]*wire.Op{wire.On(3, &wire.Open{}), wire.On(4, &wire.AllocPd{Context: 3}),
			wire.On(1, &wire.RegMr{Pd: 4, Length: 5 << 20}), wire.On(3, &wire.Destroy{}), mr(2, 5)}, false},
		"an injected shortage":   {[]*wire.Op{short}, false},
		"a PD pins nothing":      {[]*wire.Op{mr(1, 9), wire.On(2, &wire.AllocPd{})}, false},
		"a deep QP":              {[]*wire.Op{qp(1 << 15)}, true},
		"a QP beyond the device": {[]*wire.Op{qp(1<<15 + 1)}, false},
		"a CQ that grows":        {[]*wire.Op{resize}, true},
		"a CQ that has grown":    {[]*wire.Op{wire.On(1, &wire.CreateCq{}), resize, mr(2, 1)}, true},
		"an SRQ":                 {[]*wire.Op{wire.On(1, &wire.CreateSrq{Attr: srq})}, false},
		"a pool of SRQs":         {[]*wire.Op{wire.On(1, &wire.PoolInit{Srqs: []uint32{2, 3}, Attr: srq})}, true},
	} {
		t.Run(name, func(t *testing.T) {
			g, r, want := NewWithT(t), newLimits(), Succeed()
			if test.excused {
				want = MatchError("pinning more than 8 MiB needs root")
			}
			g.Expect(r.Record("other", []*wire.Op{mr(1, 7)}, successes(1))).To(Succeed())
			results := append(successes(len(test.ops)-1), &wire.Result{Returned: -1, Errno: wire.Errno_ENOMEM})
			g.Expect(r.Record("spec", test.ops, results)).To(want)
		})
	}
}
