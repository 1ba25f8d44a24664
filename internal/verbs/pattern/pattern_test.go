package pattern

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestCompareFindsEveryWrongByte(t *testing.T) {
	g := NewWithT(t)
	memory := make([]byte, 4099)
	differing := func(seed uint64) uint64 { n, _ := Compare(memory, seed); return n }
	g.Expect(differing(0)).To(BeZero())
	g.Expect(differing(7)).To(BeEquivalentTo(len(memory)), "memory that was never written")

	Fill(memory, 7)
	g.Expect(differing(7)).To(BeZero())
	g.Expect(differing(9)).To(BeNumerically(">", 4000))
	memory[17]++
	memory[4098]++
	n, first := Compare(memory, 7)
	g.Expect([]uint64{n, first}).To(Equal([]uint64{2, 17}))
}
