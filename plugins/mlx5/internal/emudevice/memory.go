package emudevice

import (
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// A pageList has the address of each page of a buffer.
type pageList []uint64

func (l *pageList) page(index uint64) (uint64, error) {
	if index >= uint64(len(*l)) {
		return 0, emulated.Violationf("has too few pages", "%d are listed, and page %d is needed", len(*l), index)
	}
	// The low bits of an entry are flags.
	return (*l)[index] &^ 7, nil
}

// A placement is how a context describes its queues' pages.
type placement struct {
	// logPages is relative to 4 KiB, and offset counts 64ths of a page.
	logPages, offset field
}

func (p placement) fields() []field { return []field{p.logPages, p.offset} }

// newRing checks all of a ring that starts so many bytes into the pages of a list.
func (d *device) newRing(p placement, context, list []byte, after uint64,
	logEntries, logStride uint32) (emulated.Ring, error) {
	logBytes, pages := logPageBytes+p.logPages.get(context), pageList(addresses(list))
	if logBytes >= 64 {
		return emulated.Ring{}, emulated.Malformedf("its pages have 2^%d bytes", logBytes)
	}
	buffer := emulated.Buffer{On: d.Device, Page: pages.page, LogBytes: logBytes,
		Start: uint64(p.offset.get(context))<<(logBytes-6) + after}
	r := emulated.Ring{Buffer: buffer, LogEntries: logEntries, LogStride: logStride}
	return r, r.Check(r.Bytes())
}

// eventBytes is the size of an EQE, and of the part of a CQE that we write.
const eventBytes = 64

var eventOwner = emulated.OwnerBit{Byte: eventBytes - 1}

// postedAt is for a work queue with this doorbell record.
func (d *device) postedAt(record uint64) func() (uint16, error) {
	return func() (uint16, error) {
		posted, err := d.CounterAt(record)
		return uint16(posted), err
	}
}
