package emulated

import (
	"cmp"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/softdevice"
)

// Kind is a kind of object.
type Kind = softdevice.Kind

// An Object is the head of a [Resource], or all of one that has only a number.
type Object struct {
	View wire.DeviceObject
	// Abandoned is set once it no longer counts as live, as when we have refused to destroy it.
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
	if o.Abandoned {
		others = nil
	}
	o.Holds = others
	for _, held := range others {
		held.users++
	}
}

type table struct {
	slots []Resource
	live  int
}

// Name is the vendor's word for a kind.
func (d *Device) Name(kind Kind) string { return cmp.Or(d.Names[kind], kind.String()) }

// Slots has the resources of a kind by number, and nil where there is none.
func (d *Device) Slots(kind Kind) []Resource { return d.tables[kind].slots }

// Live counts the objects of a kind that are not abandoned.
func (d *Device) Live(kind Kind) int { return d.tables[kind].live }

// Add enters a resource under a number that is free.
func (d *Device) Add(kind Kind, number uint32, r Resource, holds ...*Object) {
	t, o := &d.tables[kind], r.Head()
	t.slots = append(t.slots, make([]Resource, max(0, int(number)+1-len(t.slots)))...)
	t.slots[number] = r
	t.live++
	o.View.Kind, o.View.Number = kind, number
	o.Hold(holds...)
	d.Enter(&o.View)
	d.raiseAt(wire.Disruption_EVENTS_AT_CREATE, r)
}

// Lookup finds abandoned resources too. It returns nil if there is none.
func (d *Device) Lookup(kind Kind, number uint32) Resource {
	if slots := d.Slots(kind); int(number) < len(slots) {
		return slots[number]
	}
	return nil
}

// Find is Lookup for a number that a correct driver is sure of.
func (d *Device) Find(kind Kind, number uint32) (Resource, error) {
	if found := d.Lookup(kind, number); found != nil {
		return found, nil
	}
	return nil, Violationf("names an unknown "+d.Name(kind), "number %d", number)
}

// A Table is a kind whose resources are of the type *T.
type Table[T any] Kind

// Lookup is [Device.Lookup].
func (t Table[T]) Lookup(d *Device, number uint32) *T {
	found, _ := any(d.Lookup(Kind(t), number)).(*T)
	return found
}

// Find is [Device.Find].
func (t Table[T]) Find(d *Device, number uint32) (*T, error) {
	_, err := d.Find(Kind(t), number)
	return t.Lookup(d, number), err
}

// Refer adds to the references. For an unknown number it gives a blank, so that the caller checks Err only once.
func (t Table[T]) Refer(r *References, number uint32) *T {
	found, err := r.on.Find(Kind(t), number)
	if err != nil {
		r.Err = cmp.Or(r.Err, err)
		return new(T)
	}
	r.Held = append(r.Held, found.Head())
	return any(found).(*T)
}

// References gathers the objects that a context names, and the first error.
type References struct {
	on   *Device
	Held []*Object
	Err  error
}

// References starts with none.
func (d *Device) References() *References { return &References{on: d} }

// CheckUnused is for an object that is about to be destroyed.
func (d *Device) CheckUnused(o *Object) error {
	if o.users > 0 {
		return Violationf("destroys what is in use", "%s %d has %d users", d.Name(o.View.Kind), o.Number(), o.users)
	}
	return nil
}

// Drop frees a resource's number.
func (d *Device) Drop(r Resource) {
	d.raiseAt(wire.Disruption_EVENTS_AT_DESTROY, r)
	d.drop(r)
}

func (d *Device) drop(r Resource) {
	o := r.Head()
	r.Unplug()
	d.Disown(o)
	d.tables[o.View.GetKind()].slots[o.Number()] = nil
}

// DropAll empties the tables.
func (d *Device) DropAll() {
	for _, t := range d.tables {
		for _, r := range t.slots {
			if r != nil {
				d.drop(r)
			}
		}
	}
}

// Abandon unplugs and disowns a resource, which keeps its number.
func (d *Device) Abandon(kind Kind, number uint32) {
	if r := d.Lookup(kind, number); r != nil {
		r.Unplug()
		d.Disown(r.Head())
	}
}

// Disown stops counting an object, since what follows from our own refusal is no fault of the driver's.
func (d *Device) Disown(o *Object) {
	if !o.Abandoned {
		o.Abandoned = true
		o.Hold()
		d.tables[o.View.GetKind()].live--
		d.Remove(o.View.GetKind(), o.Number())
	}
}

// NoteLeftovers is for when the driver has destroyed all that it made.
func (d *Device) NoteLeftovers() {
	for kind, t := range d.tables {
		if t.live > 0 {
			d.Violatef(d.Name(Kind(kind))+" is left behind at unload", "%d of them", t.live)
		}
	}
}
