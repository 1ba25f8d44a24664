package connectx

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/softdevice"
)

// An object is all of a PD, an XRC domain or a UAR, and the head of the other kinds.
type object struct {
	view  wire.DeviceObject
	holds []*object
	users int
	// abandoned is set once we have refused to destroy it. The driver may try again, or forget it.
	abandoned bool
}

type resource interface {
	head() *object
	// unplug keeps it from touching the guest's memory.
	unplug()
}

func (o *object) head() *object  { return o }
func (*object) unplug()          {}
func (o *object) number() uint32 { return o.view.GetNumber() }

// hold replaces the objects that this one keeps from being destroyed.
func (o *object) hold(others ...*object) {
	for _, held := range o.holds {
		held.users--
	}
	if o.holds = others; o.abandoned {
		o.holds = nil
	}
	for _, held := range o.holds {
		held.users++
	}
}

// A table gives out its lowest free number.
type table struct {
	// The numbers below first are reserved, and their slots stay empty.
	first, limit int
	slots        []resource
	live         int
}

// logOtherEntries sizes the tables that the settings do not.
const logOtherEntries, logEQs = 10, 6

func newTables(logEntries uint32) map[softdevice.Kind]*table {
	// QP0, QP1 and the key that ends a scatter list are why. Drivers take an SRQ number of 0 for none.
	const reserved = 2
	tables := map[softdevice.Kind]*table{}
	for kind, limit := range map[softdevice.Kind]int{
		kindQP: 1 << logEntries, kindCQ: 1 << logEntries, kindMR: 1 << logEntries, kindSRQ: 1 << logEntries,
		kindPD: 1 << logOtherEntries, kindXRCD: 1 << logOtherEntries, kindEQ: 1 << logEQs,
	} {
		tables[kind] = &table{first: reserved, limit: limit, slots: make([]resource, reserved)}
	}
	tables[kindUAR] = &table{first: firstUAR, limit: barPages, slots: make([]resource, firstUAR)}
	return tables
}

// add numbers a new object, and answers with that number.
func (d *device) add(c call, kind softdevice.Kind, r resource, holds ...*object) error {
	t := d.tables[kind]
	number := t.first + slices.Index(append(t.slots[t.first:], nil), nil)
	if number >= t.limit {
		return noResources
	}
	if number == len(t.slots) {
		t.slots = append(t.slots, nil)
	}
	t.slots[number] = r
	t.live++
	o := r.head()
	o.view.Kind, o.view.Number = kind, uint32(number)
	o.hold(holds...)
	d.Books.Enter(&o.view)
	objectNumber.set(c.out, o.number())
	return nil
}

func lookup[T resource](d *device, kind softdevice.Kind, number uint32) (found T, ok bool) {
	if slots := d.tables[kind].slots; int(number) < len(slots) {
		found, ok = slots[number].(T)
	}
	return found, ok
}

// find is lookup for a number that a correct driver is sure of.
func find[T resource](d *device, kind softdevice.Kind, number uint32) (found T, err error) {
	found, ok := lookup[T](d, kind, number)
	if !ok {
		err = violation{badResource, "names an unknown " + kindName(kind), fmt.Sprint("number ", number)}
	}
	return found, err
}

func kindName(kind softdevice.Kind) string {
	return strings.NewReplacer("MR", "mkey", "DOORBELLS", "UAR").Replace(kind.String())
}

// references gathers the objects that a context names, and the first error.
type references struct {
	*device
	held []*object
	err  error
}

func refer[T resource](r *references, kind softdevice.Kind, number uint32) T {
	found, err := find[T](r.device, kind, number)
	if err == nil {
		r.held = append(r.held, found.head())
	} else if r.err == nil {
		r.err = err
	}
	return found
}

func (d *device) destroy(kind softdevice.Kind, number uint32) error {
	r, err := find[resource](d, kind, number)
	if err != nil {
		return err
	}
	if users := r.head().users; users > 0 {
		return violation{badState, "destroys what is in use", fmt.Sprintf("%s %d has %d users", kindName(kind), number, users)}
	}
	d.drop(r)
	return nil
}

func (d *device) drop(r resource) {
	o := r.head()
	d.abandon(o.view.GetKind(), o.number())
	d.tables[o.view.GetKind()].slots[o.number()] = nil
}

// abandon takes an object off the books, since what follows from our own refusal is no fault of the driver's.
func (d *device) abandon(kind softdevice.Kind, number uint32) {
	if r, ok := lookup[resource](d, kind, number); ok && !r.head().abandoned {
		r.unplug()
		r.head().abandoned = true
		r.head().hold()
		d.tables[kind].live--
		d.Books.Strike(kind, number)
	}
}

// tearDown comes when the driver has destroyed all that it made.
func (d *device) tearDown(call) error {
	for kind := kindQP; kind <= kindUAR; kind++ {
		if live := d.tables[kind].live; live > 0 {
			d.Books.Violate(kindName(kind)+" is left behind at unload", fmt.Sprint(live, " of them"))
		}
	}
	return nil
}
