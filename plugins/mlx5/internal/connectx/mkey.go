package connectx

import (
	"fmt"
	"math"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

const mkeyContextBytes = 64

var (
	mkeyFree, mkeyTakesUMR         = field{0x01, 1}, field{0x10, 1}
	mkeyModeHigh, mkeyModeLow      = field{0x03, 3}, field{0x16, 2}
	mkeyAtomic, mkeyRemoteWrite    = field{0x11, 1}, field{0x12, 1}
	mkeyRemoteRead, mkeyLocalWrite = field{0x13, 1}, field{0x14, 1}
	mkeyVariant, mkeyPD            = field{0x38, 8}, field{0x68, 24}
	mkeyUnbounded, mkeySignature   = field{0x60, 1}, field{0x61, 1}
	mkeyStart, mkeyLength          = wideField{0x80}, wideField{0xc0}
	// The room for the page list is counted in pairs of entries.
	mkeyPagePairs, mkeyLogPageBytes = field{0x1a0, 32}, field{0x1da, 6}
)

// How an mkey's addresses are translated.
const physical, paged = 0, 1

// A free mkey grants nothing. The driver caches such ones, and fills them in with a UMR request.
type mkey struct {
	emulated.Object
	*device
	pages   pageList
	context []byte
}

func (m *mkey) mode() uint32 { return mkeyModeHigh.get(m.context)<<2 | mkeyModeLow.get(m.context) }
func (m *mkey) key() uint32  { return m.Number()<<8 | mkeyVariant.get(m.context) }
func (m *mkey) room() uint64 { return 2 * uint64(mkeyPagePairs.get(m.context)) }

func (d *device) createMkey(c call) error {
	m := &mkey{device: d, context: slices.Clone(c.in[contextOffset:][:mkeyContextBytes])}
	list := addresses(c.in[full:])
	if m.pages = list[:min(uint64(len(list)), m.room())]; m.mode() > paged || mkeySignature.is(m.context) {
		return emulated.Unmodelled("for a key that is indirect, signed or in the device's memory")
	}
	if err := d.add(c, kindMR, m); err != nil {
		return err
	}
	err := m.plug()
	if err != nil {
		d.Drop(m)
	}
	return err
}

// plug has the NIC follow the context.
func (m *mkey) plug() error {
	m.Hold()
	if m.View.Spare = mkeyFree.is(m.context); m.View.Spare {
		return nil
	}
	pd, err := find[*emulated.Object](m.device, kindPD, mkeyPD.get(m.context))
	if err != nil {
		return err
	}
	region := nic.Region{PD: pd.Number(), Address: mkeyStart.get(m.context), Length: mkeyLength.get(m.context)}
	for right, access := range map[field]wire.Access{
		mkeyLocalWrite: wire.Access_LOCAL_WRITE, mkeyRemoteWrite: wire.Access_REMOTE_WRITE,
		mkeyRemoteRead: wire.Access_REMOTE_READ, mkeyAtomic: wire.Access_REMOTE_ATOMIC,
	} {
		region.Access |= right.get(m.context) * uint32(access)
	}
	if m.mode() == paged {
		logBytes := mkeyLogPageBytes.get(m.context)
		if logBytes < logPageBytes && region.Length > 0 {
			return emulated.Malformed(fmt.Sprintf("its pages have 2^%d bytes", logBytes))
		}
		memory := &emulated.Buffer{On: m.Device, Page: m.pages.page, LogBytes: logBytes,
			Start: region.Address % (1 << logBytes)}
		if err := memory.Check(region.Length); err != nil {
			return err
		}
		region.Memory = memory
	} else {
		if mkeyUnbounded.is(m.context) {
			region.Address, region.Length = 0, math.MaxUint64
		}
		region.Memory = new(m.Contiguous(region.Address))
	}
	m.Hold(pd)
	m.NIC.Register(m.key(), region)
	return nil
}

func (m *mkey) Unplug() { m.NIC.Deregister(m.key()) }
