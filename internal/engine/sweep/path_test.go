package sweep

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func at(stack ...string) *wire.Point {
	return &wire.Point{Kind: wire.Point_SLAB, Stack: append(stack, "__x64_sys_ioctl+0x1")}
}

func newTally() *Tally { return newTallies([]Verb{{Name: "create-srq/basic"}})[0] }

func wanted(t *Tally, p path) (indexes []int) {
	for index := range p {
		if _, wants := t.wants(p, index, false); wants {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

func TestALoopIsFailedInItsFirstSecondAndLastRound(t *testing.T) {
	loop := at("loop+0x1")
	NewWithT(t).Expect(wanted(newTally(), path{at("a+0x1"), loop, loop, loop, at("a+0x2"), loop, loop})).
		To(Equal([]int{0, 1, 2, 4, 6}))
}

func TestAnInjectionThatLandsElsewhereCountsWhereItLands(t *testing.T) {
	g := NewWithT(t)
	tally, r := newTally(), path{at("a+0x1"), at("b+0x1"), at("stack_depot_save_flags+0x1")}
	id, _ := r.idAt(0)
	for range maxAttempts {
		g.Expect(wanted(tally, r)).To(ContainElement(0))
		tally.attempt(id)
		tally.count(injection{path: r}, &outcome{point: at("b+0x1"), refused: true})
	}
	g.Expect(wanted(tally, r)).To(BeEmpty())
	g.Expect(tally.Counts()).To(And(HaveField("Points", 1), HaveField("Refused", 1), HaveField("Missed", 1)))
}

func TestACallOnASocketIsOneLoopUnlessItEntersAModule(t *testing.T) {
	sending := func(frame string) *wire.Point {
		return &wire.Point{Kind: wire.Point_SLAB, Stack: []string{frame, "__x64_sys_sendmsg+0x1"}}
	}
	r := path{sending("a+0x1"), sending("b+0x1"), sending("c+0x1"), sending("nldev_get+0x1 [ib_core]"),
		sending("d+0x1"), sending("e+0x1")}
	NewWithT(t).Expect(wanted(newTally(), r)).To(Equal([]int{0, 1, 3, 5}))
}

func TestAFilterIsTheFrameThatFewestEarlierPointsHave(t *testing.T) {
	at := func(kind wire.Point_Kind, stack ...string) *wire.Point { return &wire.Point{Kind: kind, Stack: stack} }
	r := path{
		at(wire.Point_PAGE, "fault+0x1"),
		at(wire.Point_SLAB, "kmalloc+0x1", "get_chunk+0x2 [acme]", "create+0x10 [acme]"),
		at(wire.Point_PAGE, "pages+0x1", "get_chunk+0x8 [acme]", "create+0x20 [acme]"),
		at(wire.Point_SLAB, "kmalloc+0x1", "get_chunk+0x2 [acme]", "create+0x20 [acme]"),
		at(wire.Point_SLAB, "kmalloc+0x1", "get_chunk+0x2 [acme]", "create+0x20 [acme]"),
	}
	NewWithT(t).Expect([]stackFilter{r.filterFor(0), r.filterFor(3), r.filterFor(4)}).
		To(Equal([]stackFilter{{}, {"create+0x20 [acme]", 0}, {"create+0x20 [acme]", 1}}))

	rebuilt := at(wire.Point_SLAB, "kmalloc+0x3", "get_chunk+0x4 [acme]", "create+0x14 [acme]", "__x64_sys_ioctl+0x1")
	for _, point := range r {
		point.Stack = append(point.Stack, "__x64_sys_ioctl+0x1")
	}
	NewWithT(t).Expect(r.like(rebuilt, 1)).To(Equal([]int{1, 3, 4}))
}

func TestWhatTheAllocatorTakesForItselfIsNotFailed(t *testing.T) {
	below := func(frame string) *wire.Point { return at(frame, "acme_create+0x1 [acme]") }
	g := NewWithT(t)
	g.Expect(worthFailing(below("__kmalloc_noprof+0x1"))).To(BeTrue())
	for _, frame := range []string{"___slab_alloc+0x1", "__alloc_empty_sheaf+0x1", "__pcs_replace_empty_main+0x1"} {
		g.Expect(worthFailing(below(frame))).To(BeFalse(), frame)
	}
}
