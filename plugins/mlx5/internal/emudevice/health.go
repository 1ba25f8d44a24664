package emudevice

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// The driver polls the firmware's health, and no interrupt tells it of a fault.

// The registers of the init segment that have to do with that.
const (
	initialising                   = 0x1fc
	healthSeverity, healthSyndrome = 0x238, 0x23c
	commandTimeout, startTimeout   = 0xff8, 0xffc
)

// The states of the interface to the driver, beside the address of the command queue.
const (
	stateShift                     = 8
	serving, disabled, resetWanted = 0, 1, 7
)

type health struct {
	state uint32
	// asserted says that the firmware has stopped at an error, and wants a reset.
	asserted bool
}

func (h health) works() bool { return h.state == serving && !h.asserted }

// The firmware chooses its driver's timeouts, in ms. That of a command is a sixth of the usual, and the health is
// polled more often, so that a fault shows soon.
const commandMs, startMs = 10_000, 2_000

const timeoutsRegister = 0xc00e

// timeouts has them in the register's order, from the poll of the health on.
func timeouts() values {
	const toggleMs, pollMs = 2_000, 50
	all := values{{0x2c, 20}: toggleMs}
	for i, ms := range []uint32{pollMs, 60_000, 60_000, 2_000, 5_000, 3_000, 5_000, 5_000, 120_000, 300_000} {
		all[field{0xac + 0x20*uint(i), 20}] = ms
	}
	return all
}

func (d *device) readHealth(offset uint32, size int) (value uint32) {
	const canBeReset, wantsReset, firmwareError = 1 << 30, 1 << 7, 1
	switch {
	case offset == initialising:
		return canBeReset
	case offset == commandTimeout:
		return commandMs
	case offset == startTimeout:
		return startMs
	// These two are read as bytes.
	case d.asserted && size == 1 && offset == healthSeverity:
		return wantsReset << 24
	case d.asserted && size == 1 && offset == healthSyndrome+1:
		return firmwareError << 24
	}
	return 0
}

func (d *device) offerResets() {
	d.OfferOnce(wire.Disruption_FATAL_ERROR, func(*emulated.Disruption) {
		d.powerOn()
		d.health = health{asserted: true}
	}, nil)
	d.OfferOnce(wire.Disruption_FIRMWARE_RESET, func(*emulated.Disruption) { d.powerOn() }, nil)
	d.OfferOnce(wire.Disruption_GLOBAL_RESET, func(disruption *emulated.Disruption) {
		// The function that has asked for it holds the semaphore meanwhile.
		const another = 1 << 31
		d.resetFirmware(disruption.UpTo(time.Second))
		d.gateway.resetter = another
	}, nil)
}

func (d *device) resetFirmware(lasts time.Duration) {
	d.powerOn()
	d.state = resetWanted
	d.Later(lasts, func() { d.state, d.gateway.resetter = disabled, 0 })
}

// setCommandQueue takes the lower half of its address, with which the driver also asks for a state.
func (d *device) setCommandQueue(low uint32) {
	if low>>stateShift&resetWanted == resetWanted {
		d.resetFirmware(time.Millisecond)
		return
	}
	d.commandQueue, d.state = d.commandQueue>>32<<32|uint64(low&^(pageBytes-1)), serving
}
