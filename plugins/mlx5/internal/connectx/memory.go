package connectx

import "fmt"

// reach also refuses the first page. It is RAM, but no kernel hands it out, and a field that was never set names it.
func (d *device) reach(address, length uint64) error {
	if address < pageBytes {
		return badAddress(fmt.Errorf("%#x is in the first page", address))
	}
	return badAddress(d.bus.Check(address, length))
}

func (d *device) read(address uint64, data []byte) error {
	if err := d.reach(address, 0); err != nil {
		return err
	}
	return badAddress(d.bus.Read(address, data))
}

func (d *device) write(address uint64, data []byte) error {
	if err := d.reach(address, 0); err != nil {
		return err
	}
	return badAddress(d.bus.Write(address, data))
}

// A buffer is memory that is scattered over pages of one size.
type buffer struct {
	*device
	pages    []uint64
	logBytes uint32
	// start is where it begins in its first page.
	start uint64
}

// each visits the runs of guest memory that hold a range of the buffer.
func (b *buffer) each(offset, length uint64, visit func(address, done, part uint64) error) error {
	pageSize := uint64(1) << b.logBytes
	for done := uint64(0); done < length; {
		at := b.start + offset + done
		if at>>b.logBytes >= uint64(len(b.pages)) {
			return violation{badParameter, "has too few pages", fmt.Sprintf("%d of %d bytes, and byte %d is needed", len(b.pages), pageSize, at)}
		}
		// The low bits of an entry are flags.
		address, part := b.pages[at>>b.logBytes]&^7+at%pageSize, min(length-done, pageSize-at%pageSize)
		if err := visit(address, done, part); err != nil {
			return err
		}
		done += part
	}
	return nil
}

func (b *buffer) move(offset uint64, data []byte, dma func(uint64, []byte) error) error {
	return b.each(offset, uint64(len(data)), func(address, done, part uint64) error { return dma(address, data[done:done+part]) })
}

// A ring is a queue of equal entries in a buffer.
type ring struct {
	buffer
	logEntries, logStride uint32
}

// A placement is how a context describes its queues' pages.
type placement struct {
	// logPages is relative to 4 KiB, and offset counts 64ths of a page.
	logPages, offset field
}

// newRing checks all of a ring that starts so many bytes into the pages of a list.
func (d *device) newRing(p placement, context, list []byte, after uint64, logEntries, logStride uint32) (ring, error) {
	logBytes := logPageBytes + p.logPages.get(context)
	if logBytes >= 64 {
		return ring{}, malformed(fmt.Sprintf("its pages have 2^%d bytes", logBytes))
	}
	r := ring{buffer{d, addresses(list), logBytes, uint64(p.offset.get(context))<<(logBytes-6) + after}, logEntries, logStride}
	return r, r.each(0, r.bytes(), func(address, _, part uint64) error { return d.reach(address, part) })
}

func (r *ring) entries() uint32 { return 1 << r.logEntries }
func (r *ring) bytes() uint64   { return 1 << (r.logEntries + r.logStride) }

func (r *ring) offsetOf(counter uint32) uint64 { return uint64(counter%r.entries()) << r.logStride }

func (r *ring) entry(counter uint32) ([]byte, error) {
	entry := make([]byte, 1<<r.logStride)
	return entry, r.move(r.offsetOf(counter), entry, r.read)
}

// eventBytes is the size of an EQE, and of the part of a CQE that we write.
const eventBytes = 64

// publish writes the end of an entry. Its last bit hands it over, and so comes last.
func (r *ring) publish(counter uint32, entry []byte) error {
	const last = eventBytes - 1
	offset := r.offsetOf(counter) + 1<<r.logStride - eventBytes
	entry[last] |= byte(counter >> r.logEntries & 1)
	if err := r.move(offset, entry[:last], r.write); err != nil {
		return err
	}
	return r.move(offset+last, entry[last:], r.write)
}

// counterAt reads a doorbell record.
func (d *device) counterAt(address uint64) (uint32, error) {
	var record [4]byte
	err := d.read(address, record[:])
	return big.Uint32(record[:]), err
}
