package pci_test

import (
	"fmt"
	"math"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/pci"
)

var layout = pci.Layout{
	Vendor: 0x1234, Device: 0x5678, BARBytes: [6]uint32{0: 4096, 2: 1 << 20},
	MSIX: pci.MSIX{Vectors: 2, Table: 0x100, Pending: 0x200},
}

// A machine notes all that reaches the device or the guest's CPUs.
type machine struct {
	*pci.Function
	seen []string
}

func (m *machine) note(format string, a, b uint64) {
	m.seen = append(m.seen, fmt.Sprintf(format, a, b))
}

type device struct{ *machine }

func (d device) Read(bar int, offset uint32, _ int) uint64 { return uint64(bar)<<32 | uint64(offset) }
func (d device) Reset()                                    { d.seen = append(d.seen, "reset") }
func (d device) Write(bar int, offset uint32, _ int, _ uint64) {
	d.note("write %d %#x", uint64(bar), uint64(offset))
}

const bar0, bar2, command = 0x1000_0000, 0x2000_0000, 0x04

func newMachine(g Gomega) *machine {
	m := &machine{}
	signal := func(address uint64, data uint32) { m.note("message %#x %d", address, uint64(data)) }
	var err error
	m.Function, err = pci.NewFunction(layout, signal, func(pci.Bus) pci.Device { return device{m} })
	g.Expect(err).NotTo(HaveOccurred())
	m.WriteConfig(0x10, 4, bar0)
	m.WriteConfig(0x18, 4, bar2)
	m.WriteConfig(command, 2, 6)
	return m
}

func TestBARsAreSizedDecodedAndReset(t *testing.T) {
	g := NewWithT(t)
	m := newMachine(g)
	g.Expect(m.ReadBAR(bar2+8, 8)).To(BeEquivalentTo(2<<32 | 8))
	m.WriteBAR(bar0+4092, 4, 0)
	m.WriteBAR(bar0+4096, 4, 0)
	for offset, reads := range map[uint32]uint32{0x00: 0x5678_1234, 0x14: 0, 0x18: 0xfff0_0000, 0x28: 0, 0x1000: 0} {
		m.WriteConfig(offset, 4, math.MaxUint32)
		g.Expect(m.ReadConfig(offset, 4)).To(Equal(reads), "at %#x", offset)
	}
	m.Reset()
	g.Expect(m.ReadBAR(8, 8)).To(Equal(uint64(math.MaxUint64)))
	g.Expect(m.seen).To(Equal([]string{"write 0 0xffc", "reset"}))
}

type removable struct {
	device
	gone *bool
}

func (r removable) IsRemoved() bool { return *r.gone }

func TestAFunctionIsResetAloneAndReadsAsOnesOnceRemoved(t *testing.T) {
	g, m, resettable, gone := NewWithT(t), &machine{}, layout, false
	resettable.FunctionReset = true
	f, err := pci.NewFunction(resettable, nil, func(pci.Bus) pci.Device { return removable{device{m}, &gone} })
	g.Expect(err).NotTo(HaveOccurred())
	f.WriteConfig(0x10, 4, bar0)
	f.WriteConfig(command, 2, 6)
	const firstCapability, advancedFeatures = 0x34, 0x13
	at := f.ReadConfig(firstCapability, 1)
	for at != 0 && f.ReadConfig(at, 1) != advancedFeatures {
		at = f.ReadConfig(at+1, 1)
	}
	f.WriteConfig(at+4, 1, 1)
	g.Expect(f.ReadBAR(bar0+8, 4)).To(BeEquivalentTo(8))

	gone = true
	f.WriteBAR(bar0, 4, 0)
	g.Expect([]uint64{uint64(f.ReadConfig(0, 2)), f.ReadBAR(bar0+8, 8)}).To(Equal([]uint64{0xffff, math.MaxUint64}))
	g.Expect(m.seen).To(Equal([]string{"reset"}))
}

type wideDevice struct{ device }

func (wideDevice) IsWide(_ int, offset uint32) bool { return offset < 0x10 }
func (d wideDevice) Write(_ int, offset uint32, size int, value uint64) {
	d.seen = append(d.seen, fmt.Sprintf("%#x/%d=%#x", offset, size, value))
}

func TestTheHalvesOfAWideRegisterAreJoined(t *testing.T) {
	g, m := NewWithT(t), &machine{}
	f, err := pci.NewFunction(layout, nil, func(pci.Bus) pci.Device { return wideDevice{device{m}} })
	g.Expect(err).NotTo(HaveOccurred())
	write := func(offsets ...uint32) {
		f.WriteConfig(command, 2, 6)
		for _, offset := range offsets {
			f.WriteRegister(2, offset, 4, uint64(offset+1))
		}
	}
	// Two registers at once, a narrow pair between, an upper half alone, and a lower one that a reset loses.
	write(0, 8, 0x10, 0x14, 12, 4, 4, 0)
	f.Reset()
	write(4)
	f.WriteRegister(2, 0, 8, 7)
	g.Expect(m.seen).To(HaveExactElements("0x10/4=0x11", "0x14/4=0x15", "0x8/8=0xd00000009", "0x0/8=0x500000001",
		"reset", "0x0/8=0x7"))
}

func TestAMaskedInterruptWaitsAndComesOnce(t *testing.T) {
	g := NewWithT(t)
	m := newMachine(g)
	m.WriteBAR(bar0+0x110, 8, 0xfee0_0000)
	m.WriteBAR(bar0+0x118, 4, 33)
	m.WriteConfig(0x42, 2, 1<<15)
	for _, vector := range []int{1, 1, 2, -1} {
		m.Interrupt(vector)
	}
	g.Expect(m.seen).To(BeEmpty())
	g.Expect(m.ReadBAR(bar0+0x200, 8)).To(BeEquivalentTo(2))
	m.WriteBAR(bar0+0x11c, 4, 0)
	g.Expect(m.seen).To(Equal([]string{"message 0xfee00000 33"}))
	g.Expect(m.ReadBAR(bar0+0x200, 8)).To(BeZero())
}

func TestDMAStaysInsideRAM(t *testing.T) {
	g := NewWithT(t)
	m, ram := newMachine(g), make([]byte, 8)
	m.MapRAM(pci.RAM{Address: 100, Bytes: ram})
	g.Expect(m.Write(106, []byte{1, 2})).To(Succeed())
	for _, address := range []uint64{99, 107, math.MaxUint64} {
		g.Expect(m.Write(address, []byte{9, 9})).To(MatchError(pci.ErrOutsideRAM))
	}
	g.Expect(m.Check(101, math.MaxUint64)).To(MatchError(pci.ErrOutsideRAM))
	m.WriteConfig(command, 2, 2)
	g.Expect(m.Write(100, []byte{9})).To(MatchError(pci.ErrNoBusMaster))
	g.Expect(ram).To(Equal([]byte{6: 1, 7: 2}))
}

func TestABadLayoutIsRefused(t *testing.T) {
	for says, spoil := range map[string]func(*pci.Layout){
		"no power of two": func(l *pci.Layout) { l.BARBytes[1] = 5000 },
		"vectors":         func(l *pci.Layout) { l.MSIX.Vectors = 0 },
		"in BAR 1":        func(l *pci.Layout) { l.MSIX.BAR = 1 },
		"must lie apart":  func(l *pci.Layout) { l.MSIX.Pending = 0x108 },
	} {
		bad := layout
		spoil(&bad)
		NewWithT(t).Expect(pci.NewFunction(bad, nil, nil)).Error().To(MatchError(ContainSubstring(says)))
	}
}
