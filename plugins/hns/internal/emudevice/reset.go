package emudevice

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// A reset has stages. The device announces it, and works on until the driver says that it is ready. It then loses
// everything, and shows for a while that it is resetting.

// The registers of a reset.
const (
	clearCause, interruptCause       = 0x20700, 0x20800
	adapterResetting, ownResetting   = 0x20a00, 0x20c00
	abnormalCause                    = 0x13004
	globalCause, firmwareCause       = 1 << 5, 1 << 7
	globalResets, firmwareResets     = 1 << 0, 1 << 2
	eventsOverflowed, functionResets = 1 << 0, 1 << 0
	// readyForReset is beside the depth of the Ethernet half's ring.
	readyForReset = 1 << 16
)

const miscVector, abnormalVector = 0, ethernetVectors

// A reset has those registers, by their offsets.
type reset struct {
	registers map[uint32]uint32
	// lasts is how long the hardware's own part takes.
	lasts time.Duration
}

func (d *device) offerResets() {
	announce := func(vector int, registers map[uint32]uint32) func(*emulated.Disruption) {
		return func(disruption *emulated.Disruption) {
			// The driver looks once at once, and then each 100 ms.
			d.reset.lasts = time.Duration(disruption.IntN(2)) * disruption.UpTo(50*time.Millisecond)
			for offset, bits := range registers {
				d.reset.registers[offset] |= bits
			}
			d.Bus.Interrupt(vector)
		}
	}
	d.OfferOnce(wire.Disruption_GLOBAL_RESET,
		announce(miscVector, map[uint32]uint32{interruptCause: globalCause, adapterResetting: globalResets}), nil)
	d.OfferOnce(wire.Disruption_FIRMWARE_RESET,
		announce(miscVector, map[uint32]uint32{interruptCause: firmwareCause, adapterResetting: firmwareResets}), nil)
	// The driver asks for a reset of its function then, though no sooner than 10 s after the last.
	overflow := announce(abnormalVector, map[uint32]uint32{abnormalCause: eventsOverflowed})
	d.OfferOnce(wire.Disruption_FATAL_ERROR, func(disruption *emulated.Disruption) {
		overflow(disruption)
		d.Later(time.Millisecond, d.ReleaseAnswers)
	}, nil)
}

func (d *device) writeReset(offset, value uint32) {
	switch offset {
	case clearCause:
		d.reset.registers[interruptCause] &^= value
	case abnormalCause:
		d.reset.registers[abnormalCause] &^= value
	}
}

// resetIfDue is for when the driver is ready. The mailbox that a reset has struck at ends only now.
func (d *device) resetIfDue() {
	registers := d.reset.registers
	if registers[adapterResetting]|registers[ownResetting] == 0 {
		return
	}
	if d.Active(wire.Disruption_COMMAND_TIMEOUT) == nil {
		d.ReleaseAnswers()
	}
	d.wipe()
	d.Answer(d.reset.lasts, func() { registers[adapterResetting], registers[ownResetting] = 0, 0 })
}
