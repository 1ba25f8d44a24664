package emudevice

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// The registers of a ring, from its first.
const (
	ringBaseLow, ringBaseHigh, ringDepth = 0x00, 0x04, 0x08
	ringProduced, ringConsumed           = 0x10, 0x14
	ringRegisters                        = 0x3f
)

// A descriptor has a head, and six words that the answer replaces.
const (
	descriptorBytes, descriptorHeadBytes = 32, 8
	// longestCommand is more descriptors than any has.
	longestCommand = 64
)

var descriptorOpcode, descriptorIsRead, descriptorResult = field{15, 0}, field{19, 19}, field{47, 32}

// A result is how a command of either ring ended.
type result uint32

const succeeded, unsupported, notExecuted, badParameter result = 0, 2, 5, 6

// A command is one or more descriptors.
type command struct {
	opcode uint32
	isRead bool
	bodies [][]byte
}

// answer fills in the first descriptors, and reports whether the command has so many.
func (c command) answer(each ...values) result {
	if len(each) > len(c.bodies) {
		return badParameter
	}
	for i, fields := range each {
		fields.writeTo(c.bodies[i])
	}
	return succeeded
}

// A commandRing takes one whole command with each write of its producer index.
type commandRing struct {
	run                       func(command) result
	base                      uint64
	depth, produced, consumed uint32
	// isWiped says that it has not been set up since a reset, of which the driver may not know yet.
	isWiped bool
}

func (r *commandRing) read(register uint32) uint32 {
	switch register {
	case ringDepth:
		return r.depth / 8
	case ringProduced:
		return r.produced
	case ringConsumed:
		return r.consumed
	}
	return 0
}

func (d *device) writeRing(r *commandRing, register, value uint32) {
	switch register {
	case ringBaseLow:
		// The driver zeroes both indices next, in either order.
		*r = commandRing{run: r.run, base: uint64(value)}
	case ringBaseHigh:
		r.base |= uint64(value) << 32
	case ringDepth:
		r.depth = value & 0xffff * 8
		if value&readyForReset != 0 {
			d.resetIfDue()
		}
	case ringProduced:
		r.produced = value
		if r.produced != r.consumed && !r.isWiped {
			d.Note("a command ring", d.serve(r))
			r.consumed = r.produced
		}
	}
}

// serve answers before the write returns, since the driver waits under a spinlock.
func (d *device) serve(r *commandRing) error {
	if max(r.produced, r.consumed) >= r.depth || (r.produced+r.depth-r.consumed)%r.depth > longestCommand {
		return emulated.Violationf("has a bad index", "it goes from %d to %d, of %d", r.consumed, r.produced, r.depth)
	}
	var descriptors [][]byte
	var c command
	for at := r.consumed; at != r.produced; at = (at + 1) % r.depth {
		descriptor := make([]byte, descriptorBytes)
		if err := d.Fetch(r.base+uint64(at)*descriptorBytes, descriptor); err != nil {
			return err
		}
		descriptors, c.bodies = append(descriptors, descriptor), append(c.bodies, descriptor[descriptorHeadBytes:])
	}
	c.opcode, c.isRead = descriptorOpcode.get(descriptors[0]), descriptorIsRead.is(descriptors[0])
	outcome := r.run(c)
	for i, descriptor := range descriptors {
		descriptorResult.set(descriptor, uint32(outcome))
		if err := d.Store(r.base+uint64((r.consumed+uint32(i))%r.depth)*descriptorBytes, descriptor); err != nil {
			return err
		}
	}
	return nil
}

const (
	postMailbox, queryMailbox = 0x8504, 0x8505
	// runMailbox is openEuler's: it ends within the command, and DCA uses it under a spinlock.
	runMailbox = 0x8511

	describeTables, clearFunction, setGID = 0x8506, 0x8508, 0x850f
	setHIP08GID, setHIP08MAC              = 0x8500, 0x8501
	queryVersion                          = 0x8000
	queryCapabilities                     = 0x8408
)

// fixedAnswers are for the RoCE commands that change nothing.
var fixedAnswers = map[uint32][]values{
	0x0001: {{word(0): firmwareVersion}},
	// The roots of the tables of QPs, SRQs, CQs, MPTs and EQs; then MACs, GIDs, service levels, the roots of
	// congestion contexts, and pages of GIDs.
	0x8400: {{{59, 48}: roots, {89, 80}: roots, {121, 112}: roots, {153, 144}: roots, {185, 176}: roots},
		{{48, 40}: 8, {80, 72}: 8, {122, 112}: 8, {145, 137}: roots, {176, 168}: 1}},
	// One page of timers for QPs, and one for CQs.
	0x8406: {{{60, 48}: 1, {91, 80}: 1}},
	// The number of functions, by which the driver divides.
	0x8407: {{word(0): 1}},
	// A HIP08 has cleared the congestion context of a new QP.
	0x850a: {{word(0): 1}},
}

// acknowledged are the counters, which stay 0, and settings of the switch, the link table, congestion and the like.
var acknowledged = []uint32{0x1033, 0x1a80, 0x1a81, 0x1a82, 0x1a83, 0x8001, 0x8206, 0x8401, 0x8403,
	0x8409, 0x8509, 0x850b, 0x850d}

func (d *device) runRoCE(c command) result {
	switch c.opcode {
	case postMailbox, runMailbox:
		return d.post(c.bodies[0], c.opcode == runMailbox)
	case queryMailbox:
		return c.answer(values{word(0): d.mailboxStatus})
	case queryCapabilities:
		return c.answer(d.capabilities()...)
	case describeTables:
		return d.describeTables(c.bodies[0])
	case queryVersion:
		return c.answer(values{{15, 0}: uint32(Layout.Vendor), {31, 16}: d.by(0x100, 0x130)})
	case d.by(setHIP08GID, setGID):
		return d.setGID(c)
	case setGIDPage:
		return d.accessGIDPage(c)
	case queryMemoryError:
		return d.reportMemoryError(c)
	case setHIP08MAC:
		d.mac = macAt(1).get(c.bodies[0])
		return succeeded
	case clearFunction:
		if !c.isRead {
			d.unload()
		}
		return c.answer(values{word(1): 1})
	}
	if answers, ok := fixedAnswers[c.opcode]; ok || slices.Contains(acknowledged, c.opcode) {
		return c.answer(answers...)
	}
	d.Lack(fmt.Sprintf("command %#x of any form", c.opcode))
	return unsupported
}

// unload comes when the driver has destroyed all that it made, but for its EQs and QP1.
func (d *device) unload() {
	for number := range d.Slots(kindEQ) {
		d.Abandon(kindEQ, uint32(number))
	}
	d.Abandon(kindQP, managementQP)
	d.NoteLeftovers()
	d.noteKeptChunks()
	d.clear()
}
