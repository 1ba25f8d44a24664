// Package pci is the seam for an emulated device. A plugin describes its function
// in a [Layout] and serves its registers as a [Device]. A [Function] supplies the
// rest: config space, the decoding of BARs, MSI-X, reset and DMA.
package pci

import (
	"errors"
	"fmt"
	"math/bits"
)

// A Layout describes a conventional PCI function with 32-bit memory BARs.
type Layout struct {
	Vendor, Device uint16
	// Class has 24 bits.
	Class    uint32
	Revision uint8
	// BARBytes gives each BAR's size: a power of two from 4096, or 0 for none.
	BARBytes [6]uint32
	MSIX     MSIX
	// FunctionReset lets the guest reset the function alone, through the capability for advanced features.
	FunctionReset bool
}

// MSIX says where the function keeps its interrupts. The [Device] sees no access to these offsets.
type MSIX struct {
	// Vectors is from 1 to 2048.
	Vectors, BAR int
	// Table and Pending are offsets in that BAR, and multiples of 8.
	Table, Pending uint32
}

// A Device serves a function's registers, one call at a time. The guest's CPU waits for a
// read, and so for all before it, but may go on after a write. Values are little-endian,
// and have 1, 2, 4 or 8 bytes.
type Device interface {
	Read(bar int, offset uint32, size int) uint64
	Write(bar int, offset uint32, size int, value uint64)
	// Reset returns the device to its state at power-on.
	Reset()
}

// Wide is for a [Device] with registers that take 8 bytes at once. Under KVM, QEMU's proxy
// writes those as two halves, the lower first. The [Function] then joins them again.
type Wide interface {
	// IsWide reports whether such a register starts at an offset, which is a multiple of 8.
	IsWide(bar int, offset uint32) bool
}

// A Gateway is a [Device] with a vendor's capability in config space. Its registers are the words after its header.
type Gateway interface {
	// The offset is from the start of the capability, which has [GatewayBytes].
	ReadGateway(offset uint32) uint32
	WriteGateway(offset, value uint32)
}

// GatewayBytes counts the header too.
const GatewayBytes = 0x18

// Removable is for a [Device] that can be pulled from its slot. The guest then reads all ones, from config space too.
type Removable interface {
	// IsRemoved is called at each access, from the transport's goroutine.
	IsRemoved() bool
}

// A Bus is a device's way into the guest. Any goroutine may use it. The guest can
// change its memory at any time, so a device copies what it reads, and checks the copy.
type Bus interface {
	// Read and Write move nothing if any byte is outside the guest's RAM, or the
	// function is no bus master. The guest sees writes in the order of the calls.
	Read(address uint64, data []byte) error
	Write(address uint64, data []byte) error
	// Check returns the error that an access to this range would.
	Check(address, length uint64) error
	// Interrupt signals a vector, or leaves it pending while it is masked. It ignores one that the function lacks.
	Interrupt(vector int)
}

// The errors of a [Bus].
var (
	ErrOutsideRAM  = errors.New("outside the guest's RAM")
	ErrNoBusMaster = errors.New("the function is no bus master")
	// ErrNotMapped comes only from Read and Write, in a guest whose kernel lists its mappings.
	ErrNotMapped = errors.New("not mapped for DMA")
)

func (l Layout) check() error {
	for bar, size := range l.BARBytes {
		if size != 0 && (size < 4096 || bits.OnesCount32(size) != 1) {
			return fmt.Errorf("BAR %d has %d bytes, which is no power of two from 4096", bar, size)
		}
	}
	m := l.MSIX
	if m.Vectors < 1 || m.Vectors > maxVectors {
		return fmt.Errorf("MSI-X has from 1 to %d vectors, and not %d", maxVectors, m.Vectors)
	}
	tableEnd, pendingEnd := uint64(m.Table)+uint64(m.tableBytes()), uint64(m.Pending)+uint64(m.pendingBytes())
	if m.BAR < 0 || m.BAR >= len(l.BARBytes) || max(tableEnd, pendingEnd) > uint64(l.BARBytes[m.BAR]) ||
		(m.Table|m.Pending)%8 != 0 || (uint64(m.Table) < pendingEnd && uint64(m.Pending) < tableEnd) {
		return fmt.Errorf("the MSI-X table and its pending bits must lie apart in BAR %d, at multiples of 8", m.BAR)
	}
	return nil
}
