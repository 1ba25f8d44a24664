package emulated

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/softdevice"
)

// Kind is a kind of object.
type Kind = softdevice.Kind

// An Object is the head of a [Resource], or all of one that has only a number.
type Object struct {
	View wire.DeviceObject
	// Abandoned is set once it is off the books, as when we have refused to destroy it.
	// The driver may try again, or forget it.
	Abandoned bool
	Holds     []*Object
	users     int
}

// A Resource is anything that a driver creates on the device.
type Resource interface {
	Head() *Object
	// Unplug keeps it from touching the guest's memory.
	Unplug()
}

// Head is the object itself.
func (o *Object) Head() *Object { return o }

// Unplug has nothing to do.
func (*Object) Unplug() {}

// Number is its place in its table.
func (o *Object) Number() uint32 { return o.View.GetNumber() }

// Hold replaces the objects that must outlive this one.
func (o *Object) Hold(others ...*Object) {
	for _, held := range o.Holds {
		held.users--
	}
	if o.Holds = others; o.Abandoned {
		o.Holds = nil
	}
	for _, held := range o.Holds {
		held.users++
	}
}

type table struct {
	slots []Resource
	live  int
}

func (d *Device) table(kind Kind) *table {
	if d.tables == nil {
		d.tables = map[Kind]*table{}
	}
	if d.tables[kind] == nil {
		d.tables[kind] = &table{}
	}
	return d.tables[kind]
}

// Name is the vendor's word for a kind.
func (d *Device) Name(kind Kind) string { return cmp.Or(d.Names[kind], kind.String()) }

// Slots has the resources of a kind by number, and nil where there is none.
func (d *Device) Slots(kind Kind) []Resource { return d.table(kind).slots }

// Live counts the objects of a kind that are not abandoned.
func (d *Device) Live(kind Kind) int { return d.table(kind).live }

// Add enters a resource under a number that is free.
func (d *Device) Add(kind Kind, number uint32, r Resource, holds ...*Object) {
	t, o := d.table(kind), r.Head()
	t.slots = append(t.slots, make([]Resource, max(0, int(number)+1-len(t.slots)))...)
	t.slots[number] = r
	t.live++
	o.View.Kind, o.View.Number = kind, number
	o.Hold(holds...)
	d.Books.Enter(&o.View)
}

// Lookup finds abandoned resources too.
func Lookup[T Resource](d *Device, kind Kind, number uint32) (found T, ok bool) {
	if slots := d.Slots(kind); int(number) < len(slots) {
		found, ok = slots[number].(T)
	}
	return found, ok
}

// Find is [Lookup] for a number that a correct driver is sure of.
func Find[T Resource](d *Device, kind Kind, number uint32) (found T, err error) {
	found, ok := Lookup[T](d, kind, number)
	if !ok {
		err = Violationf("names an unknown "+d.Name(kind), "number %d", number)
	}
	return found, err
}

// References gathers the objects that a context names, and the first error.
type References struct {
	on   *Device
	Held []*Object
	Err  error
}

// References starts with none.
func (d *Device) References() *References { return &References{on: d} }

// Refer is [Find] that adds to the references.
func Refer[T Resource](r *References, kind Kind, number uint32) T {
	found, err := Find[T](r.on, kind, number)
	if r.Err = cmp.Or(r.Err, err); err == nil {
		r.Held = append(r.Held, found.Head())
	}
	return found
}

// CheckUnused is for an object that is about to be destroyed.
func (d *Device) CheckUnused(o *Object) error {
	if o.users > 0 {
		return Violationf("destroys what is in use", "%s %d has %d users", d.Name(o.View.GetKind()),
			o.Number(), o.users)
	}
	return nil
}

// Drop frees a resource's number.
func (d *Device) Drop(r Resource) {
	o := r.Head()
	r.Unplug()
	d.Disown(o)
	d.table(o.View.GetKind()).slots[o.Number()] = nil
}

// DropAll empties the tables.
func (d *Device) DropAll() {
	for _, t := range d.tables {
		for _, r := range t.slots {
			if r != nil {
				d.Drop(r)
			}
		}
	}
}

// Abandon unplugs and disowns a resource, which keeps its number.
func (d *Device) Abandon(kind Kind, number uint32) {
	if r, ok := Lookup[Resource](d, kind, number); ok {
		r.Unplug()
		d.Disown(r.Head())
	}
}

// Disown takes an object off the books, since what follows from our own refusal is no fault of the driver's.
func (d *Device) Disown(o *Object) {
	if !o.Abandoned {
		o.Abandoned = true
		o.Hold()
		d.table(o.View.GetKind()).live--
		d.Books.Strike(o.View.GetKind(), o.Number())
	}
}

// NoteLeftovers is for when the driver has destroyed all that it made.
func (d *Device) NoteLeftovers() {
	for _, kind := range slices.Sorted(maps.Keys(d.tables)) {
		if live := d.Live(kind); live > 0 {
			d.Books.Violate(d.Name(kind)+" is left behind at unload", fmt.Sprint(live, " of them"))
		}
	}
}
