package connectx

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// logOtherEntries sizes the tables that the settings do not.
const logOtherEntries, logEQs = 10, 6

// numbers gives the range that a kind's objects have.
func (d *device) numbers(kind emulated.Kind) (first, limit int) {
	// QP0, QP1 and the key that ends a scatter list are why. Drivers take an SRQ number of 0 for none.
	const reserved = 2
	switch kind {
	case kindUAR:
		return firstUAR, barPages
	case kindEQ:
		return reserved, 1 << logEQs
	case kindPD, kindXRCD:
		return reserved, 1 << logOtherEntries
	}
	return reserved, d.tableEntries
}

// add gives a new object the lowest free number, and answers with that.
func (d *device) add(c call, kind emulated.Kind, r emulated.Resource, holds ...*emulated.Object) error {
	number, limit := d.numbers(kind)
	if slots := d.Slots(kind); number < len(slots) {
		number += slices.Index(append(slots[number:], nil), nil)
	}
	if number >= limit {
		return noResources
	}
	d.Add(kind, uint32(number), r, holds...)
	objectNumber.set(c.out, uint32(number))
	return nil
}

func find[T emulated.Resource](d *device, kind emulated.Kind, number uint32) (T, error) {
	found, err := emulated.Find[T](d.Device, kind, number)
	return found, badResource.because(err)
}

func (d *device) destroy(kind emulated.Kind, number uint32) error {
	r, err := find[emulated.Resource](d, kind, number)
	if err != nil {
		return err
	}
	if err := d.CheckUnused(r.Head()); err != nil {
		return badState.because(err)
	}
	d.Drop(r)
	return nil
}

func (d *device) tearDown(call) error {
	d.NoteLeftovers()
	return nil
}
