package lab

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

func newKeeping(t *testing.T) (*fake, Keeper) {
	f := newFake(t, target.Instance{})
	keeper := NewKeeper(t.Context(), f)
	f.lab = keeper
	f.ready()
	f.Expect(keeper.Inspect(InKernel).Replaced).To(BeTrue())
	f.Expect(f.asked).To(BeEmpty())
	return f, keeper
}

func TestAKeptGuestGoesWhenTheNextIsNeededOrTheLabEnds(t *testing.T) {
	f, keeper := newKeeping(t)
	f.Expect(f.ready()[:2]).To(HaveExactElements("stop", "start"))
	keeper.Inspect(InKernel)
	keeper.Close()
	f.Expect(f.asked).To(HaveExactElements("stop", "close"))
}

func TestAKeptGuestResumesUnlessItHasDied(t *testing.T) {
	f, keeper := newKeeping(t)
	f.Expect(keeper.Resume()).To(BeTrue())
	keeper.Inspect(InKernel)
	f.Expect(f.asked).To(HaveExactElements("stop"))

	f, keeper = newKeeping(t)
	close(f.done)
	f.Expect(keeper.Resume()).To(BeFalse())
}
