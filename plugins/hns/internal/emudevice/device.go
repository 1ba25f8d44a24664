// Package emudevice is an emulated HIP09 or HIP08 function with one RoCE port: it decodes
// the commands and queues of hns for the software NIC. Its only specification is what
// the drivers and their library do, so it is no model of silicon.
package emudevice

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/nic/softdevice"
)

const (
	registerBAR, windowBAR = 2, 4
	// Each QP has a window, for its doorbell and its direct WQEs. A 32-bit BAR has no room for all numbers.
	// Without direct WQEs only the kernel's QPs use theirs, and those are made first.
	logWindows, windows, windowBytes = 12, 1 << 12, 64 << 10
)

// The vectors. The Ethernet half has one for errors and one for its queue, and the RoCE half one for errors first.
const (
	transmitVector, ethernetVectors = 1, 2
	asyncVector                     = ethernetVectors + 1
	completionEQs                   = 2
	vectors                         = asyncVector + 1 + completionEQs
)

// Layout gives the MSI-X table a BAR of its own.
var Layout = pci.Layout{
	Vendor: 0x19e5, Device: 0xa228, Class: 0x020000, Revision: 0x30,
	BARBytes: [6]uint32{emulated.PageBytes, registerBAR: 1 << 20, windowBAR: windows * windowBytes},
	MSIX:     pci.MSIX{Vectors: vectors, Pending: 0x800},

	FunctionReset: true,
}

// The registers.
const (
	queueDoorbell, eventDoorbell = 0x230, 0x238
	roceRing, ethernetRing       = 0x7000, 0x27000
	transmitRing                 = 0x80040
)

var (
	doorbellNumber, doorbellKind = field{23, 0}, field{27, 24}
	doorbellPosted               = field{47, 32}
	doorbellLevel                = field{50, 48}
	doorbellConsumed             = field{55, 32}
	doorbellOnlyUrgent           = field{56, 56}
	doorbellEQ, doorbellIsForCEQ = field{7, 0}, field{17, 17}
)

// The kinds of doorbell.
const sendDoorbell, receiveDoorbell, srqDoorbell, pollDoorbell, armDoorbell = 0, 1, 2, 3, 4

const (
	kindQP  = wire.DeviceObject_QP
	kindCQ  = wire.DeviceObject_CQ
	kindMR  = wire.DeviceObject_MR
	kindSRQ = wire.DeviceObject_SRQ
	kindEQ  = wire.DeviceObject_EQ
)

const (
	qps  = emulated.Table[qp](kindQP)
	cqs  = emulated.Table[cq](kindCQ)
	mpts = emulated.Table[mpt](kindMR)
	srqs = emulated.Table[srq](kindSRQ)
	eqs  = emulated.Table[emulated.EQ](kindEQ)
)

type device struct {
	*emulated.Device
	adapter
	rings    map[uint32]*commandRing
	transmit transmitQueue
	reset    reset
	function
}

// function is all that the RoCE driver sets up, and that it clears when it unloads.
type function struct {
	tables map[emulated.Kind]*contextTable
	gids   map[uint32]gid
	// mac is the port's, which a HIP08 is told apart from its GIDs.
	mac uint64
	// macChanges says that a path may rightly have another MAC than its GID, whose entry a worker updates later.
	macChanges bool
	// mailboxStatus is that of the latest one.
	mailboxStatus uint32
	// borrowers has the DCA QP that works in each page.
	borrowers  map[uint64]*qp
	congestion congestion
	memoryErrors
}

var switchable = []string{wire.FeatureAtomics, wire.FeatureDCA, wire.FeatureXRC, featureDCQCN, wire.FeatureSRQ}

// New returns the device at power-on, and its device service.
func New(bus pci.Bus) (pci.Device, wire.SoftDeviceServer) { return adapter{}.powerOn(bus) }

func (a adapter) powerOn(bus pci.Bus) (pci.Device, wire.SoftDeviceServer) {
	fixed := []string{wire.FeatureContextChunks}
	config := nic.Config{MTU: mtu, FlushesOnRequest: true, ChecksWholeEntries: true}
	d := &device{adapter: a, Device: &emulated.Device{
		Engine: softdevice.NewEngine(config, fixed, a.features()),
		Bus:    bus, Order: little, Names: map[emulated.Kind]string{kindMR: "MPT"},
	}}
	d.OfferDisruptions(emulated.Hooks{Vectors: vectors, PowerOn: d.restart})
	d.KeepInside(func(number uint32) bool {
		q := qps.Lookup(d.Device, number)
		return q != nil && qpLoopsBack.is(q.context)
	})
	d.OfferOnce(wire.Disruption_MAC_CHANGE, func(*emulated.Disruption) { d.macChanges = true }, nil)
	d.offerResets()
	if !a.isHIP08 {
		d.Offer(wire.Disruption_MEMORY_ERROR, softdevice.Effect{Strike: d.flipBit})
	}
	d.Reset()
	return d, softdevice.NewService(d)
}

// Reconfigure bounds the tables to the sizes that the driver has been run with.
func (d *device) Reconfigure(settings *wire.DeviceSettings) error {
	if entries := settings.GetTableEntries(); entries > mostEntries {
		return status.Errorf(codes.InvalidArgument, "this device's tables have up to %d entries, and not %d",
			mostEntries, entries)
	}
	return d.Engine.Reconfigure(settings)
}

func (d *device) Reset() { d.Do(d.restart) }

func (d *device) restart() {
	d.reset = reset{registers: map[uint32]uint32{}}
	d.wipe()
}

func (d *device) wipe() {
	d.rings = map[uint32]*commandRing{
		roceRing: {run: d.runRoCE, isWiped: true}, ethernetRing: {run: d.runEthernet, isWiped: true}}
	d.transmit = transmitQueue{}
	d.Wipe()
	d.clear()
}

func (d *device) clear() {
	d.DropAll()
	d.DropTables()
	d.function = function{gids: map[uint32]gid{}, borrowers: map[uint64]*qp{},
		congestion: congestion{shared: map[uint32]bool{}}, memoryErrors: memoryErrors{firstRoots: map[uint32]uint64{}}}
}

// Read gives 0 for all but the command rings and the registers of a reset.
func (d *device) Read(bar int, offset uint32, _ int) (value uint64) {
	d.Do(func() {
		switch ring := d.rings[offset&^ringRegisters]; {
		case bar != registerBAR:
		case ring != nil:
			value = uint64(ring.read(offset & ringRegisters))
		default:
			value = uint64(d.reset.registers[offset])
		}
	})
	return value
}

// IsWide implements [pci.Wide].
func (*device) IsWide(bar int, offset uint32) bool {
	return bar == windowBAR || bar == registerBAR && (offset == queueDoorbell || offset == eventDoorbell)
}

func (d *device) Write(bar int, offset uint32, _ int, value uint64) {
	doorbell := little.AppendUint64(nil, value)
	d.Do(func() {
		switch ring := d.rings[offset&^ringRegisters]; {
		case bar == windowBAR:
			d.writeWindow(offset/windowBytes, offset%windowBytes, doorbell)
		case bar != registerBAR:
		case offset == queueDoorbell:
			d.ring(doorbell)
		case offset == eventDoorbell:
			d.updateEQ(doorbell)
		case ring != nil:
			d.writeRing(ring, offset&ringRegisters, uint32(value))
		case offset&^ringRegisters == transmitRing:
			d.writeTransmit(offset-transmitRing, uint32(value))
		default:
			d.writeReset(offset, uint32(value))
		}
	})
}

// ring ignores a doorbell for nothing. A QP in RESET is nothing to this device.
func (d *device) ring(doorbell []byte) {
	number, posted := doorbellNumber.get(doorbell), uint16(doorbellPosted.get(doorbell))
	switch kind := doorbellKind.get(doorbell); kind {
	case sendDoorbell, receiveDoorbell:
		if q := qps.Lookup(d.Device, number); q != nil {
			if kind == sendDoorbell && q.onNIC.State() == wire.QpState_RTS && q.onNIC.Type != wire.QpType_UD {
				d.agree("a doorbell", "service level", doorbellLevel.get(doorbell), qpLevel.get(q.context))
			}
			q.ring(kind == sendDoorbell, posted)
		}
	case srqDoorbell:
		if s := srqs.Lookup(d.Device, number); s != nil {
			s.posted = posted
		}
	case pollDoorbell, armDoorbell:
		if q := cqs.Lookup(d.Device, number); q != nil {
			q.consumed = doorbellConsumed.get(doorbell)
			if kind == armDoorbell {
				q.Arm(q.after(q.consumed), doorbellOnlyUrgent.is(doorbell))
			}
		}
	}
}
