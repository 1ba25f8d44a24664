package emudevice

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated/emulatedtest"
)

const (
	// rigEntries is the log of the size of each of the rig's queues.
	rigEntries   = 6
	commandSlots = 16
	rigQP        = 8
	rigKey       = 1 << 8
)

var ownGID = netip.MustParseAddr("::ffff:192.0.2.1").As16()

// A rig is a small driver, with one object of each kind and a QP on an SRQ that is connected to itself.
type rig struct {
	*emulatedtest.Machine
	isHIP08                  bool
	commands, mailbox        uint64
	produced                 uint32
	roots, chunks            map[emulated.Kind]uint64
	completions              uint64
	events, cqes             uint64
	indices, receives, sends uint64
	// sendTable is the root of the QP's buffer.
	sendTable    uint64
	posted, sent uint32
}

func newRig(t *testing.T, variants ...string) *rig {
	layout, newDevice := vary(variants)
	r := &rig{Machine: emulatedtest.New(t, layout, newDevice), isHIP08: layout != Layout,
		roots: map[emulated.Kind]uint64{}, chunks: map[emulated.Kind]uint64{}}
	r.commands, r.mailbox = r.Page(), r.Page()
	r.write(roceRing+ringBaseLow, r.commands)
	r.write(roceRing+ringDepth, commandSlots/8)
	const oneHop = 1 << 8
	r.Expect(r.command(describeTables,
		body(values{word(0): oneHop, word(1): oneHop, word(2): oneHop, word(3): oneHop}))).To(gomega.Equal(succeeded))
	if r.isHIP08 {
		r.command(setHIP08GID, slices.Concat(make([]byte, 4), ownGID[:], []byte{overIPv4}))
	} else {
		r.command(setGID, append(ownGID[:], overIPv4), nil)
	}

	r.events, r.cqes, r.indices, r.receives, r.sends = r.Page(), r.Page(), r.Page(), r.Page(), r.Page()
	r.completions = r.Page()
	r.must("CREATE_CEQC", 0, eqContext(0, r.completions))
	r.must("CREATE_AEQC", asyncEQ, eqContext(asyncEQ, r.events))
	for _, each := range chunked {
		r.roots[each.kind] = r.Page()
		r.mustAt("WRITE_"+each.name+"_BT0", 0, r.roots[each.kind])
		r.announce(each.kind, each.name, 0)
	}
	if !r.isHIP08 {
		r.announce(kindQP, "QPC", rigQP/(emulated.PageBytes/qpContextBytes))
	}
	r.must("CREATE_MPT", 1, r.mptContext(1))
	r.must("CREATE_CQC", 0, r.cqContext(0))
	r.must("CREATE_SRQ", 0, r.srqContext(0))
	r.sendTable = r.table(r.sends)
	r.connect(rigQP, values{})
	return r
}

func body(fields values) []byte {
	return fields.writeTo(make([]byte, descriptorBytes-descriptorHeadBytes))
}

func (r *rig) write(register uint32, value uint64) {
	r.Function.WriteBAR(emulatedtest.BAR(registerBAR)+uint64(register), 8, value)
}

func (r *rig) descriptor(at uint32) []byte {
	return r.RAM[r.commands+uint64(at%commandSlots)*descriptorBytes:][:descriptorBytes]
}

// command gives one to the RoCE ring.
func (r *rig) command(opcode uint32, bodies ...[]byte) result {
	for _, each := range bodies {
		descriptor := r.descriptor(r.produced)
		clear(descriptor)
		copy(values{descriptorOpcode: opcode}.writeTo(descriptor)[descriptorHeadBytes:], each)
		r.produced++
	}
	r.write(roceRing+ringProduced, uint64(r.produced%commandSlots))
	return result(descriptorResult.get(r.descriptor(r.produced - 1)))
}

func opcodeNamed(name string) uint32 {
	for opcode, m := range mailboxes {
		if m.name == name {
			return opcode
		}
	}
	panic("no mailbox is called " + name)
}

// request polls, and has its output replace its input.
func (r *rig) request(opcode, number uint32, input uint64) []byte {
	return mailboxOutput.set(mailboxInput.set(body(values{mailboxOpcode: opcode, mailboxNumber: number}), input),
		r.mailbox)
}

func (r *rig) submit(opcode, number uint32, input uint64) (ok bool) {
	r.command(postMailbox, r.request(opcode, number, input))
	r.command(queryMailbox, nil)
	return r.descriptor(r.produced - 1)[descriptorHeadBytes] == mailboxSucceeded
}

func (r *rig) load(in []byte) uint64 {
	if r.isHIP08 && len(in) == 2*qpContextBytes {
		in = slices.Concat(in[:qpContextBytes/2], in[qpContextBytes:])
	}
	clear(r.RAM[r.mailbox:][:emulated.PageBytes])
	copy(r.RAM[r.mailbox:], in)
	return r.mailbox
}

func (r *rig) try(name string, number uint32, in []byte) bool {
	return r.submit(opcodeNamed(name), number, r.load(in))
}

func (r *rig) fails(name string, number uint32, in []byte) {
	r.Expect(r.try(name, number, in)).To(gomega.BeFalse(), name)
}

func (r *rig) must(name string, number uint32, in []byte) { r.mustAt(name, number, r.load(in)) }

func (r *rig) mustAt(name string, number uint32, input uint64) {
	if ok := r.submit(opcodeNamed(name), number, input); !ok {
		r.Expect(ok).To(gomega.BeTrue(), "%s: %v", name, r.State())
	}
}

func (r *rig) announce(kind emulated.Kind, name string, chunk uint32) {
	const qpsInChunk = emulated.PageBytes / qpContextBytes
	r.chunks[kind] = r.Page()
	little.PutUint64(r.RAM[r.roots[kind]+uint64(chunk)*addressBytes:], r.chunks[kind])
	r.mustAt("WRITE_"+name+"_BT1", chunk*qpsInChunk, r.chunks[kind])
}

func (r *rig) table(entries ...uint64) uint64 {
	table := r.Page()
	for i, entry := range entries {
		little.PutUint64(r.RAM[table+uint64(i)*addressBytes:], entry)
	}
	return table
}

func newContext(fields values) []byte {
	return fields.writeTo(append([]byte{valid}, make([]byte, contextBytes-1)...))
}

func eqContext(number uint32, page uint64) []byte {
	fields := values{eqLogEntries: rigEntries, eqNumber: number, eqArming: alwaysArmed, eqIsWide: 1}
	return eqLayout.first.set(newContext(fields), page)
}

// mptContext is for all memory, with every right.
func (r *rig) mptContext(number uint32) []byte {
	return newContext(values{mptKey: number << 8, mptIsPhysical: 1, {39, 35}: 31})
}

// pagedContext is for region 2, which starts at 0.
func (r *rig) pagedContext(hops, pages uint32, root uint64) []byte {
	context := values{mptIsPhysical: 0, mptNamesPages: 1, mptLayout.hops: hops, mptPages: pages}.
		writeTo(r.mptContext(2))
	return mptLayout.root.set(mptLength.set(context, uint64(pages)*emulated.PageBytes), root)
}

func (r *rig) cqContext(number uint32) []byte {
	context := newContext(values{cqNumber: number, cqLogEntries: rigEntries, cqEntrySize: 1, cqLayout.hops: 1})
	return cqLayout.first.set(cqLayout.root.set(context, r.table(r.cqes)), r.cqes)
}

func (r *rig) srqContext(number uint32) []byte {
	context := newContext(values{srqNumber: number, srqLogEntries: rigEntries})
	return srqReceives.root.set(srqIndices.first.set(context, r.indices), r.receives)
}

// change returns a context and its mask.
func change(fields values) []byte {
	in := append(make([]byte, qpContextBytes), slices.Repeat([]byte{0xff}, qpContextBytes)...)
	for f := range fields {
		f.set(in[qpContextBytes:], 0)
	}
	return fields.writeTo(in)
}

func moveTo(state wire.QpState) []byte { return change(values{qpState: uint32(state)}) }

// startContext has all that the QP needs up to RTS.
func (r *rig) startContext(number uint32, changes values) []byte {
	in := values{
		qpState: uint32(wire.QpState_INIT), qpLogSends: rigEntries, qpSends.hops: 1, qpHasSRQ: 1, qpSignalsSome: 1,
		qpAttr.Writable: 1, qpAttr.MTU: 3, qpPeer: number, qpAttr.RNRTimer: 31, qpAttr.RNRRetries: 7,
		qpRNRRetriesLeft: 7, qpGivesNoCredits: 1, qpTakesCredits: 1, qpRegistersFast: 1,
	}.writeTo(make([]byte, 2*qpContextBytes))
	copy(in[qpPath.destination:], ownGID[:])
	qpAckedPage.set(in, r.sends)
	// Nothing reads these tables.
	qpReadsOutTable.set(in, r.mailbox)
	qpReadsInLow.set(in, uint32(r.mailbox>>4))
	qpReadsInTable.set(in, r.mailbox)
	return changes.writeTo(qpSends.first.set(qpSends.root.set(in, r.sendTable), r.sends))
}

func (r *rig) connect(number uint32, changes values) {
	for _, in := range [][]byte{r.startContext(number, changes), moveTo(wire.QpState_RTR), moveTo(wire.QpState_RTS)} {
		r.must("MODIFY_QPC", number, in)
	}
}

func (r *rig) reconnect(changes values) {
	r.must("MODIFY_QPC", rigQP, moveTo(wire.QpState_RESET))
	r.sent = 0
	r.connect(rigQP, changes)
}

func (r *rig) remap(number uint32) result {
	return r.command(runMailbox, r.request(modifyQPC, number, r.load(change(nil))))
}

func (r *rig) ring(kind, number, posted uint32) {
	r.Ring(emulatedtest.BAR(registerBAR)+queueDoorbell, doorbell(kind, number, posted))
}

func doorbell(kind, number, posted uint32) uint64 {
	return little.Uint64(
		values{doorbellKind: kind, doorbellNumber: number, doorbellPosted: posted}.writeTo(make([]byte, 8)))
}

func segment(key uint32, address uint64, length uint32) []byte {
	return segmentAddress.set(values{segmentKey: key, segmentLength: length}.writeTo(make([]byte, segmentBytes)),
		address)
}

func (r *rig) postReceive(index uint32, entry []byte) {
	little.PutUint32(r.RAM[r.indices+uint64(r.posted)<<logIndexBytes:], index)
	copy(r.RAM[r.receives+uint64(index)*segmentBytes:][:segmentBytes], entry)
	r.posted++
	r.ring(srqDoorbell, 0, r.posted)
}

const writeOpcode = 3

// request returns a signalled one, which says that it is the rig's QP's.
func request(fields values, body []byte) []byte {
	wqe := values{wqeOwner: 1, wqeSignaled: 1, wqeQPHigh: rigQP >> 2}.writeTo(make([]byte, wqeBytes))
	copy(wqe[wqeBody:], body)
	return fields.writeTo(wqe)
}

// gathering returns one with one gather entry.
func gathering(fields values, entry []byte) []byte {
	return fields.writeTo(request(values{wqeSegments: 1, wqeLength: segmentLength.get(entry)}, entry))
}

func inline(data string) []byte {
	return request(values{wqeIsInline: 1, wqeLength: uint32(len(data))}, []byte(data))
}

func (r *rig) postSend(wqe []byte) {
	copy(r.RAM[r.sends+uint64(r.sent)*wqeBytes:][:wqeBytes], wqe)
	r.sent++
	r.ring(sendDoorbell, rigQP, r.sent)
}

// entries gives a field of each entry that has been written to a ring.
func (r *rig) entries(ring uint64, owner, f field) (all []uint32) {
	for entry := range slices.Chunk(r.Peek(ring, emulated.PageBytes), entryBytes) {
		if owner.is(entry) {
			all = append(all, f.get(entry))
		}
	}
	return all
}

func (r *rig) statuses() []uint32   { return r.entries(r.cqes, field{7, 7}, cqeStatus) }
func (r *rig) eventKinds() []uint32 { return r.entries(r.events, field{31, 31}, eventKind) }

// isSound requires that the device has nothing to say of the driver.
func (r *rig) isSound() {
	state := r.State()
	r.Expect(state.GetViolations()).To(gomega.BeEmpty())
	r.Expect(slices.Concat(state.GetUnmodelled(), state.GetUnchecked())).To(gomega.BeEmpty())
}

func (r *rig) object(kind emulated.Kind, number uint32) *wire.DeviceObject {
	objects := r.State().GetObjects()
	return objects[slices.IndexFunc(objects, func(o *wire.DeviceObject) bool {
		return o.GetKind() == kind && o.GetNumber() == number
	})]
}

// unload takes away all that newRig made, but for what is named.
func (r *rig) unload(but ...string) {
	r.must("MODIFY_QPC", rigQP, moveTo(wire.QpState_RESET))
	for _, name := range []string{"DESTROY_SRQ", "DESTROY_CQC", "DESTROY_MPT", "DESTROY_SRQC_BT1", "DESTROY_CQC_BT1",
		"DESTROY_MPT_BT1"} {
		if !slices.Contains(but, name) {
			r.must(name, emulated.Bit(name == "DESTROY_MPT"), nil)
		}
	}
	r.command(clearFunction, nil)
}
