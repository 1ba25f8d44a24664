package emudevice

import (
	"math"

	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

var (
	mptState, mptPD, mptKey       = field{1, 0}, field{31, 8}, word(6)
	mptIsPhysical                 = field{65, 65}
	mptLength, mptStart, mptPages = words(4), words(7), word(9)
	mptLayout                     = layout{
		root: tableAddress(10), first: wideField{word(12), field{441, 416}, 6},
		second: wideField{word(14), field{505, 480}, 6},
		hops:   field{3, 2}, logTable: field{7, 4}, logPage: field{511, 508},
	}
	mptLocalWrite, mptRemoteWrite, mptRemoteRead, mptAtomic = field{39, 39}, field{38, 38}, field{37, 37}, field{36, 36}
)

const mptValid = 1

// An mpt is the context of a memory region.
type mpt struct{ stored }

func (d *device) createMPT(c call) error {
	m := &mpt{stored{device: d, context: c.in}}
	region, err := m.region()
	switch {
	case mptState.get(c.in) != mptValid:
		return emulated.Unmodelled("for a window or a fast registration")
	case err != nil:
		return err
	case mptKey.get(c.in)>>8 != c.number:
		return emulated.Violationf("has another number's key", "MPT %d has the key %#x", c.number, mptKey.get(c.in))
	}
	if err := d.add(c, m, d.References()); err != nil {
		return err
	}
	d.NIC.Register(mptKey.get(c.in), region)
	return nil
}

func (m *mpt) region() (nic.Region, error) {
	region := nic.Region{PD: mptPD.get(m.context), Length: math.MaxUint64, Memory: new(m.Contiguous(0))}
	region.Access = emulated.Access(mptLocalWrite.get(m.context), mptRemoteWrite.get(m.context),
		mptRemoteRead.get(m.context), mptAtomic.get(m.context))
	if mptIsPhysical.is(m.context) {
		return region, nil
	}
	memory := m.buffer(mptLayout, m.context, 0)
	region.Address, region.Length, region.Memory = mptStart.get(m.context), mptLength.get(m.context), &memory
	memory.Start = region.Address % (1 << memory.LogBytes)
	m.View.PageBytes, m.View.Hops = 1<<memory.LogBytes, mptLayout.hops.get(m.context)

	// Without a bound, a table that leads to itself could keep us walking.
	const mostPages = 1 << 21
	switch pages := uint64(mptPages.get(m.context)); {
	case pages > mostPages:
		return region, emulated.Unmodelled("for a region of over 2^21 pages")
	case region.Length > pages<<memory.LogBytes-min(memory.Start, pages<<memory.LogBytes):
		return region, emulated.Violationf("has too few pages", "%d of %d bytes, for %d bytes", pages,
			m.View.GetPageBytes(), region.Length)
	case pages > 1<<mptLayout.logReach(m.context, m.View.GetHops()):
		return region, emulated.Violationf("has too few hops for its pages", "%d hops for %d pages",
			m.View.GetHops(), pages)
	}
	return region, mptLayout.check(m.context, memory, region.Length)
}

func (m *mpt) Unplug() { m.NIC.Deregister(mptKey.get(m.context)) }
