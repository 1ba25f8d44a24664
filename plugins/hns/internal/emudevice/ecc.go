package emudevice

import (
	"bytes"
	"maps"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// A HIP09 corrects a flipped bit in the address of a table's root as it reads that. It then has the driver fetch the
// address and write it again.

const queryMemoryError, setGIDPage = 0x8513, 0x8510

// A root is that of one table, as the report of an error numbers it.
type root struct {
	name        string
	read, write uint32
	// shift is how much shorter the address is when it is read.
	shift uint
}

const rootOfGIDs = 4

var rootsByNumber = map[uint32]root{
	0: {"QPC", 0x04, 0x00, 12}, 1: {"CQC", 0x14, 0x10, 12}, 2: {"MPT", 0x24, 0x20, 12}, 3: {"SRQC", 0x34, 0x30, 12},
	5: {"QPC_TIMER", 0x37, 0x33, 0}, 6: {"CQC_TIMER", 0x27, 0x23, 0}, 7: {"SCCC", 0xa4, 0xa5, 0},
}

type memoryErrors struct {
	// firstRoots has the address of each table's first, by its number.
	firstRoots map[uint32]uint64
	gidPage    []byte
	// unreported and unmended each have the number of a root, or are nil.
	unreported, unmended *uint32
}

func withRoots(all map[uint32]mailbox) map[uint32]mailbox {
	for number, r := range rootsByNumber {
		all[r.read] = mailbox{name: "READ_" + r.name + "_BT0", action: query, out: addressBytes,
			run: func(d *device, c call) error {
				little.PutUint64(c.out, d.firstRoots[number]>>r.shift)
				return nil
			}}
		write := all[r.write]
		announce := write.run
		write.run = func(d *device, c call) error {
			if c.number != 0 {
				return announce(d, c)
			}
			if d.mends(number) {
				return checkMended(c.address == d.firstRoots[number], r.name)
			}
			d.firstRoots[number] = c.address
			return announce(d, c)
		}
		all[r.write] = write
	}
	return all
}

func (d *device) mends(number uint32) bool {
	if d.unmended == nil || *d.unmended != number {
		return false
	}
	d.unmended = nil
	if flipped := d.Active(wire.Disruption_MEMORY_ERROR); flipped != nil {
		flipped.Strikes++
	}
	return true
}

func checkMended(same bool, table string) error {
	if same {
		return nil
	}
	return emulated.Violationf("mends a root with another address than it had", "that of %s", table)
}

func (d *device) accessGIDPage(c command) result {
	const addressOnly = 8
	switch body := c.bodies[0][:addressOnly]; {
	case c.isRead:
		copy(body, d.gidPage)
	case d.mends(rootOfGIDs):
		d.Note("CFG_GMV_BT", checkMended(bytes.Equal(body, d.gidPage), "GIDs"))
	default:
		d.gidPage = slices.Clone(body)
	}
	return succeeded
}

// flipBit takes one of the roots that are in use. A strike is counted when the driver has mended that.
func (d *device) flipBit(disruption *emulated.Disruption) error {
	inUse := slices.DeleteFunc(slices.Sorted(maps.Keys(d.firstRoots)), func(number uint32) bool {
		// These come and go with their tables' objects.
		return rootsByNumber[number].name == "SRQC" || rootsByNumber[number].name == "MPT"
	})
	inUse = append(inUse, rootOfGIDs)
	d.unreported = &inUse[disruption.IntN(len(inUse))]
	d.Bus.Interrupt(abnormalVector)
	return nil
}

func (d *device) reportMemoryError(c command) result {
	number := d.unreported
	if number == nil {
		return c.answer(values{word(0): 0})
	}
	d.unreported, d.unmended = nil, number
	return c.answer(values{word(0): 1, word(1): *number, word(2): 0})
}
