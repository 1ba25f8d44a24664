// Package emulated is what the emulated devices share: checked DMA, queues in the
// guest's memory, and tables of objects. A vendor's package adds only its formats.
package emulated

import (
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/internal/nic/softdevice"
)

// The smallest page of either side.
const (
	LogPageBytes = 12
	PageBytes    = 1 << LogPageBytes
)

// A Device is used only inside [softdevice.Engine.Do].
type Device struct {
	*softdevice.Engine
	Bus pci.Bus
	// Names has the vendor's word for each kind whose own name is another.
	Names map[Kind]string

	tables map[Kind]*table
}

// Reach checks a range of the guest's memory. It also refuses the first page, which
// is RAM, but no kernel hands it out, and a field that was never set names it.
func (d *Device) Reach(address, length uint64) error {
	return checked(address, func() error { return d.Bus.Check(address, length) })
}

// Fetch reads the guest's memory.
func (d *Device) Fetch(address uint64, data []byte) error {
	return checked(address, func() error { return d.Bus.Read(address, data) })
}

// Store writes the guest's memory.
func (d *Device) Store(address uint64, data []byte) error {
	return checked(address, func() error { return d.Bus.Write(address, data) })
}

func checked(address uint64, access func() error) error {
	const what = "has a bad address"
	if address < PageBytes {
		return Violation{what, fmt.Sprintf("%#x is in the first page", address)}
	}
	if err := access(); err != nil {
		return Violation{what, err.Error()}
	}
	return nil
}

// Bit is the value of a field of one bit.
func Bit(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}
