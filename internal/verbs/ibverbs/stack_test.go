//go:build cgo

package ibverbs

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops/opstest"
)

func TestEachOpHasItsCall(t *testing.T) {
	opstest.Cover(t, "a libibverbs call", func(op *wire.Op) bool { return verbs.For(op) != nil }, opstest.AboveTheStack)
}

func TestMemoryStaysMappedWhileARegionIsOfIt(t *testing.T) {
	g, s := NewWithT(t), New(direct.Verbs{}).(*stack)
	g.Expect(s.Do(wire.On(1, &wire.MapMemory{Length: 8192}))).NotTo(BeNil())
	g.Expect(s.Do(wire.On(1, &wire.MapMemory{Length: 1}))).Error().To(MatchError("the handle is not free"))
	region := (&call{stack: s}).over(1, 4096, 16)
	s.keep(2, region)
	g.Expect(s.Do(wire.On(1, &wire.Destroy{}))).NotTo(BeNil())

	g.Expect(s.Do(wire.On(0, &wire.Fill{Span: &wire.Span{Mr: 2, Length: 16}, Seed: 1}))).NotTo(BeNil())
	g.Expect(region.memory.bytes[4096:][:16]).To(ContainElement(Not(BeZero())))
	g.Expect(s.Do(wire.On(0, &wire.Fill{Span: &wire.Span{Mr: 2, Length: 17}}))).Error().
		To(MatchError(ContainSubstring("outside")))
	g.Expect(s.Do(wire.On(2, &wire.Destroy{}))).NotTo(BeNil())
	g.Expect(region.memory.users.Load()).To(BeZero())
}
