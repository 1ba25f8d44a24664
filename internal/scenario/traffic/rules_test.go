package traffic

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
)

func TestRulesComeByNumberAndKeepTheirOwnNeeds(t *testing.T) {
	g := NewWithT(t)
	var rules Rules
	for _, id := range []string{"X-10", "X-9", "X-1"} {
		rules.Add(harness.Rule{ID: id, Needs: []string{"own"}}, nil)
	}
	// The second call would show a first that had changed the rules.
	for range 2 {
		g.Expect(rules.AllNeed("shared", "X-9")).To(Equal([]harness.Rule{
			{ID: "X-1", Needs: []string{"shared", "own"}},
			{ID: "X-9", Needs: []string{"own"}},
			{ID: "X-10", Needs: []string{"shared", "own"}},
		}))
	}
}
