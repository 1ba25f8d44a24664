package emudevice

import (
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
	m.pages = list[:min(uint64(len(list)), m.room())]
	if m.mode() > paged || mkeySignature.is(m.context) {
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
	m.View.Spare = mkeyFree.is(m.context)
	if m.View.Spare {
		return nil
	}
	pd, err := pds.Find(m.Device, mkeyPD.get(m.context))
	if err != nil {
		return badResource.because(err)
	}
	region := nic.Region{PD: pd.Number(), Address: mkeyStart.get(m.context), Length: mkeyLength.get(m.context)}
	region.Access = emulated.Access(mkeyLocalWrite.get(m.context), mkeyRemoteWrite.get(m.context),
		mkeyRemoteRead.get(m.context), mkeyAtomic.get(m.context))
	if m.mode() == paged {
		logBytes := mkeyLogPageBytes.get(m.context)
		if logBytes < logPageBytes && region.Length > 0 {
			return emulated.Malformedf("its pages have 2^%d bytes", logBytes)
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

// A UMR request has a control part, an mkey's context, and then a page list or its address.
const umrControlBytes = 48

var (
	umrInline, umrMustBeFree, umrHasOffset = field{0x00, 1}, field{0x02, 1}, field{0x03, 1}
	umrPagePairs, umrOffsetInPairs         = field{0x20, 16}, field{0x30, 16}
	umrMask                                = wideField{0x40}
)

// umrFields has the fields that each bit of the mask replaces.
var umrFields = map[int][]field{
	0: {{mkeyLength.bit, 32}, {mkeyLength.bit + 32, 32}}, 1: {mkeyLogPageBytes},
	6: {{mkeyStart.bit, 32}, {mkeyStart.bit + 32, 32}},
	7: {mkeyPD}, 13: {mkeyVariant}, 18: {mkeyLocalWrite}, 19: {mkeyRemoteRead}, 20: {mkeyRemoteWrite},
	21: {mkeyAtomic}, 29: {mkeyFree},
}

// performUMR changes an mkey. The body is all of the request after its first segment.
func (q *qp) performUMR(key uint32, body []byte) wire.Status {
	control, rest := body[:umrControlBytes], body[umrControlBytes:]
	context, list := rest[:mkeyContextBytes], rest[mkeyContextBytes:]
	m := mkeys.Lookup(q.Device, key>>8)
	if m == nil || m.Abandoned || !mkeyTakesUMR.is(m.context) ||
		(umrMustBeFree.is(control) && !mkeyFree.is(m.context)) {
		return wire.Status_MW_BIND_ERR
	}
	m.Unplug()
	copyMasked(m.context, context, umrMask.get(control), umrFields)
	err := q.loadPages(m, control, list)
	if err == nil {
		err = m.plug()
	}
	if q.Note("a UMR request", err) {
		return wire.Status_LOC_QP_OP_ERR
	}
	return wire.Status_SUCCESS
}

func (q *qp) loadPages(m *mkey, control, list []byte) error {
	first, count := 2*int(umrOffsetInPairs.get(control)*umrHasOffset.get(control)), 2*int(umrPagePairs.get(control))
	if count == 0 {
		return nil
	}
	if !umrInline.is(control) && len(list) >= segmentBytes {
		source := []nic.Entry{entryOf(list)}
		list = make([]byte, 8*count)
		if !q.NIC.Gather(q.onNIC.PD, source, list) {
			return emulated.Malformedf("its page list cannot be read")
		}
	}
	if len(list) < 8*count {
		return emulated.Malformedf("it lists %d pages of %d", len(list)/8, count)
	}
	// A list is padded to 64 bytes, which may pass the room.
	pages := append(m.pages, make([]uint64, max(0, first+count-len(m.pages)))...)
	copy(pages[first:], addresses(list[:8*count]))
	m.pages = pages[:min(uint64(len(pages)), m.room())]
	return nil
}
