package plugincheck

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func TestACheckGoesOnAfterExpectAndEndsAtRequire(t *testing.T) {
	g, s := NewWithT(t), &subject{}
	g.Expect(s.try(t.Context(), manifestPart, check{run: func(s *subject) {
		s.require(true, "held")
		s.expect(false, "first")
		s.require(false, "second")
		s.expect(false, "not reached")
	}})).To(MatchError("first\nsecond"))
	g.Expect(s.try(t.Context(), manifestPart, check{run: func(*subject) {}})).To(Succeed())
}

func TestEachMistakeOfAManifestIsNamedOnce(t *testing.T) {
	g, s := NewWithT(t), &subject{Manifest: &wire.Manifest{
		Modules: []*wire.Module{{Name: "a-b"}, {Name: "a_b"}, {Name: "c.ko"}, {Name: "c.ko"}},
		Defects: []*wire.Defect{{}, {Name: "d", Rule: "seven"}, {Name: "d"}, {Name: "e", Rule: "SRQ-7"}},
	}}
	g.Expect(s.try(t.Context(), manifestPart, check{run: checkModules})).
		To(MatchError("a_b is given twice\n" + `a module is called "c.ko"` + "\n" + `a module is called "c.ko"`))
	g.Expect(s.try(t.Context(), manifestPart, check{run: checkDefects})).To(MatchError(
		`the name "" is empty or taken` + "\n" + `d has the rule "seven"` + "\n" + `the name "d" is empty or taken`))
}
