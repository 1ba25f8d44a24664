package emudevice

import (
	"math"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

var (
	mptPD, mptKey                 = field{31, 8}, word(6)
	mptIsPhysical, mptNamesPages  = field{65, 65}, field{71, 71}
	mptLength, mptStart, mptPages = words(4), words(7), word(9)
	mptLayout                     = layout{
		root: tableAddress(10), first: wideField{word(12), field{441, 416}, 6},
		second: wideField{word(14), field{505, 480}, 6},
		hops:   field{3, 2}, logTable: field{7, 4}, logPage: field{511, 508},
	}
	mptLocalWrite, mptRemoteWrite, mptRemoteRead, mptAtomic = field{39, 39}, field{38, 38}, field{37, 37}, field{36, 36}
	mptBind, mptRemoteInvalidate                            = field{35, 35}, field{33, 33}

	mptIsFast, mptIsWindow, mptIsType2 = field{64, 64}, field{68, 68}, field{70, 70}
	mptKeepsPD, mptFastAccess          = field{69, 69}, field{32, 32}

	mptChecked = covering(contextBytes, contextState, mptPD, mptKey, mptIsPhysical, mptNamesPages, mptLength, mptStart,
		mptPages, mptLayout, mptLocalWrite, mptRemoteWrite, mptRemoteRead, mptAtomic, mptBind, mptRemoteInvalidate,
		mptIsFast, mptIsWindow, mptIsType2, mptKeepsPD, mptFastAccess)
)

// free is the state of an MPT that a request is to give its memory.
const free = 2

// keyTagBits are those of a key below its MPT's number.
const keyTagBits = 8

// An mpt is the context of a memory region or a window.
type mpt struct {
	stored
	// key is the one under which the NIC has it, if it has.
	key     uint32
	isKeyed bool
	// A window is over a region, which has it among its windows.
	over    *mpt
	windows map[*mpt]bool
}

func (d *device) createMPT(c call) (err error) {
	const name = "CREATE_MPT"
	m := &mpt{stored: stored{device: d, context: c.in}, windows: map[*mpt]bool{}}
	d.Account("the context of "+name, c.in, mptChecked)
	var region nic.Region
	isFree := mptIsFast.is(c.in) || mptIsWindow.is(c.in)
	if isFree {
		d.agree(name, "state", contextState.get(c.in), free)
	} else {
		d.agree(name, "state", contextState.get(c.in), valid)
		d.agree(name, "flag for its first pages", mptNamesPages.get(c.in), 1-mptIsPhysical.get(c.in))
		region, err = m.region()
	}
	d.agree(name, "flag for its PD", mptKeepsPD.get(c.in), emulated.Bit(isFree))
	d.agree(name, "flag for fast access", mptFastAccess.get(c.in), mptIsFast.get(c.in))
	switch key := mptKey.get(c.in); {
	case err != nil:
		return err
	case key>>keyTagBits != c.number && !mptIsFast.is(c.in):
		return emulated.Violationf("has another number's key", "MPT %d has the key %#x", c.number, key)
	}
	if err := d.add(c, m, d.References()); err != nil || isFree {
		return err
	}
	m.register(mptKey.get(c.in), region)
	return nil
}

func (m *mpt) register(key uint32, region nic.Region) {
	m.key, m.isKeyed = key, true
	m.NIC.Register(key, region)
}

func (m *mpt) region() (nic.Region, error) {
	region := nic.Region{PD: mptPD.get(m.context), Length: math.MaxUint64, Memory: new(m.Contiguous(0))}
	region.Access = emulated.Access(mptLocalWrite.get(m.context), mptRemoteWrite.get(m.context),
		mptRemoteRead.get(m.context), mptAtomic.get(m.context)) | mptBind.get(m.context)*uint32(wire.Access_MW_BIND)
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
	if mptIsFast.is(m.context) {
		return region, memory.Check(region.Length)
	}
	return region, mptLayout.check(m.context, memory, region.Length)
}

// Unplug also ends a region's windows, since the driver gives its very key to the next region.
func (m *mpt) Unplug() {
	if m.isKeyed {
		m.NIC.Deregister(m.key)
	}
	if m.over != nil {
		delete(m.over.windows, m)
	}
	m.isKeyed, m.over = false, nil
	for window := range m.windows {
		window.Unplug()
	}
}
