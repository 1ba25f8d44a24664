package sweep

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

func TestACommandThatAProbeHasPaidForIsStillFailedInARemoval(t *testing.T) {
	tallies, command := newTallies(DriverVerbs()), pointID{callSite: "MANAGE_PAGES"}
	paid := func() []bool { return lists.Map(tallies, func(t *Tally) bool { return t.injected[command] }) }
	g := NewWithT(t)
	tallies[0].injected[command] = true
	g.Expect(paid()).To(HaveExactElements(true, true, false, false))
	tallies[2].injected[command] = true
	g.Expect(paid()).To(HaveEach(BeTrue()))
}
