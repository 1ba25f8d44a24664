package dmacheck

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const (
	image, allRAM                       = 0xffffffff80000000, 0xffff888000000000
	table, bucketBytes, disabled, first = 0x100000, 64, 0x1000, 0x2000
)

// A guest keeps its list of mappings as the kernel does.
type guest struct {
	pci.Bus
	ram  []byte
	next uint64
	// onRead runs before each read.
	onRead func(address uint64)
}

func newGuest() (*guest, *Bus) {
	g := &guest{ram: make([]byte, 8<<20), next: first, onRead: func(uint64) {}}
	for head := uint64(table); head < table+buckets*bucketBytes; head += bucketBytes {
		little.PutUint64(g.ram[head:], image+head)
	}
	return g, New(g, &wire.DmaTable{Address: image + table, Bytes: buckets * bucketBytes,
		DisabledAddress: image + disabled})
}

func (g *guest) Check(address, length uint64) error {
	if address > uint64(len(g.ram)) || length > uint64(len(g.ram))-address {
		return pci.ErrOutsideRAM
	}
	return nil
}

func (g *guest) Read(address uint64, data []byte) error {
	g.onRead(address)
	err := g.Check(address, uint64(len(data)))
	if err == nil {
		copy(data, g.ram[address:])
	}
	return err
}

func (g *guest) Write(address uint64, data []byte) error {
	copy(g.ram[address:], data)
	return nil
}

// add puts a mapping first in its list, and returns what takes it out while it is that.
func (g *guest) add(address, size uint64) (remove func()) {
	head, entry := g.ram[table+address>>logBucketSpan*bucketBytes:][:8], g.ram[g.next:][:entryBytes]
	copy(entry, head)
	little.PutUint64(entry[entryAddress:], address)
	little.PutUint64(entry[entrySize:], size)
	little.PutUint64(head, allRAM+g.next)
	g.next += 128
	return func() {
		copy(head, entry)
		little.PutUint64(entry, 0xdead000000000100)
	}
}

func TestOnlyWhatIsMappedIsReached(t *testing.T) {
	g := NewWithT(t)
	guest, bus := newGuest()
	g.Expect(bus.Works()).To(BeFalse(), "it has allowed nothing yet")
	const start, size = 0x400100, 0x30000
	unmap := guest.add(start, size)
	guest.add(start+size, 8)
	g.Expect(bus.Write(start+size-1, []byte{1, 2})).To(Succeed(), "across two mappings")
	g.Expect(bus.Read(start, make([]byte, size+8))).To(Succeed())
	g.Expect(bus.Works()).To(BeTrue())
	g.Expect(bus.Read(start-1, make([]byte, 2))).To(MatchError(pci.ErrNotMapped))
	g.Expect(bus.Read(start+size, make([]byte, 9))).To(MatchError("1 bytes at 0x430108 are not mapped for DMA"))
	g.Expect(bus.Read(1<<40, make([]byte, 1))).To(MatchError(pci.ErrOutsideRAM))

	unmap()
	g.Expect(bus.Write(start+size-1, []byte{3})).To(MatchError(pci.ErrNotMapped))
	g.Expect(guest.ram[start+size-1]).To(BeEquivalentTo(1))
	guest.ram[disabled] = 1
	g.Expect(bus.Write(start+size-1, []byte{3})).To(Succeed(), "the kernel has given its list up")
}

func TestAListThatChangesUnderTheSearchRaisesNoAlarm(t *testing.T) {
	for _, removals := range []int{1, 5, 1000} {
		guest, bus := newGuest()
		guest.add(0x400000, 8)
		remove := guest.add(0x400010, 8)
		guest.onRead = func(address uint64) {
			// The entry goes just as the search comes to it, and another takes its place.
			if address == guest.next-128 && removals > 0 {
				removals--
				remove()
				remove = guest.add(0x400010, 8)
			}
		}
		NewWithT(t).Expect(bus.Read(0x400000, make([]byte, 8))).To(Succeed())
	}
}
