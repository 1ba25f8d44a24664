package rocee

import (
	"fmt"
	"slices"
)

const (
	postMailbox, queryMailbox = 0x8504, 0x8505
	// runMailbox is openEuler's: it ends within the command, and DCA uses it under a spinlock.
	runMailbox = 0x8511

	describeTables, clearFunction, setGID = 0x8506, 0x8508, 0x850f
	queryCapabilities                     = 0x8408
)

// fixedAnswers are for the RoCE commands that change nothing.
var fixedAnswers = map[uint32][]values{
	0x0001: {{word(0): firmwareVersion}},
	0x8000: {{{15, 0}: 0x19e5, {31, 16}: 0x130}},
	// The roots that the tables of QPs, SRQs, CQs, MPTs and EQs may have; then MACs, GIDs, service levels and pages of
	// GIDs.
	0x8400: {{{59, 48}: roots, {89, 80}: roots, {121, 112}: roots, {153, 144}: roots, {185, 176}: roots},
		{{48, 40}: 8, {80, 72}: 8, {122, 112}: 8, {176, 168}: 1}},
	// One page of timers for QPs, and one for CQs.
	0x8406: {{{60, 48}: 1, {91, 80}: 1}},
	// The number of functions, by which the driver divides.
	0x8407: {{word(0): 1}},
}

// acknowledged are settings of the switch, the link table, congestion control and the like, and the counters, which
// stay 0.
var acknowledged = []uint32{0x1033, 0x1a80, 0x1a81, 0x1a82, 0x1a83, 0x8001, 0x8206, 0x8401, 0x8403,
	0x8409, 0x850d, 0x8510}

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
	case setGID:
		return d.setGID(c)
	case clearFunction:
		if !c.isRead {
			d.unload()
		}
		return c.answer(values{word(1): 1})
	}
	if answers, ok := fixedAnswers[c.opcode]; ok || slices.Contains(acknowledged, c.opcode) {
		return c.answer(answers...)
	}
	d.Books.Lack(fmt.Sprintf("command %#x of any form", c.opcode))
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
