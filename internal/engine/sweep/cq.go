package sweep

import (
	"math"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A large CQ spans more than one page table, and more than one level of a driver's own.
const cqDepth, largeCQ = 8, 1<<15 - 1

var cqVerbs = subject{
	creates: []Verb{
		{Name: "create-cq/small", prepare: createCQ(cqDepth)},
		{Name: "create-cq/large", prepare: createCQ(largeCQ)},
	},
	uses:     []Verb{{Name: "resize-cq", lacks: lacksResizeCQ, prepare: resizeCQ}},
	destroys: []Verb{{Name: "destroy-cq", prepare: destroying((*fixture).cq)}},
}

func (f *fixture) cq() wire.Handle {
	return f.the(&wire.CreateCq{Context: f.context(), Entries: cqDepth})
}

func createCQ(entries uint32) func(*fixture) call {
	return func(f *fixture) call {
		create := &wire.CreateCq{Context: f.context(), Entries: entries}
		return call{op: f.making(create), bad: append(f.oversizedCQs(&create.Entries),
			badArgument{"a vector past the last", true, func() { create.Vector = f.Device.GetCompletionVectors() }})}
	}
}

// resizeCQ shows the new room by a flush of more receives than the old could have held.
func resizeCQ(f *fixture) call {
	f.receives = slots
	f.sendMessage()
	resize := &wire.ResizeCq{Entries: 2 * slots}
	return call{
		op: wire.On(f.cq(), resize), bad: f.oversizedCQs(&resize.Entries),
		intact: func(*wire.Op) { f.sendMessage() },
		use: func() {
			f.postReceives(slots)
			f.must(f.entering(wire.QpState_ERR))
			// The pause keeps the poll from making room as the flush goes.
			f.must(wire.On(0, &wire.Sleep{Ns: int64(f.Scale(time.Millisecond))}))
			f.expect(f.polling(slots), "the CQ is too small",
				func(r *wire.Result) bool { return len(r.GetCompletions().GetEntries()) == slots })
		},
	}
}

// lacksResizeCQ is never in doubt, since no driver says so with EINVAL.
func lacksResizeCQ(profile *wire.Profile, last *ops.Call) (lacks, inDoubt bool) {
	return last.Op.GetResizeCq() != nil && last.Result.ShowsLack(profile.CqResize), false
}

func (f *fixture) polling(count uint32) *wire.Op {
	return wire.On(f.cq(), &wire.Poll{Count: count, TimeoutNs: f.patience()})
}

// oversizedCQs goes just past the limit only if that is exact, since a provider may else allocate all of such a CQ.
func (f *fixture) oversizedCQs(entries *uint32) []badArgument {
	bad := []badArgument{{"too many entries", true, func() { *entries = math.MaxInt32 }}}
	if f.Profile.GetLimitsAreExact() {
		bad = append(bad, badArgument{"entries past the limit", true, func() { *entries = f.Device.GetMaxCqe() + 1 }})
	}
	return bad
}
