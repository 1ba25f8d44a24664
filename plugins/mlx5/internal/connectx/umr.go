package connectx

import (
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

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
	control, context, list := body[:umrControlBytes], body[umrControlBytes:][:mkeyContextBytes], body[umrControlBytes+
		mkeyContextBytes:]
	m, ok := emulated.Lookup[*mkey](q.Device, kindMR, key>>8)
	if !ok || m.Abandoned || !mkeyTakesUMR.is(m.context) || (umrMustBeFree.is(control) && !mkeyFree.is(m.context)) {
		return wire.Status_MW_BIND_ERR
	}
	m.Unplug()
	for maskBit, fields := range umrFields {
		for _, f := range fields {
			if umrMask.get(control)>>maskBit&1 != 0 {
				f.carry(m.context, context)
			}
		}
	}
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
		if list = make([]byte, 8*count); !q.NIC.Gather(q.onNIC.PD, source, list) {
			return emulated.Malformed("its page list cannot be read")
		}
	}
	if len(list) < 8*count {
		return emulated.Malformed(fmt.Sprintf("it lists %d pages of %d", len(list)/8, count))
	}
	// A list is padded to 64 bytes, which may pass the room.
	pages := append(m.pages, make([]uint64, max(0, first+count-len(m.pages)))...)
	copy(pages[first:], addresses(list[:8*count]))
	m.pages = pages[:min(uint64(len(pages)), m.room())]
	return nil
}
