package pci

import (
	"encoding/binary"
	"sync"
)

// Offsets in config space.
const (
	configBytes       = 256
	vendorID          = 0x00
	deviceID          = 0x02
	commandRegister   = 0x04
	statusRegister    = 0x06
	revisionAndClass  = 0x08
	cacheLineSize     = 0x0c
	firstBAR          = 0x10
	subsystemVendorID = 0x2c
	capabilityList    = 0x34
	interruptLine     = 0x3c
	msixCapability    = 0x40
	msixControl       = msixCapability + 2
	resetCapability   = 0x50
	resetControl      = resetCapability + 4
	gatewayCapability = 0x60
)

const (
	decodesMemory   = 1 << 1
	busMaster       = 1 << 2
	intxDisabled    = 1 << 10
	hasCapabilities = 1 << 4
)

var little = binary.LittleEndian

// A Function is a [Device] as its machine sees it, and that device's [Bus]. A
// transport calls it from one goroutine, and so can a test.
type Function struct {
	layout Layout
	device Device
	signal func(address uint64, data uint32)
	// halves has the lower half of each wide register whose upper half is still to come.
	halves map[register]uint32

	// mutex is never held during a call to the device.
	mutex            sync.Mutex
	config, writable [configBytes]byte
	table, pending   []byte
	ram              []RAM
}

type register struct {
	bar    int
	offset uint32
}

// NewFunction returns a function as at power-on. signal writes an MSI-X message, and must not block.
func NewFunction(layout Layout, signal func(address uint64, data uint32),
	newDevice func(Bus) Device) (*Function, error) {
	if err := layout.check(); err != nil {
		return nil, err
	}
	f := &Function{layout: layout, signal: signal}
	little.PutUint16(f.writable[commandRegister:], decodesMemory|busMaster|intxDisabled)
	little.PutUint16(f.writable[cacheLineSize:], 0xffff) // With the latency timer.
	little.PutUint16(f.writable[msixControl:], msixEnabled|msixMasked)
	f.writable[interruptLine] = 0xff
	for bar, size := range layout.BARBytes {
		little.PutUint32(f.writable[firstBAR+4*bar:], -size)
	}
	f.powerOn()
	f.device = newDevice(f)
	f.powerOn() // The device has a say in the capabilities.
	return f, nil
}

func (f *Function) powerOn() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	l := f.layout
	f.config = [configBytes]byte{capabilityList: msixCapability}
	little.PutUint16(f.config[vendorID:], l.Vendor)
	little.PutUint16(f.config[deviceID:], l.Device)
	little.PutUint16(f.config[statusRegister:], hasCapabilities)
	little.PutUint32(f.config[revisionAndClass:], l.Class<<8|uint32(l.Revision))
	little.PutUint16(f.config[subsystemVendorID:], l.Vendor)
	f.resetMSIX()
	if l.FunctionReset {
		const advancedFeatures, length, hasPendingBitAndReset = 0x13, 6, 0b11
		f.config[msixCapability+1] = resetCapability
		copy(f.config[resetCapability:], []byte{advancedFeatures, 0, length, hasPendingBitAndReset})
	}
	if _, has := f.device.(Gateway); has {
		const vendorSpecific = 0x09
		copy(f.config[gatewayCapability:], []byte{vendorSpecific, f.config[msixCapability+1], GatewayBytes})
		f.config[msixCapability+1] = gatewayCapability
	}
	f.halves = map[register]uint32{}
}

// Reset resets config space, and then the device.
func (f *Function) Reset() {
	f.powerOn()
	f.device.Reset()
}

// ReadConfig gives 0 past the end of config space.
func (f *Function) ReadConfig(offset uint32, size int) uint32 {
	if f.isRemoved() {
		return uint32(1<<(8*size) - 1)
	}
	if gateway := f.gatewayAt(offset, size); gateway != nil {
		return gateway.ReadGateway(offset - gatewayCapability)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return uint32(load(f.config[:], offset, size))
}

func (f *Function) gatewayAt(offset uint32, size int) (gateway Gateway) {
	if size == 4 && offset > gatewayCapability && offset < gatewayCapability+GatewayBytes {
		gateway, _ = f.device.(Gateway)
	}
	return gateway
}

func (f *Function) isRemoved() bool {
	device, ok := f.device.(Removable)
	return ok && device.IsRemoved()
}

// WriteConfig changes only the bits that are writable.
func (f *Function) WriteConfig(offset uint32, size int, value uint32) {
	// Config space stays as it is. The guest restores it in any case, and QEMU keeps parts of it.
	if f.layout.FunctionReset && offset == resetControl && value&1 != 0 {
		f.device.Reset()
	}
	if gateway := f.gatewayAt(offset, size); gateway != nil {
		gateway.WriteGateway(offset-gatewayCapability, value)
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	mask := load(f.writable[:], offset, size)
	store(f.config[:], offset, size, load(f.config[:], offset, size)&^mask|uint64(value)&mask)
	f.signalPending()
}

// ReadBAR reads at a guest's address. Where no BAR answers, all bits are set.
func (f *Function) ReadBAR(address uint64, size int) uint64 {
	bar, offset := f.decode(address)
	return f.ReadRegister(bar, offset, size)
}

// WriteBAR writes at a guest's address.
func (f *Function) WriteBAR(address uint64, size int, value uint64) {
	bar, offset := f.decode(address)
	f.WriteRegister(bar, offset, size, value)
}

// ReadRegister is ReadBAR for a machine that decodes addresses itself.
func (f *Function) ReadRegister(bar int, offset uint32, size int) uint64 {
	if !f.answers(bar, offset) {
		return ^uint64(0)
	}
	if value, own := f.readMSIX(bar, offset, size); own {
		return value
	}
	return f.device.Read(bar, offset, size)
}

// WriteRegister is WriteBAR for a machine that decodes addresses itself.
func (f *Function) WriteRegister(bar int, offset uint32, size int, value uint64) {
	if !f.answers(bar, offset) || f.writeMSIX(bar, offset, size, value) {
		return
	}
	whole := register{bar, offset &^ 7}
	switch wide, _ := f.device.(Wide); {
	case size != 4 || offset%4 != 0 || wide == nil || !wide.IsWide(bar, whole.offset):
		f.device.Write(bar, offset, size, value)
	case offset == whole.offset:
		f.halves[whole] = uint32(value)
	default:
		if lower, waiting := f.halves[whole]; waiting {
			delete(f.halves, whole)
			f.device.Write(bar, whole.offset, 8, value<<32|uint64(lower))
		}
	}
}

// decode gives -1 for an address that is in no BAR.
func (f *Function) decode(address uint64) (bar int, offset uint32) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for bar, size := range f.layout.BARBytes {
		// An address below the BAR wraps past its end.
		if offset := address - uint64(little.Uint32(f.config[firstBAR+4*bar:])); offset < uint64(size) {
			return bar, uint32(offset)
		}
	}
	return -1, 0
}

func (f *Function) answers(bar int, offset uint32) bool {
	return bar >= 0 && bar < len(f.layout.BARBytes) && offset < f.layout.BARBytes[bar] && !f.isRemoved() &&
		f.ReadConfig(commandRegister, 2)&decodesMemory != 0
}

// span is as much of an access as lies in the registers.
func span(registers []byte, offset uint32, size int) []byte {
	registers = registers[min(uint64(offset), uint64(len(registers))):]
	return registers[:min(max(size, 0), len(registers))]
}

func load(registers []byte, offset uint32, size int) uint64 {
	var value [8]byte
	copy(value[:], span(registers, offset, size))
	return little.Uint64(value[:])
}

func store(registers []byte, offset uint32, size int, value uint64) {
	copy(span(registers, offset, size), little.AppendUint64(nil, value))
}
