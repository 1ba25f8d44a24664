package emudevice

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated/emulatedtest"
)

// survives uses the queues, and requires that the device still answers and that a reset empties it.
func (r *rig) survives() {
	r.postReceive(1, segment(rigKey, r.Page(), 1))
	r.postSend(inline("x"))
	r.try("MODIFY_QPC", rigQP, change(values{qpState: uint32(wire.QpState_ERR), qpSendsPosted: 2, qpReceivesPosted: 1}))
	r.produced = 0
	r.write(roceRing+ringBaseLow, r.commands)
	r.write(roceRing+ringDepth, commandSlots/8)
	r.Expect(r.command(0x8601, nil)).To(Equal(unsupported))
	r.ResetEmpties()
}

// generations has the variants that a number chooses.
var generations = [3][]string{2: {"hip08"}}

// spoil takes each three bytes for a place and its new value.
func spoil(data, changes []byte) []byte {
	for ; len(changes) >= 3; changes = changes[3:] {
		data[int(little.Uint16(changes))%len(data)] = changes[2]
	}
	return data
}

// FuzzMailbox starts from a sound input of each shape.
func FuzzMailbox(f *testing.F) {
	const shapes = 10
	for opcode := range mailboxes {
		for shape := range uint8(shapes) {
			f.Add(uint8(opcode), []uint32{0, 2, rigQP, 9}[shape%4], shape, []byte{1, 0, 0x3f}, shape == 6 || shape == 7)
		}
	}
	f.Fuzz(func(t *testing.T, opcode uint8, number uint32, shape uint8, changes []byte, synchronous bool) {
		r := newRig(t, generations[number%3]...)
		r.reconnect(values{qpIsDCA: emulated.Bit(synchronous)})
		in := [shapes][]byte{
			eqContext(number, r.Page()), r.cqContext(number), r.pagedContext(1, 1, r.table(r.Page())),
			r.startContext(9, values{}), moveTo(wire.QpState_RTS), r.srqContext(number), change(nil),
			moveTo(wire.QpState_ERR), windowContext(2, true), fastContext(),
		}[shape%shapes]
		r.command(map[bool]uint32{false: postMailbox, true: runMailbox}[synchronous],
			r.request(uint32(opcode), number, r.load(spoil(in, changes))))
		r.survives()
	})
}

// FuzzQP spoils the context that a QP starts with, and takes it on from there.
func FuzzQP(f *testing.F) {
	for service := range services {
		f.Add(service, []byte{})
		f.Add(service, []byte{79, 0, 1, 75, 0, 0, 16, 0, 0xff, 192, 0, 0xff})
	}
	f.Fuzz(func(t *testing.T, service uint32, changes []byte) {
		r := newRig(t)
		r.must("MODIFY_QPC", rigQP, moveTo(wire.QpState_RESET))
		for _, in := range [][]byte{spoil(r.startContext(rigQP, values{qpService: service}), changes),
			moveTo(wire.QpState_RTR), moveTo(wire.QpState_RTS)} {
			r.try("MODIFY_QPC", rigQP, in)
		}
		r.remap(rigQP)
		r.ring(receiveDoorbell, rigQP, 1)
		r.survives()
	})
}

// FuzzRegisters covers both command rings, the Ethernet queue and the doorbells.
func FuzzRegisters(f *testing.F) {
	for _, opcode := range []uint32{0x0001, 0x0025, 0x8400, queryCapabilities, describeTables, setGID,
		clearFunction, postMailbox} {
		descriptor := values{descriptorOpcode: opcode}.writeTo(make([]byte, descriptorBytes))
		for _, register := range []uint32{roceRing + ringProduced, ethernetRing + ringProduced, transmitRing + 0x18,
			queueDoorbell, eventDoorbell} {
			f.Add(register, uint64(1), descriptor)
		}
	}
	f.Fuzz(func(t *testing.T, register uint32, value uint64, descriptors []byte) {
		r := newRig(t)
		ring := r.Page()
		copy(r.RAM[ring:][:emulated.PageBytes], descriptors)
		for _, base := range []uint32{roceRing, ethernetRing, transmitRing} {
			r.write(base+ringBaseLow, ring)
			r.write(base+ringDepth, 8)
		}
		r.write(register%Layout.BARBytes[registerBAR], value)
		r.Function.WriteBAR(emulatedtest.BAR(windowBAR), 8, value)
		r.Function.WriteBAR(ownWindow+uint64(register%windowBytes), 8, value)
		r.write(roceRing+ringBaseLow, 0)
		r.survives()
	})
}

// FuzzRequests sends one request on each kind of QP, with one receive waiting.
func FuzzRequests(f *testing.F) {
	data := segment(rigKey, 100*emulated.PageBytes, 3000)
	for service := range services {
		f.Add(service, inline("hello"), data)
		for opcode := range opcodes {
			f.Add(service, request(values{wqeOpcode: opcode, wqeSegments: 3, wqeRemoteKey: rigKey,
				word(6): 101 * emulated.PageBytes}, data), data)
		}
		f.Add(service, binding(windowKey, true, 100*emulated.PageBytes, 8), data)
		f.Add(service, registering(100*emulated.PageBytes, 0, 8), data)
		f.Add(service, request(values{wqeIsInline: 1, wqeIsInlineInExtras: 1, wqeLength: 100}, nil), data)
	}
	f.Fuzz(func(t *testing.T, service uint32, wqe, entry []byte) {
		r := newRig(t)
		extras := r.Page()
		copy(r.RAM[extras:][:emulated.PageBytes], entry)
		r.sendTable = r.table(r.sends, extras)
		if services[service] != 0 {
			r.reconnect(values{qpService: service, qpExtras.hops: 1, qpLogExtras: 8, qpAttr.Readable: 1,
				qpAttr.Atomics: 1, qpInlinesInCQE: 1, qpInlinesInRQ: 1})
		}
		r.must("CREATE_MPT", windowKey>>keyTagBits, windowContext(windowKey>>keyTagBits, true))
		r.must("CREATE_MPT", fastKey>>keyTagBits, fastContext())
		r.postReceive(0, entry)
		r.postSend(wqe)
		r.hand(append(wqe, make([]byte, wqeBytes)...)[:wqeBytes])
		r.survives()
	})
}
