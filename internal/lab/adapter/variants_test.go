package adapter

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
)

func TestAWrongChoiceOfVariantsIsTheUsersMistake(t *testing.T) {
	g, plugin := NewWithT(t), &wire.Manifest{Name: "acme", Emulates: true,
		Variants: []*wire.Variant{{Name: "old", Excludes: []string{"wide"}}, {Name: "wide"}, {Name: "no-xrc"}}}
	g.Expect(CheckVariants(plugin, []string{"old", "no-xrc"})).To(Succeed())
	for chosen, says := range map[string]string{"new": "choose from old, wide, no-xrc", "wide old": "not go together"} {
		g.Expect(CheckVariants(plugin, strings.Fields(chosen))).
			To(And(MatchError(ContainSubstring(says)), Satisfy(usage.Is)))
	}
	g.Expect(CheckVariants(&wire.Manifest{}, []string{"old"})).To(MatchError(ContainSubstring("emulates no device")))
}
