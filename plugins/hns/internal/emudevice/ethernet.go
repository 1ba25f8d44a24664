package emudevice

import "github.com/rdmacheck/rdmacheck/internal/nic/emulated"

// The Ethernet half is only as much as hns3 needs to bring the link up. It drops what
// it is given to send, and receives nothing.

const firmwareVersion = 0x01000000

// ethernetAnswers has the commands for which success alone would not do.
var ethernetAnswers = map[uint32]values{
	// No capability is set, which leaves out PTP, the flow director and a PHY.
	0x0001: {word(0): firmwareVersion, word(1): 0, word(2): 0, word(3): 0, word(4): 0, word(5): 0},
	// The queue's reset is done.
	0x0020: {{71, 64}: 1},
	// The function is ready.
	0x0022: {{135, 128}: 1},
	// One queue, 2 MiB for packets, and the vectors of each half.
	0x0023: {{15, 0}: 1, {31, 16}: 0x4000, {47, 32}: 0, {63, 48}: ethernetVectors, {79, 64}: vectors - ethernetVectors},
	// One traffic class and 128 descriptors; fibre and buffers of 2 KiB; a MAC address; 25 Gb/s and one queue for RSS.
	0x0025: {word(2): 1<<8 | 128<<16, word(3): 1<<8 | 2048<<16, word(4): 0x09000002, word(5): 0x0100 | 2<<16 | 1<<24},
	// No virtual function stands in the way of a reset.
	0x0027: {{7, 0}: 1},
	// The loopback setting is done, and has succeeded.
	0x0315: {{23, 16}: 3},
	// A lookup in the MAC table misses. To an add, this code means no harm.
	0x1000: {{15, 8}: 1},
	// The least numbers of descriptors for each kind of error report.
	0x1510: {word(0): 10, word(1): 4},
	0x1513: {word(0): 10, word(1): 4},
}

func (d *device) runEthernet(c command) result {
	const triggerReset, countMACStatistics, queryLink = 0x0020, 0x0033, 0x0307
	switch ofFunction := (field{7, 7}); {
	case c.opcode == countMACStatistics:
		return unsupported // A count of 0 would fail the probe.
	case c.opcode == queryLink:
		return c.answer(values{{7, 0}: emulated.Bit(d.HasCarrier())})
	case c.opcode == triggerReset && ofFunction.is(c.bodies[0]):
		d.reset.registers[ownResetting] = functionResets
	}
	return c.answer(ethernetAnswers[c.opcode])
}

type transmitQueue struct {
	base        uint64
	depth, next uint32
}

func (d *device) writeTransmit(register, value uint32) {
	const posted = 0x18
	switch q := &d.transmit; register {
	case ringBaseLow:
		*q = transmitQueue{base: uint64(value)}
	case ringBaseHigh:
		q.base |= uint64(value) << 32
	case ringDepth:
		q.depth = (value&0xfff + 1) * 8
	case posted:
		for range min(value, q.depth) {
			d.Note("the Ethernet queue", d.dropFrame(q.base+uint64(q.next)*descriptorBytes))
			q.next = (q.next + 1) % q.depth
		}
		d.Interrupt(transmitVector)
	}
}

func (d *device) dropFrame(descriptor uint64) error {
	const validByte, validBit = 29, 1
	flags := []byte{0}
	if err := d.Fetch(descriptor+validByte, flags); err != nil {
		return err
	}
	return d.Store(descriptor+validByte, []byte{flags[0] &^ validBit})
}
