package emudevice

// The gateway in config space works when the firmware does not. Through it the driver dumps the adapter's registers,
// and the functions of an adapter agree on which of them resets it.
type gateway struct {
	space, tickets, owner, address, data uint32
	// resetter is the ticket of whoever holds the semaphore for a reset.
	resetter uint32
}

const (
	gatewayControl, gatewayTicket, gatewayOwner, gatewayAddress, gatewayData = 0x4, 0x8, 0xc, 0x10, 0x14

	dumpSpace, semaphoreSpace = 0x7, 0xa
	resetSemaphore            = 0x20
	// The dump has nothing but its own addresses.
	dumpBytes = 64
	// busyFlag starts a write and is then cleared. It is set at the end of a read.
	busyFlag = 1 << 31
)

func (d *device) ReadGateway(offset uint32) (value uint32) {
	const hasSize, isValid = 1 << 28, 1 << 29
	d.Do(func() {
		g := &d.gateway
		if offset == gatewayTicket {
			g.tickets++
		}
		value = map[uint32]uint32{
			gatewayControl: g.space | map[uint32]uint32{dumpSpace: isValid | hasSize, semaphoreSpace: isValid}[g.space],
			gatewayTicket:  g.tickets, gatewayOwner: g.owner, gatewayAddress: g.address, gatewayData: g.data,
		}[offset]
	})
	return value
}

func (d *device) WriteGateway(offset, value uint32) {
	d.Do(func() {
		switch g := &d.gateway; offset {
		case gatewayControl:
			g.space, g.address = value&0xffff, dumpBytes
		case gatewayOwner:
			take(&g.owner, value)
		case gatewayData:
			g.data = value
		case gatewayAddress:
			g.access(value&^busyFlag, value&busyFlag != 0)
		}
	})
}

// take gives a free semaphore to a ticket. The ticket 0 frees it.
func take(semaphore *uint32, ticket uint32) {
	if *semaphore == 0 || ticket == 0 {
		*semaphore = ticket
	}
}

func (g *gateway) access(address uint32, writes bool) {
	isSemaphore := g.space == semaphoreSpace && address == resetSemaphore
	switch {
	case writes:
		if g.address = address; isSemaphore {
			take(&g.resetter, g.data)
		}
	case isSemaphore:
		g.address, g.data = address|busyFlag, g.resetter
	default:
		// A read leaves the next address that can be read.
		g.address, g.data = (address+4)|busyFlag, address
	}
}
