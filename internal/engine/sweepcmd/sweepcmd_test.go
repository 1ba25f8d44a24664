package sweepcmd

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/engine/sweep"
)

func TestANameChoosesAVerbOrItsGroup(t *testing.T) {
	g := NewWithT(t)
	g.Expect(chooseVerbs(nil)).To(HaveLen(len(sweep.Verbs())))
	verbs, err := chooseVerbs([]string{"reg-mr", "alloc-pd"})
	g.Expect(namesOf(verbs), err).
		To(And(ContainElements("alloc-pd", "reg-mr/small", "reg-mr/large"),
			HaveEach(MatchRegexp("^(alloc-pd|reg-mr)"))))
	g.Expect(chooseVerbs([]string{"reg-mr/huge"})).Error().To(MatchError(ContainSubstring("choose from reg-mr/")))
	g.Expect(chooseVerbs([]string{"reg"})).Error().To(MatchError(ContainSubstring(", reg-mr, ")))
}
