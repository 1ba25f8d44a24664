package emulated

// A Buffer is memory that is scattered over pages of one size.
type Buffer struct {
	On *Device
	// Page gives the address of a page.
	Page     func(index uint64) (uint64, error)
	LogBytes uint32
	// Start is where it begins in its first page.
	Start uint64
}

// Each visits the runs of guest memory that hold a range of the buffer.
func (b *Buffer) Each(offset, length uint64, visit func(address, done, part uint64) error) error {
	pageSize := uint64(1) << b.LogBytes
	for done := uint64(0); done < length; {
		at := b.Start + offset + done
		page, err := b.Page(at >> b.LogBytes)
		if err != nil {
			return err
		}
		part := min(length-done, pageSize-at%pageSize)
		if err := visit(page+at%pageSize, done, part); err != nil {
			return err
		}
		done += part
	}
	return nil
}

// Check reaches so many bytes from the start.
func (b *Buffer) Check(length uint64) error {
	return b.Each(0, length, func(address, _, part uint64) error { return b.On.Reach(address, part) })
}

func (b *Buffer) move(offset uint64, data []byte, dma func(uint64, []byte) error) error {
	return b.Each(offset, uint64(len(data)), func(address, done, part uint64) error {
		return dma(address, data[done:done+part])
	})
}

// Contiguous returns all of the guest's memory from an address on.
func (d *Device) Contiguous(address uint64) Buffer {
	const logBytes = 63
	return Buffer{On: d, LogBytes: logBytes, Page: func(index uint64) (uint64, error) {
		return address + index<<logBytes, nil
	}}
}

// ReadAt is for the NIC, which moves a request's data.
func (b *Buffer) ReadAt(data []byte, offset int64) (int, error) {
	return b.transfer(data, offset, b.On.Fetch)
}

// WriteAt is for the NIC too.
func (b *Buffer) WriteAt(data []byte, offset int64) (int, error) {
	return b.transfer(data, offset, b.On.Store)
}

func (b *Buffer) transfer(data []byte, offset int64, dma func(uint64, []byte) error) (int, error) {
	if err := b.move(uint64(offset), data, dma); b.On.Note("a request", err) {
		return 0, err
	}
	return len(data), nil
}

// A Ring is a queue of equal entries in a buffer.
type Ring struct {
	Buffer
	LogEntries, LogStride uint32
}

// Entries is how many it holds.
func (r *Ring) Entries() uint32 { return 1 << r.LogEntries }

// Bytes is its size.
func (r *Ring) Bytes() uint64 { return 1 << (r.LogEntries + r.LogStride) }

// OffsetOf gives the place of an entry by a counter, which may have gone round.
func (r *Ring) OffsetOf(counter uint32) uint64 { return uint64(counter%r.Entries()) << r.LogStride }

// Entry returns a copy, which has zeros where it could not be read.
func (r *Ring) Entry(counter uint32) ([]byte, error) {
	entry := make([]byte, 1<<r.LogStride)
	return entry, r.move(r.OffsetOf(counter), entry, r.On.Fetch)
}

// An OwnerBit hands an entry over to software, and flips with each lap.
type OwnerBit struct {
	Byte, Shift int
	FirstLap    byte
}

// publish writes the end of an entry, and the byte with its owner bit last.
func (r *Ring) publish(counter uint32, entry []byte, owner OwnerBit) error {
	offset, at := r.OffsetOf(counter)+1<<r.LogStride-uint64(len(entry)), owner.Byte
	entry[at] |= (byte(counter>>r.LogEntries&1) ^ owner.FirstLap) << owner.Shift
	for _, part := range [][2]int{{0, at}, {at + 1, len(entry)}, {at, at + 1}} {
		if err := r.move(offset+uint64(part[0]), entry[part[0]:part[1]], r.On.Store); err != nil {
			return err
		}
	}
	return nil
}
