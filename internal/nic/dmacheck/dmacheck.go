// Package dmacheck keeps an emulated device to the memory that its driver has mapped for DMA, as an IOMMU would.
// QEMU has none that works with our devices. So it reads the guest's own list: that of CONFIG_DMA_API_DEBUG.
package dmacheck

import (
	"encoding/binary"
	"fmt"
	"sync"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// The kernel's table has a list for each 8 KiB of addresses, which holds the mappings that start there.
const (
	buckets, logBucketSpan = 1 << 14, 13
	// An entry starts with its links and its device, and then has its address and its size.
	entryAddress, entrySize, entryBytes = 24, 32, 40
)

var little = binary.LittleEndian

// A Bus refuses to read or write what is not mapped.
type Bus struct {
	pci.Bus
	table *wire.DmaTable

	mutex sync.Mutex
	// starts has the bucket in which a page's mapping was last found.
	starts map[uint64]uint64
	// hasAllowed and hasRefused are what Works has to go by.
	hasAllowed, hasRefused bool
}

// New checks the accesses to a bus.
func New(bus pci.Bus, table *wire.DmaTable) *Bus {
	return &Bus{Bus: bus, table: table, starts: map[uint64]uint64{}}
}

// Read implements [pci.Bus].
func (b *Bus) Read(address uint64, data []byte) error {
	if err := b.admit(address, uint64(len(data))); err != nil {
		return err
	}
	return b.Bus.Read(address, data)
}

// Write implements [pci.Bus].
func (b *Bus) Write(address uint64, data []byte) error {
	if err := b.admit(address, uint64(len(data))); err != nil {
		return err
	}
	return b.Bus.Write(address, data)
}

// Works reports whether it has found a mapping for some access, and finds none for the kernel's own table.
func (b *Bus) Works() bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if !b.hasRefused {
		end, sure := b.mappedUntil(physical(b.table.GetAddress()))
		b.hasRefused = sure && end == 0
	}
	return b.hasAllowed && b.hasRefused
}

func (b *Bus) admit(address, length uint64) error {
	if err := b.Check(address, length); err != nil {
		return err
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for at := address; at < address+length; {
		end, sure := b.mappedUntil(at)
		switch {
		case !sure:
			return nil
		case end == 0:
			return fmt.Errorf("%d bytes at %#x are %w", address+length-at, at, pci.ErrNotMapped)
		}
		at = end
	}
	b.hasAllowed = true
	return nil
}

// mappedUntil gives the end of a mapping that has the address, or 0. The guest changes its lists meanwhile, which
// can lead a search past an entry. So only several in a row that find each list whole can be sure that there is none.
func (b *Bus) mappedUntil(address uint64) (end uint64, sure bool) {
	const needed, mostSearches, logPage = 3, 100, 12
	if bucket, known := b.starts[address>>logPage]; known {
		if end, _ := b.searchBucket(bucket, address); end != 0 {
			return end, true
		}
	}
	for searches, inVain := 0, 0; searches < mostSearches && b.isKept(); searches++ {
		inVain++
		for back := range min(buckets, address>>logBucketSpan+1) {
			bucket := (address>>logBucketSpan - back) % buckets
			end, whole := b.searchBucket(bucket, address)
			if end != 0 {
				b.starts[address>>logPage] = bucket
				return end, true
			} else if !whole {
				inVain = 0
			}
		}
		if inVain == needed {
			return 0, b.isKept()
		}
	}
	return 0, false
}

// isKept is false once the kernel has run out of entries, and given its list up. The agent reports that.
func (b *Bus) isKept() bool {
	var disabled [1]byte
	return b.Bus.Read(physical(b.table.GetDisabledAddress()), disabled[:]) == nil && disabled[0] == 0
}

func (b *Bus) searchBucket(bucket, address uint64) (end uint64, whole bool) {
	const mostEntries = 1 << 18
	head := b.table.GetAddress() + bucket*(b.table.GetBytes()/buckets)
	var entry [entryBytes]byte
	for link, entries := head, 0; entries < mostEntries && b.Bus.Read(physical(link), entry[:]) == nil; entries++ {
		start, size := little.Uint64(entry[entryAddress:]), little.Uint64(entry[entrySize:])
		if link != head && address-start < size {
			return start + size, true
		}
		if link = little.Uint64(entry[:]); link == head {
			return 0, true
		}
	}
	return 0, false
}

// physical takes an address in the image of an x86-64 kernel that is where it was linked, or in its map of all RAM.
func physical(address uint64) uint64 {
	const image, ram = 0xffffffff80000000, 0xffff888000000000
	if address >= image {
		return address - image
	}
	return address - ram
}
