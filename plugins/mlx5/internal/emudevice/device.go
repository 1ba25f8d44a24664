// Package emudevice is an emulated ConnectX-5 function with one port: it
// decodes mlx5's commands and queues for the software NIC. Its only
// specification is what the driver and its library do, so it is no model of firmware.
package emudevice

import (
	"encoding/binary"
	"math/bits"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/nic/softdevice"
)

const (
	logPageBytes = emulated.LogPageBytes
	pageBytes    = emulated.PageBytes
	barPages     = 1024
	// firstUAR is the first page of the BAR that has doorbells.
	firstUAR = 16
	vectors  = 16
)

const ethernetClass, infiniBandClass = 0x020000, 0x020700

// Layout puts the MSI-X table between the init segment and the doorbells.
var Layout = pci.Layout{
	Vendor: 0x15b3, Device: 0x1017, Class: ethernetClass, BARBytes: [6]uint32{barPages * pageBytes},
	MSIX: pci.MSIX{Vectors: vectors, Table: 0x3000, Pending: 0x3800}, FunctionReset: true,
}

// The registers of the init segment.
const (
	firmwareVersion   = 0x00
	interfaceRevision = 0x04
	commandQueueHigh  = 0x10
	commandQueueLow   = 0x14
	commandDoorbell   = 0x18
	clockHigh         = 0x1000
	clockLow          = 0x1004
	healthCounter     = 0x1010
)

// The registers of each UAR.
const (
	armCQ    = 0x20
	armEQ    = 0x40
	updateEQ = 0x48
	// Each slot from here on starts with a send doorbell.
	sendDoorbells, sendSlotBytes = 0x800, 0x100
)

type device struct {
	*emulated.Device
	variant
	commandQueue uint64
	heartbeat    uint32
	health
	gateway gateway
	firmware
}

// firmware is all that the driver sets up between ENABLE_HCA and DISABLE_HCA.
type firmware struct {
	// These have a block of capabilities of each kind.
	offered, chosen map[uint16][]byte
	tableEntries    int
	pages           pages
	portFlags       uint32
	// cachePD is that of the QP for UMR requests, in which the driver keeps its unused mkeys.
	cachePD uint32
	// gsi stands for QP1.
	gsi           *qp
	sendQueues    map[uint32]*sq
	receiveQueues map[uint32]*queueState
	// flames follow the copies that are under way, by their slots.
	flames map[uint32]flame
	// Only Ethernet has these: the table of GIDs, the port's MTU, and the last number that was given out.
	sources                [gidEntries]source
	frameBytes, lastNumber uint32
	// named has the objects of the events that the driver may not have read yet.
	named map[namedObject]bool
}

// New returns the device at power-on, and its device service.
func New(bus pci.Bus) (pci.Device, wire.SoftDeviceServer) { return variant{roce: true}.plug(bus) }

func (v variant) plug(bus pci.Bus) (pci.Device, wire.SoftDeviceServer) {
	d := &device{variant: v, Device: &emulated.Device{
		Engine: softdevice.NewEngine(nic.Config{MTU: mtu, HasSQE: true}, []string{wire.FeatureSRQ}, Switchable),
		Bus:    bus, Order: big, Names: map[emulated.Kind]string{kindMR: "mkey", kindUAR: "UAR", kindPSV: "PSV"},
	}}
	d.OfferDisruptions(emulated.Hooks{Vectors: vectors, PowerOn: d.powerOn, OnCarrier: d.raiseCarrier,
		RaisePortEvent: d.raisePortEvent})
	d.offerResets()
	d.powerOn()
	return d, softdevice.NewService(d)
}

func (d *device) Reset() { d.Do(d.powerOn) }

func (d *device) powerOn() {
	d.commandQueue, d.health, d.gateway.resetter = 0, health{state: disabled}, 0
	d.Wipe()
	d.restart()
}

// restart forgets all objects and pages, and takes up the latest settings.
func (d *device) restart() {
	d.DropAll()
	d.firmware = firmware{offered: d.capabilities(), chosen: d.capabilities(), sendQueues: map[uint32]*sq{},
		receiveQueues: map[uint32]*queueState{}, flames: map[uint32]flame{}, named: map[namedObject]bool{}}
	d.tableEntries = 1 << d.LogTableEntries(defaultEntries)
	d.LentPages = 0
}

// Read and Write swap bytes, since the registers are big-endian.
func (d *device) Read(_ int, offset uint32, size int) uint64 {
	var value uint32
	d.Do(func() {
		switch offset {
		case firmwareVersion:
			value = 35<<16 | 16
		case interfaceRevision:
			value = 5 << 16
		case commandQueueLow:
			value = uint32(d.commandQueue) | d.state<<stateShift | logSlots<<4 | logSlotBytes
		case clockHigh:
			value = uint32(d.Clock.Now() >> 32)
		case clockLow:
			value = uint32(d.Clock.Now())
		case healthCounter:
			d.heartbeat++
			value = d.heartbeat
		default:
			value = d.readHealth(offset, size)
		}
	})
	return uint64(bits.ReverseBytes32(value))
}

// IsWide implements [pci.Wide].
func (*device) IsWide(_ int, offset uint32) bool {
	register := offset % pageBytes
	return offset/pageBytes >= firstUAR && (register == armCQ || isSendDoorbell(register))
}

func isSendDoorbell(register uint32) bool {
	return register >= sendDoorbells && register%sendSlotBytes == 0
}

func (d *device) Write(_ int, offset uint32, size int, value uint64) {
	first, second := bits.ReverseBytes32(uint32(value)), bits.ReverseBytes32(uint32(value>>32))
	d.Do(func() {
		switch uar, register := offset/pageBytes, offset%pageBytes; {
		case offset == commandQueueHigh:
			d.commandQueue = uint64(first) << 32
		case offset == commandQueueLow:
			d.setCommandQueue(first)
		case offset == commandDoorbell:
			for slots := first; slots != 0 && d.works(); slots &= slots - 1 {
				d.runSlot(bits.TrailingZeros32(slots))
			}
		case uar < firstUAR:
		case register == armEQ, register == updateEQ:
			q := eqs.Lookup(d.Device, first>>24)
			if q != nil && d.isRungOn("an EQ's doorbell", uar, eventUAR.get(q.context)) {
				q.Update(first&emulated.CounterMask, register == armEQ)
			}
		case register == armCQ:
			q := cqs.Lookup(d.Device, second&emulated.CounterMask)
			if q != nil && d.isRungOn("a CQ's doorbell", uar, eventUAR.get(q.context)) {
				const solicitedOnly = 1 << 24
				q.Arm((q.Produced-first)&emulated.CounterMask, first&solicitedOnly != 0)
			}
		case register >= sendDoorbells:
			d.writeSendSlot(offset, binary.LittleEndian.AppendUint64(nil, value)[:min(size, 8)])
		}
	})
}
