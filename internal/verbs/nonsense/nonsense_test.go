package nonsense_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/verbs/nonsense"
)

func TestNonsenseFollowsItsSeedAndKeepsNearWhatIsInUse(t *testing.T) {
	const request = 2000
	g := NewWithT(t)
	spoiled := func(seed uint64) []uint32 {
		ring := make([]uint32, 2*request)
		ring[request] = 7
		g.Expect(nonsense.Write(rand.New(rand.NewPCG(seed, 0)), [][]uint32{ring, {1}}, 64)).To(BeNumerically(">", 0))
		return ring
	}
	ring := spoiled(1)
	g.Expect(ring).To(And(Equal(spoiled(1)), Not(Equal(spoiled(2)))))
	g.Expect(slices.Max(ring[request+1:])).NotTo(BeZero())
	g.Expect(ring[100 : request-100]).To(HaveEach(BeZero()))
}
