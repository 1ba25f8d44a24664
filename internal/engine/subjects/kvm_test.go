package subjects

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/labtest"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

func TestAFirstExchangeNeedsAMessageAndLeavesTheTargetOpen(t *testing.T) {
	g, sound := NewWithT(t), labtest.Target(t, labtest.Config{})
	for range 2 {
		g.Expect(firstExchange(t.Context(), sound)).To(Succeed())
	}
	mute := labtest.Target(t, labtest.Config{Plant: func(m *model.Machine) { m.Deliver = func(*wire.Packet) {} }})
	g.Expect(firstExchange(t.Context(), mute)).To(MatchError(ContainSubstring("got no answer")))
}
