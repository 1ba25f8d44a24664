package pci

const (
	maxVectors  = 2048
	msixID      = 0x11
	msixEnabled = 1 << 15
	msixMasked  = 1 << 14

	// An entry of the table has the message's address, its data, and a mask bit.
	entryBytes, entryData, entryMask = 16, 8, 12
)

func (m MSIX) tableBytes() int   { return m.Vectors * entryBytes }
func (m MSIX) pendingBytes() int { return (m.Vectors + 63) / 64 * 8 }

func (f *Function) resetMSIX() {
	m := f.layout.MSIX
	f.config[msixCapability] = msixID
	little.PutUint16(f.config[msixControl:], uint16(m.Vectors-1))
	little.PutUint32(f.config[msixCapability+4:], m.Table|uint32(m.BAR))
	little.PutUint32(f.config[msixCapability+8:], m.Pending|uint32(m.BAR))
	f.table, f.pending = make([]byte, m.tableBytes()), make([]byte, m.pendingBytes())
	for vector := range m.Vectors {
		f.table[vector*entryBytes+entryMask] = 1
	}
}

// Interrupt implements [Bus].
func (f *Function) Interrupt(vector int) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if vector >= 0 && vector < f.layout.MSIX.Vectors {
		f.pending[vector/8] |= 1 << (vector % 8)
		f.signalPending()
	}
}

// Route is for a machine that keeps the MSI-X table itself. It gives a vector that
// the function has its own number as its message's data, and unmasks or masks it.
func (f *Function) Route(vector int, unmasked bool) {
	dataAndMask := uint64(vector)
	if !unmasked {
		dataAndMask |= 1 << 32
	}
	if m := f.layout.MSIX; vector >= 0 && vector < m.Vectors {
		f.writeMSIX(m.BAR, m.Table+uint32(vector*entryBytes+entryData), 8, dataAndMask)
	}
}

func (f *Function) signalPending() {
	if little.Uint16(f.config[msixControl:])&(msixEnabled|msixMasked) != msixEnabled {
		return
	}
	for vector := range f.layout.MSIX.Vectors {
		entry, bit := f.table[vector*entryBytes:], byte(1<<(vector%8))
		if f.pending[vector/8]&bit != 0 && entry[entryMask]&1 == 0 {
			f.pending[vector/8] &^= bit
			f.signal(little.Uint64(entry), little.Uint32(entry[entryData:]))
		}
	}
}

func (f *Function) readMSIX(bar int, offset uint32, size int) (value uint64, own bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	switch m := f.layout.MSIX; {
	case bar != m.BAR:
	case offset-m.Table < uint32(len(f.table)):
		return load(f.table, offset-m.Table, size), true
	case offset-m.Pending < uint32(len(f.pending)):
		return load(f.pending, offset-m.Pending, size), true
	}
	return 0, false
}

// writeMSIX drops a write to the pending bits.
func (f *Function) writeMSIX(bar int, offset uint32, size int, value uint64) (own bool) {
	_, own = f.readMSIX(bar, offset, size)
	if own {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		store(f.table, offset-f.layout.MSIX.Table, size, value)
		f.signalPending()
	}
	return own
}
