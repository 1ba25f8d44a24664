package modeldriver

import (
	"math/bits"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/nic/softdevice"
)

// The low bits of a number are its bank.
const cqBanks, qpBanks = 4, 8

// A Table is the context memory of one kind of object.
type Table struct {
	Kind            softdevice.Kind
	EntriesPerChunk uint32
	// Retains keeps a chunk after its last object.
	Retains bool
	// Banks hand out the numbers.
	Banks []*model.Numbers
	// Users counts the objects in each chunk that has been lent.
	Users map[uint32]int
	// Objects has the live ones, by number.
	Objects map[uint32]*model.Object

	device *softdevice.Device
}

func newTables(m *model.Machine) map[wire.Object_Kind]*Table {
	table := func(kind softdevice.Kind, contextBytes, banks, reserved uint32) *Table {
		isQP := kind == wire.DeviceObject_QP
		t := &Table{
			Kind: kind, EntriesPerChunk: PageBytes / contextBytes, Retains: isQP,
			Users: map[uint32]int{}, Objects: map[uint32]*model.Object{}, device: m.Device,
		}
		for bank := range banks {
			t.Banks = append(t.Banks,
				&model.Numbers{First: reserved + bank, Step: banks, Limit: m.TableEntries, Cyclic: isQP})
		}
		m.Device.AddTable(kind, t.EntriesPerChunk, contextBytes, t.Retains)
		return t
	}
	return map[wire.Object_Kind]*Table{
		wire.Object_QP:  table(wire.DeviceObject_QP, 512, qpBanks, qpBanks),
		wire.Object_CQ:  table(wire.DeviceObject_CQ, 64, cqBanks, 0),
		wire.Object_MR:  table(wire.DeviceObject_MR, 64, 1, model.ReservedNumbers),
		wire.Object_SRQ: table(wire.DeviceObject_SRQ, 64, 1, 0),
	}
}

// bankFor returns the less used of the banks that a context may take from.
func (t *Table) bankFor(x *Context) *model.Numbers {
	bank := t.Banks[x.Bank*len(t.Banks)/cqBanks]
	if len(t.Banks) == qpBanks && t.Banks[2*x.Bank+1].InUse() < bank.InUse() {
		return t.Banks[2*x.Bank+1]
	}
	return bank
}

// Reserve takes a number, and lends its chunk if it is the first there.
func (d *Driver) Reserve(c *model.Call, o *model.Object) wire.Errno {
	t, x, isQP := d.Tables[o.Kind], d.Contexts[o.Context], o.Kind == wire.Object_QP
	bank := t.bankFor(x)
	number, ok := bank.Take()
	switch {
	case !ok && o.Kind == wire.Object_MR:
		return wire.Errno_ENOMEM
	case !ok:
		return wire.Errno_ENOSPC
	}
	chunk := number / t.EntriesPerChunk
	if _, lent := t.Users[chunk]; !lent && !d.Lend(t, chunk) {
		bank.Free(number)
		return wire.Errno_EIO
	}
	if isQP && !x.takeDoorbell(c.Process) {
		bank.Free(number)
		return wire.Errno_ENOMEM
	}
	t.Users[chunk]++
	o.Number, t.Objects[number] = number, o
	if o.Kind == wire.Object_MR {
		o.Key = bits.RotateLeft32(number, 8)
		o.View.PageBytes, o.View.Hops = model.PageBytes, hopsFor(o.Bytes/model.PageBytes)
	}
	return wire.Errno_OK
}

// Release frees the number, and takes back a chunk that has become empty.
func (d *Driver) Release(o *model.Object) {
	t := d.Tables[o.Kind]
	delete(t.Objects, o.Number)
	t.Banks[int(o.Number)%len(t.Banks)].Free(o.Number)
	chunk := o.Number / t.EntriesPerChunk
	t.Users[chunk]--
	if t.Users[chunk] == 0 && !t.Retains {
		d.Reclaim(t, chunk)
	}
	if o.Kind == wire.Object_QP {
		d.Contexts[o.Context].dropDoorbell(o.Context.Process)
	}
}

func (t *Table) lend(chunk uint32) bool {
	if !t.device.Command(wire.Command_LEND, t.Kind, chunk) {
		return false
	}
	t.device.EnterChunk(t.Kind, chunk)
	t.Users[chunk] = 0
	return true
}

// reclaim frees the chunk whatever the device says, and with it any context inside.
func (t *Table) reclaim(chunk uint32) {
	t.device.RemoveChunk(t.Kind, chunk)
	t.device.Command(wire.Command_RECLAIM, t.Kind, chunk)
	delete(t.Users, chunk)
	for i := range t.EntriesPerChunk {
		if o := t.Objects[chunk*t.EntriesPerChunk+i]; o != nil {
			o.Lost = true
		}
	}
}

func hopsFor(pages uint64) (hops uint32) {
	const entriesPerLevel = 2048
	for reach := uint64(1); reach < pages; reach *= entriesPerLevel {
		hops++
	}
	return hops
}

// The QPs of a context share a pinned page for their doorbell records.
func (x *Context) takeDoorbell(process *model.Process) bool {
	if x.QPs == 0 && !process.Pin(model.PageBytes) {
		return false
	}
	x.QPs++
	return true
}

func (x *Context) dropDoorbell(process *model.Process) {
	x.QPs--
	if x.QPs == 0 {
		process.Unpin(model.PageBytes)
	}
}
