package failpoints

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func TestAFailureInAHelperOfTheCoreIsTheDriversThatCalledIt(t *testing.T) {
	g := NewWithT(t)
	copyBelow := func(frames ...string) *wire.Point {
		return &wire.Point{Kind: wire.Point_USER_COPY, Stack: append([]string{"_copy_to_user+0x2c"}, frames...)}
	}
	const create, handler = "acme_create_cq+0xc32 [acme]", "create_cq+0x194 [ib_uverbs]"
	inlined, helped := copyBelow(create, handler), copyBelow("_ib_respond_udata+0x80 [ib_core]", create, handler)
	g.Expect([]string{Origin(inlined), Origin(helped)}).To(HaveEach("acme_create_cq"))
	g.Expect(Aliases(inlined)).To(BeEmpty())
	g.Expect(Aliases(helped)).To(ConsistOf("_ib_respond_udata"))

	inCore := copyBelow("uverbs_copy_to+0x12b [ib_core]", handler)
	g.Expect(Origin(inCore)).To(Equal("uverbs_copy_to"))
	g.Expect(Aliases(inCore)).To(ConsistOf("create_cq"))
}
