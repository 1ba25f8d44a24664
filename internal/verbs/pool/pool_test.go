package pool

import (
	"maps"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/tools/property"
)

// fakeDriver maps its live SRQs to whether a QP is attached.
type fakeDriver struct {
	busy map[wire.Handle]bool
	room int
}

func (d *fakeDriver) Create(srq wire.Handle, _ *wire.SrqAttr) wire.Errno {
	if len(d.busy) >= d.room {
		return wire.Errno_ENOMEM
	}
	d.busy[srq] = false
	return wire.Errno_OK
}

func (d *fakeDriver) Destroy(srq wire.Handle) wire.Errno {
	if d.busy[srq] {
		return wire.Errno_EBUSY
	}
	delete(d.busy, srq)
	return wire.Errno_OK
}

func TestTheReferencePoolAccountsForEverySRQ(t *testing.T) {
	property.Check(t, func(t *rapid.T, g Gomega) {
		driver := &fakeDriver{busy: map[wire.Handle]bool{}, room: 6}
		pool := NewReference(driver)
		var last wire.Handle
		held := map[wire.Handle]bool{}
		t.Repeat(map[string]func(*rapid.T){
			"init": func(t *rapid.T) {
				srqs, before := []wire.Handle{}, len(driver.busy)
				for range rapid.IntRange(0, 4).Draw(t, "count") {
					last++
					srqs = append(srqs, last)
				}
				if pool.Init(srqs, nil) == wire.Errno_OK {
					before += len(srqs)
				}
				g.Expect(driver.busy).To(HaveLen(before))
			},
			"get": func(t *rapid.T) {
				srq, ok := pool.Get()
				g.Expect(ok).To(Equal(len(held) < len(driver.busy)))
				if ok {
					g.Expect(held).NotTo(HaveKey(srq))
					held[srq], driver.busy[srq] = true, rapid.Bool().Draw(t, "attach")
				}
			},
			"put": func(t *rapid.T) {
				srq := rapid.Uint32Range(0, last).Draw(t, "srq")
				accepted := pool.Put(srq) == wire.Errno_OK
				g.Expect(accepted).To(Equal(held[srq]))
				delete(held, srq)
			},
			"destroy": func(*rapid.T) {
				freedAll := pool.Destroy() == wire.Errno_OK
				g.Expect(freedAll).To(Equal(len(held) == len(driver.busy)))
			},
			"": func(*rapid.T) {
				state := pool.State()
				g.Expect(state.GetBorrowed()).To(ConsistOf(slices.Collect(maps.Keys(held))))
				g.Expect(slices.Concat(state.GetFree(), state.GetBorrowed())).
					To(ConsistOf(slices.Collect(maps.Keys(driver.busy))))
			},
		})
	})
}
