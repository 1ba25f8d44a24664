// Package softdevice is what every device on the software NIC has besides its data
// path: a record of the driver's objects and commands, a log of packets, and failures on demand.
// It serves them to specs as the device service.
package softdevice

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
)

// Kind is a kind of object for which a device keeps a context.
type Kind = wire.DeviceObject_Kind

// A Device is not safe for concurrent use.
type Device struct {
	// Capabilities lists the features that are switched on.
	Capabilities []string
	// LentPages is kept up by a device whose firmware borrows pages.
	LentPages int

	link       *nic.Link
	objects    map[objectKey]*wire.DeviceObject
	tables     []*table
	violations []*wire.Violation
	unmodelled []string
	unchecked  []string
	// canDelay says that the owner heeds what Admit returns.
	canDelay bool
	refusal  *wire.Refusal
	refused  int
	commands log[*wire.Command]
	flights  flightLog
	disruptions
}

type objectKey struct {
	kind   Kind
	number uint32
}

type table struct {
	kind            Kind
	entriesPerChunk uint32
	entryBytes      uint32
	retains         bool
	// users counts the live objects in each chunk that has been lent.
	users map[uint32]int
}

// New returns a device with no objects, which watches and impairs the link.
func New(link *nic.Link, capabilities []string) *Device {
	d := &Device{Capabilities: capabilities, link: link, objects: map[objectKey]*wire.DeviceObject{}}
	link.Record = func(flight *wire.Flight) { d.flights.add(flight) }
	d.offerNoise()
	return d
}

// Can reports whether a capability is switched on.
func (d *Device) Can(feature string) bool { return slices.Contains(d.Capabilities, feature) }

// AddTable says that the contexts of a kind live in chunks that the driver lends.
func (d *Device) AddTable(kind Kind, entriesPerChunk, entryBytes uint32, retains bool) {
	d.tables = append(d.tables, &table{kind, entriesPerChunk, entryBytes, retains, map[uint32]int{}})
}

// DropTables forgets all tables and their chunks.
func (d *Device) DropTables() { d.tables = nil }

func (d *Device) table(kind Kind) *table {
	if i := slices.IndexFunc(d.tables, func(t *table) bool { return t.kind == kind }); i >= 0 {
		return d.tables[i]
	}
	return nil
}

// Command logs a command, and reports whether the device carries it out.
func (d *Device) Command(action wire.Command_Action, kind Kind, number uint32) bool {
	command := &wire.Command{Action: action, Kind: kind, Number: number, Name: action.String() + "_" + kind.String()}
	d.Admit(command)
	return !command.Refused
}

// Admit logs a command, and marks it if it is to be refused. It says how late to answer, which may be [Held].
func (d *Device) Admit(command *wire.Command) (delay time.Duration) {
	d.commands.add(command)
	r := d.refusal
	if !isDue(r, command) {
		return d.disrupt(command)
	}
	d.refusal, command.Refused = nil, r.DelayNs == 0
	if command.Refused {
		d.refused++
	}
	return time.Duration(r.DelayNs)
}

// isDue counts a refusal down, and reports whether this is the command that it is for.
func isDue(r *wire.Refusal, command *wire.Command) bool {
	if r == nil || cmp.Or(r.Action, command.Action) != command.Action || cmp.Or(r.Kind, command.Kind) != command.Kind ||
		cmp.Or(r.Name, command.Name) != command.Name {
		return false
	}
	if r.After > 0 {
		r.After--
		return false
	}
	return true
}

// Refused counts the commands that were.
func (d *Device) Refused() int { return d.refused }

// Enter records a new object. The caller may go on updating it.
func (d *Device) Enter(object *wire.DeviceObject) {
	kind, number := object.GetKind(), object.GetNumber()
	if d.objects[objectKey{kind, number}] != nil {
		d.violate(kind, "number is given out twice", number)
	}
	d.objects[objectKey{kind, number}] = object
	if t := d.table(kind); t != nil {
		if _, lent := t.users[number/t.entriesPerChunk]; !lent {
			d.violate(kind, "is created in a chunk that was not lent", number)
		}
		t.users[number/t.entriesPerChunk]++
	}
}

// Remove is also for a destroy that is refused, since what follows from our own refusal is no fault of the driver's.
func (d *Device) Remove(kind Kind, number uint32) {
	delete(d.objects, objectKey{kind, number})
	if t := d.table(kind); t != nil && t.users[number/t.entriesPerChunk] > 0 {
		t.users[number/t.entriesPerChunk]--
	}
}

// EnterChunk records a chunk that is lent, of a kind that has a table.
func (d *Device) EnterChunk(kind Kind, chunk uint32) {
	if _, lent := d.table(kind).users[chunk]; lent {
		d.violate(kind, "chunk is lent twice", chunk)
	} else {
		d.table(kind).users[chunk] = 0
	}
}

// RemoveChunk is as Remove, for a chunk.
func (d *Device) RemoveChunk(kind Kind, chunk uint32) {
	if d.table(kind).users[chunk] > 0 {
		d.violate(kind, "chunk is taken back while in use", chunk)
	}
	delete(d.table(kind).users, chunk)
}

func (d *Device) violate(kind Kind, what string, number uint32) {
	d.Violate(strings.ToLower(kind.String())+" "+what, fmt.Sprint("first seen for number ", number))
}

// Violate notes what a correct driver never does. The title is the same from run to run.
// What follows a request that is not modelled may be our own doing, and is left out.
func (d *Device) Violate(title, detail string) {
	d.record(&wire.Violation{Title: title, Detail: detail})
}

// Remarkf is Violate for what leaves the device and its driver in agreement.
func (d *Device) Remarkf(title, format string, arguments ...any) {
	d.record(&wire.Violation{Title: title, Detail: fmt.Sprintf(format, arguments...), Harmless: true})
}

func (d *Device) record(violation *wire.Violation) {
	same := func(v *wire.Violation) bool { return v.GetTitle() == violation.GetTitle() }
	if len(d.unmodelled) == 0 && !d.readsNonsense() && !slices.ContainsFunc(d.violations, same) {
		d.violations = append(d.violations, violation)
	}
}

// Lack notes a request that was refused only because it is not modelled.
func (d *Device) Lack(what string) {
	// A guest can make up any number of them.
	const most = 32
	if len(d.unmodelled) < most && !d.readsNonsense() && !slices.Contains(d.unmodelled, what) {
		d.unmodelled = append(d.unmodelled, what)
	}
}

// Overlook notes a part of a context or request that the driver has set, and that the device makes nothing of.
func (d *Device) Overlook(what string) {
	const most = 64
	if len(d.unchecked) < most && !d.readsNonsense() && !slices.Contains(d.unchecked, what) {
		d.unchecked = append(d.unchecked, what)
	}
}
