package emudevice

import "github.com/rdmacheck/rdmacheck/internal/nic/emulated"

const logAddressBytes, addressBytes = 3, 1 << 3

// A layout names the fields in which a context says where a buffer is.
type layout struct {
	// root leads to the pages in so many hops. With none, they follow each other from first.
	root, first wideField
	hops        field
	// second, in the contexts that have it, spares silicon a walk to that page, as first does.
	second wideField
	// The sizes of tables and of pages are relative to 4 KiB.
	logTable, logPage field
}

func (l layout) cover(mask []byte) {
	for _, each := range []part{l.root, l.first, l.second, l.hops, l.logTable, l.logPage} {
		each.cover(mask)
	}
}

func (l layout) logPageBytes(context []byte) uint32 {
	return emulated.LogPageBytes + l.logPage.get(context)
}

// logReach gives how many pages one entry leads to, with so many hops after it.
func (l layout) logReach(context []byte, hops uint32) uint32 {
	return hops * (emulated.LogPageBytes + l.logTable.get(context) - logAddressBytes)
}

// rootEntries counts those that a buffer of this size takes.
func (l layout) rootEntries(context []byte, bytes uint64) uint64 {
	hops := l.hops.get(context)
	if hops == 0 {
		return 0
	}
	return (bytes-1)>>(l.logPageBytes(context)+l.logReach(context, hops-1)) + 1
}

// buffer starts after so many entries of the root. It walks the tables at each access,
// since DCA rewrites them, and since a driver that frees them too early then shows.
func (d *device) buffer(l layout, context []byte, after uint64) emulated.Buffer {
	logBytes, hops := l.logPageBytes(context), l.hops.get(context)
	root, first, logFanOut := l.root.get(context)+after*addressBytes, l.first.get(context), l.logReach(context, 1)
	return emulated.Buffer{On: d.Device, LogBytes: logBytes, Page: func(index uint64) (address uint64, err error) {
		if hops == 0 {
			return first + index<<logBytes, nil
		}
		address = root
		for left := hops; left > 0 && err == nil; left-- {
			shift := (left - 1) * logFanOut
			address, err = d.addressAt(address, index>>shift)
			index &= 1<<shift - 1
		}
		return address, err
	}}
}

// newRing checks all of a ring.
func (d *device) newRing(l layout, context []byte, after uint64, logEntries, logStride uint32) (emulated.Ring, error) {
	r := emulated.Ring{Buffer: d.buffer(l, context, after), LogEntries: logEntries, LogStride: logStride}
	return r, l.check(context, r.Buffer, r.Bytes())
}

// check reaches so many bytes, and compares the pages that the context names with those of its tables.
func (l layout) check(context []byte, b emulated.Buffer, length uint64) error {
	if err := b.Check(length); err != nil || length == 0 || l.second == (wideField{}) || !l.hops.is(context) {
		return err
	}
	for index, named := range []wideField{l.first, l.second} {
		if uint64(index)<<b.LogBytes >= b.Start+length {
			break
		}
		if err := checkNamed(b, uint64(index), named.get(context)); err != nil {
			return err
		}
	}
	return nil
}

func checkNamed(b emulated.Buffer, index, named uint64) error {
	page, err := b.Page(index)
	if err == nil && page != named {
		err = emulated.Violationf("names other pages than its table has", "page %d is at %#x, and the context says %#x",
			index, page, named)
	}
	return err
}

func (d *device) addressAt(table, index uint64) (uint64, error) {
	var entry [addressBytes]byte
	err := d.Fetch(table+index*addressBytes, entry[:])
	return little.Uint64(entry[:]), err
}
