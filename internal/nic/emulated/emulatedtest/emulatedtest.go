// Package emulatedtest gives the tests of an emulated device a machine to plug it into.
package emulatedtest

import (
	"context"
	"testing"

	"github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// Outside is an address where the machine has no RAM.
const Outside = 1 << 40

// A Machine has some RAM, and one function that is a bus master.
type Machine struct {
	*gomega.WithT
	Function *pci.Function
	Service  wire.SoftDeviceServer
	RAM      []byte
	// Splits has doorbells arrive as they do through QEMU's proxy under KVM.
	Splits bool
	used   uint64
}

// New returns a machine whose device is reset when the test ends.
func New(t *testing.T, layout pci.Layout, device func(pci.Bus) (pci.Device, wire.SoftDeviceServer)) *Machine {
	const commandRegister, memoryAndBusMaster, firstBAR = 0x04, 6, 0x10
	m := &Machine{WithT: gomega.NewWithT(t), RAM: make([]byte, 256*emulated.PageBytes), used: emulated.PageBytes}
	var err error
	m.Function, err = pci.NewFunction(layout, func(uint64, uint32) {}, func(bus pci.Bus) (made pci.Device) {
		made, m.Service = device(bus)
		return made
	})
	m.Expect(err).NotTo(gomega.HaveOccurred())
	t.Cleanup(m.Function.Reset)
	m.Function.MapRAM(pci.RAM{Bytes: m.RAM})
	for bar := range layout.BARBytes {
		m.Function.WriteConfig(uint32(firstBAR+4*bar), 4, uint32(BAR(bar)))
	}
	m.Function.WriteConfig(commandRegister, 2, memoryAndBusMaster)
	return m
}

// BAR gives the address of one.
func BAR(bar int) uint64 { return 0x8000_0000 + uint64(bar)<<28 }

// Ring writes a doorbell of 8 bytes.
func (m *Machine) Ring(address, value uint64) {
	if m.Splits {
		m.Lower(address, value)
		m.Upper(address, value)
	} else {
		m.Function.WriteBAR(address, 8, value)
	}
}

// Lower writes the first half of one.
func (m *Machine) Lower(address, value uint64) { m.Function.WriteBAR(address, 4, value<<32>>32) }

// Upper writes the second half.
func (m *Machine) Upper(address, value uint64) { m.Function.WriteBAR(address+4, 4, value>>32) }

// WholeAndSplit runs a test with each value of [Machine.Splits].
func WholeAndSplit(t *testing.T, test func(t *testing.T, splits bool)) {
	t.Run("whole", func(t *testing.T) { test(t, false) })
	t.Run("split", func(t *testing.T) { test(t, true) })
}

// Page returns the address of a page that follows the last.
func (m *Machine) Page() uint64 {
	m.used += emulated.PageBytes
	return m.used - emulated.PageBytes
}

// State returns what the device has recorded.
func (m *Machine) State() *wire.DeviceState {
	state, err := m.Service.Inspect(context.Background(), &wire.InspectRequest{})
	m.Expect(err).NotTo(gomega.HaveOccurred())
	return state
}

// Refuse arms a refusal.
func (m *Machine) Refuse(refusal *wire.Refusal) {
	m.Expect(m.Service.Refuse(context.Background(), &wire.RefuseRequest{Refusal: refusal})).Error().
		NotTo(gomega.HaveOccurred())
}

// Peek copies memory that the device may be writing.
func (m *Machine) Peek(address uint64, length int) (data []byte) {
	m.State()
	return append(data, m.RAM[address:][:length]...)
}

// Sees requires that the device comes to have this violation, and no other.
func (m *Machine) Sees(title string) {
	m.Eventually(m.State).
		Should(gomega.HaveField("Violations", gomega.HaveExactElements(gomega.HaveField("Title", title))))
}

// ResetEmpties requires that a reset leaves the device with nothing of the driver's.
func (m *Machine) ResetEmpties() {
	m.Function.Reset()
	m.Expect(m.State()).To(gomega.And(
		gomega.HaveField("Objects", gomega.BeEmpty()), gomega.HaveField("Tables", gomega.BeEmpty()),
		gomega.HaveField("LentPages", gomega.BeZero())))
}
