// Package emulated is what the emulated devices share: checked DMA, queues in the
// guest's memory, and tables of objects. A vendor's package adds only its formats.
package emulated

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/harness/wire"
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
	// Order is that of the bytes in the vendor's structures.
	Order binary.ByteOrder
	// Names has the vendor's word for each kind whose own name is another.
	Names map[Kind]string

	tables [wire.DeviceObject_SIGNATURE + 1]table
	disruptions
}

// Reach checks a range of the guest's memory. It also refuses the first page, which
// is RAM, but no kernel hands it out, and a field that was never set names it.
func (d *Device) Reach(address, length uint64) error {
	return d.checked(address, func() error { return d.Bus.Check(address, length) })
}

// Fetch reads the guest's memory.
func (d *Device) Fetch(address uint64, data []byte) error {
	return d.checked(address, func() error { return d.Bus.Read(address, data) })
}

// Store writes the guest's memory.
func (d *Device) Store(address uint64, data []byte) error {
	return d.checked(address, func() error { return d.Bus.Write(address, data) })
}

// CounterAt reads a doorbell record.
func (d *Device) CounterAt(address uint64) (uint32, error) {
	var record [4]byte
	err := d.Fetch(address, record[:])
	return d.Order.Uint32(record[:]), err
}

func (d *Device) checked(address uint64, access func() error) error {
	const what = "has a bad address"
	if address < PageBytes {
		return Violationf(what, "%#x is in the first page", address)
	}
	if err := access(); errors.Is(err, pci.ErrNotMapped) {
		return Violation{"reaches memory that is not mapped for DMA", err.Error()}
	} else if errors.Is(err, pci.ErrNoBusMaster) && d.Active(wire.Disruption_FUNCTION_RESET) != nil {
		return err // The kernel stops a function before it resets it, whatever that is doing.
	} else if err != nil {
		return Violation{what, err.Error()}
	}
	return nil
}

// LogTableEntries sizes a table by the settings, if they give a size.
func (d *Device) LogTableEntries(usual uint32) uint32 {
	return uint32(bits.Len32(cmp.Or(d.Settings.GetTableEntries(), usual)) - 1)
}

// Bit is the value of a field of one bit.
func Bit(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}

// A Violation is what a correct driver or library never does.
type Violation struct {
	// What ends a title that starts with the command or the queue.
	What, Detail string
}

func (v Violation) Error() string { return v.What }

// Violationf formats the detail.
func Violationf(what, format string, arguments ...any) error {
	return Violation{what, fmt.Sprintf(format, arguments...)}
}

// Malformedf is for what cannot be decoded.
func Malformedf(format string, arguments ...any) error {
	return Violationf("is malformed", format, arguments...)
}

// Unmodelled names what a real device has, and this one lacks.
type Unmodelled string

func (u Unmodelled) Error() string { return string(u) }

// Unmodelledf formats one.
func Unmodelledf(format string, arguments ...any) error {
	return Unmodelled(fmt.Sprintf(format, arguments...))
}

// Violatef records a violation that fails nothing.
func (d *Device) Violatef(title, format string, arguments ...any) {
	d.Violate(title, fmt.Sprintf(format, arguments...))
}

// Note records an error under the name of what met it, and reports whether
// there was one. Any other error blames nobody, since a driver leaves some checks to the device.
func (d *Device) Note(subject string, err error) bool {
	if v, ok := errors.AsType[Violation](err); ok {
		d.Violate(subject+" "+v.What, v.Detail)
	} else if u, ok := errors.AsType[Unmodelled](err); ok {
		d.Lack(subject + " " + string(u))
	}
	return err != nil
}

// Account notes each word of a structure that has a bit set outside a mask: that of the fields which the device uses or
// compares. It blames nobody, since a later driver may rightly set a field that we do not know.
func (d *Device) Account(subject string, structure, checked []byte) {
	for at := 0; at+4 <= len(checked); at += 4 {
		if d.Order.Uint32(structure[at:])&^d.Order.Uint32(checked[at:]) != 0 {
			d.Overlook(fmt.Sprintf("%s, at byte %d", subject, at))
		}
	}
}
