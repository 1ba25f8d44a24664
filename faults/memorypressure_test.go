package faults

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
)

// shortages counts those that the spec's process was sent, by their kind.
func (r *rig) shortages() map[string]int {
	kinds := map[string]int{}
	for _, op := range r.sent[lab.Main] {
		if op.GetShortage() != nil {
			kinds[fmt.Sprintf("%T", op.GetShortage().GetOf())]++
		}
	}
	return kinds
}

func (r *rig) registerSome() {
	endpoint := r.spec.Open()
	for range 40 {
		region := endpoint.Try(endpoint.NewHandle(), &wire.RegMr{Pd: endpoint.PD, Length: 1 << 16})
		r.Expect(region.GetKey()).NotTo(BeZero(), "the spec gets the result of its own op")
	}
}

func TestPressureTriesEachCreateInAShortageFirst(t *testing.T) {
	r := newRig(t)
	r.begin(1, false, memoryPressure{})
	r.registerSome()
	r.Expect(r.shortages()).To(HaveLen(5), "kinds of shortage")
	r.Expect(r.end()).To(And(BeNumerically(">", 20), BeNumerically("<=", 41)))
}

func TestPressureLeavesAPausedSpecAlone(t *testing.T) {
	r := newRig(t)
	r.begin(1, false, memoryPressure{})
	r.spec.Quietly(r.registerSome)
	r.Expect(r.shortages()).To(BeEmpty())
	r.spec.Open()
	r.Expect(r.end()).To(BeEquivalentTo(1))
}

func TestPressureFailsNoCommandOnceTheSpecHasThreads(t *testing.T) {
	r := newRig(t)
	r.begin(1, false, memoryPressure{})
	r.spec.Process().Start(wire.On(0, &wire.QueryPinned{}))
	r.registerSome()
	r.Expect(r.shortages()).To(And(HaveLen(4), Not(HaveKey("*wire.Shortage_Command"))))
}

func TestPressureJudgesItsAttempts(t *testing.T) {
	for check, spoil := range map[string]func(*wire.Op, *wire.Result){
		"alloc_pd sets an error when it is refused": func(_ *wire.Op, result *wire.Result) {
			result.Errno = wire.Errno_OK
		},
		"reg_mr beyond RLIMIT_MEMLOCK is refused": func(_ *wire.Op, result *wire.Result) { result.Returned = 0 },
		"what was granted during a shortage can be destroyed": func(op *wire.Op, result *wire.Result) {
			if op.GetDestroy() != nil {
				result.Returned = int32(wire.Errno_EBUSY)
			}
		},
	} {
		r := newRig(t)
		r.begin(1, false, memoryPressure{})
		r.spoil = spoil
		r.failsCheck(check, r.registerSome)
	}
}

func TestOOMKillsOneBusyProcessOnce(t *testing.T) {
	for name, beforeTheEnd := range map[string]func(*rig){
		"within four batches": func(r *rig) {
			for range 4 {
				r.spec.Process().Pinned()
			}
		},
		"for a pause": func(r *rig) { r.spec.Quietly(func() {}) },
		"before a task of the spec's": func(r *rig) {
			r.spec.Process().Must(1, &wire.Start{Ops: []*wire.Op{wire.On(0, &wire.QueryPinned{})}}).Result()
		},
	} {
		r := newRig(t)
		for seed := range uint64(4) {
			r.begin(seed, false, memoryPressure{}, "-mode=oom")
			r.Expect(r.tasks("helper oom")).To(HaveExactElements(HaveField("Repeat", true)))
			r.Expect(r.killed).To(BeEmpty())
			beforeTheEnd(r)
			r.Expect(r.killed).To(HaveExactElements("OOM"), name)
			r.Expect(r.end()).To(BeEquivalentTo(1))
			r.Expect(r.killed).To(HaveLen(1))
		}
	}
}
