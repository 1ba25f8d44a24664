package emudevice

import (
	"errors"
	"fmt"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// What most commands and answers have.
var (
	commandOpcode, commandModifier = field{0x00, 16}, field{0x30, 16}
	answerStatus, answerSyndrome   = field{0x00, 8}, field{0x20, 32}
	objectNumber                   = field{0x48, 24}
)

const (
	// bare is the size of a command or an answer that has no mailbox.
	bare = inSlotBytes
	// full is that of one with a context. A page list comes after it.
	full = 272
	// Most contexts start here.
	contextOffset = 16
)

// injectedSyndrome tells our refusals from others in the kernel's log.
const injectedSyndrome = 0xfa017

type call struct{ in, out []byte }

func (c call) number() uint32   { return objectNumber.get(c.in) }
func (c call) modifier() uint32 { return commandModifier.get(c.in) }

type command struct {
	name   string
	action wire.Command_Action
	kind   emulated.Kind
	// The least sizes, on which run relies.
	in, out int
	run     func(*device, call) error
}

const (
	other   = wire.Command_ANY
	create  = wire.Command_CREATE
	modify  = wire.Command_MODIFY
	query   = wire.Command_QUERY
	destroy = wire.Command_DESTROY

	noKind   = wire.DeviceObject_ANY
	kindQP   = wire.DeviceObject_QP
	kindCQ   = wire.DeviceObject_CQ
	kindMR   = wire.DeviceObject_MR
	kindSRQ  = wire.DeviceObject_SRQ
	kindPD   = wire.DeviceObject_PD
	kindXRCD = wire.DeviceObject_XRCD
	kindEQ   = wire.DeviceObject_EQ
	kindUAR  = wire.DeviceObject_DOORBELLS

	kindCounters = wire.DeviceObject_COUNTERS
	kindPSV      = wire.DeviceObject_SIGNATURE
)

const (
	qps   = emulated.Table[qp](kindQP)
	cqs   = emulated.Table[cq](kindCQ)
	mkeys = emulated.Table[mkey](kindMR)
	srqs  = emulated.Table[srq](kindSRQ)
	eqs   = emulated.Table[eq](kindEQ)
	pds   = emulated.Table[emulated.Object](kindPD)
	xrcds = emulated.Table[emulated.Object](kindXRCD)
	uars  = emulated.Table[emulated.Object](kindUAR)

	counterSets = emulated.Table[counterSet](kindCounters)
	psvs        = emulated.Table[psv](kindPSV)
)

const managePages, destroySQ = 0x108, 0x906

// acknowledge is for a command that has no effect on this device, and no answer but its status.
func acknowledge(*device, call) error { return nil }

// on is for a command about an object that exists.
func on[T any](table emulated.Table[T], run func(*T, call) error) func(*device, call) error {
	return func(d *device, c call) error {
		found, err := table.Find(d.Device, c.number())
		if err != nil {
			return badResource.because(err)
		}
		return run(found, c)
	}
}

func allocating(name string, kind emulated.Kind) command {
	return command{name, create, kind, bare, bare, func(d *device, c call) error {
		return d.add(c, kind, &emulated.Object{})
	}}
}

func destroying(name string, kind emulated.Kind) command {
	return command{name, destroy, kind, bare, bare, func(d *device, c call) error {
		r, err := d.Find(kind, c.number())
		if err != nil {
			return badResource.because(err)
		}
		if err := d.CheckUnused(r.Head()); err != nil {
			return badState.because(err)
		}
		d.Drop(r)
		return nil
	}}
}

var commands = map[uint32]command{
	0x100:       {"QUERY_HCA_CAP", query, noKind, bare, bare + capabilityBytes, (*device).queryCapabilities},
	0x101:       {"QUERY_ADAPTER", query, noKind, bare, full, (*device).queryAdapter},
	0x102:       {"INIT_HCA", other, noKind, bare, bare, (*device).initialise},
	0x103:       {"TEARDOWN_HCA", other, noKind, bare, bare, (*device).tearDown},
	0x104:       {"ENABLE_HCA", other, noKind, bare, bare, (*device).enable},
	0x105:       {"DISABLE_HCA", other, noKind, bare, bare, (*device).disable},
	0x107:       {"QUERY_PAGES", query, noKind, bare, bare, (*device).queryPages},
	managePages: {"MANAGE_PAGES", wire.Command_LEND, noKind, bare, bare, (*device).managePages},
	0x109:       {"SET_HCA_CAP", modify, noKind, bare + capabilityBytes, bare, (*device).setCapabilities},
	0x10a:       {"QUERY_ISSI", query, noKind, bare, issiBytes, (*device).queryISSI},
	0x10b:       {"SET_ISSI", modify, noKind, bare, bare, acknowledge},
	0x80d:       {"NOP", other, noKind, bare, bare, acknowledge},

	0x50d: {"MAD_IFC", query, noKind, full, full, (*device).answerMAD},
	0x762: {"QUERY_HCA_VPORT_CONTEXT", query, noKind, bare, bare + portContextBytes, (*device).queryPort},
	0x763: {"MODIFY_HCA_VPORT_CONTEXT", modify, noKind, bare + portContextBytes, bare, (*device).modifyPort},
	0x764: {"QUERY_HCA_VPORT_GID", query, noKind, bare, bare + gidBytes, (*device).queryGID},
	0x765: {"QUERY_HCA_VPORT_PKEY", query, noKind, bare, bare + pkeyBytes, (*device).queryPKey},
	0x805: {"ACCESS_REG", query, noKind, bare, bare, (*device).accessRegister},

	0x800: allocating("ALLOC_PD", kindPD),
	0x801: destroying("DEALLOC_PD", kindPD),
	0x802: allocating("ALLOC_UAR", kindUAR),
	0x803: destroying("DEALLOC_UAR", kindUAR),
	0x80e: allocating("ALLOC_XRCD", kindXRCD),
	0x80f: destroying("DEALLOC_XRCD", kindXRCD),
	0x770: {"QUERY_VPORT_COUNTER", query, noKind, bare, trafficBytes, (*device).queryTraffic},
	0x771: {"ALLOC_Q_COUNTER", create, kindCounters, bare, bare, (*device).allocateCounters},
	0x772: destroying("DEALLOC_Q_COUNTER", kindCounters),
	0x773: {"QUERY_Q_COUNTER", query, noKind, 2 * bare, counterSetBytes, (*device).queryCounters},
	// The driver offers an optional counter although the capabilities have no flow counters.
	0x939: {"ALLOC_FLOW_COUNTER", create, noKind, bare, bare, func(*device, call) error { return noResources }},

	0x200: {"CREATE_MKEY", create, kindMR, full, bare, (*device).createMkey},
	0x201: {"QUERY_MKEY", query, kindMR, bare, full, on(mkeys, (*mkey).query)},
	0x204: {"PAGE_FAULT_RESUME", other, noKind, bare, bare, (*device).resume},
	0x202: destroying("DESTROY_MKEY", kindMR),
	0x600: {"CREATE_PSV", create, kindPSV, bare, psvAnswerBytes, (*device).createPSVs},
	0x601: destroying("DESTROY_PSV", kindPSV),
	0x301: {"CREATE_EQ", create, kindEQ, full, bare, (*device).createEQ},
	0x302: destroying("DESTROY_EQ", kindEQ),
	0x303: {"QUERY_EQ", query, kindEQ, bare, full, on(eqs, (*eq).query)},
	0x400: {"CREATE_CQ", create, kindCQ, full, bare, (*device).createCQ},
	0x401: destroying("DESTROY_CQ", kindCQ),
	0x402: {"QUERY_CQ", query, kindCQ, bare, full, on(cqs, (*cq).query)},
	0x403: {"MODIFY_CQ", modify, kindCQ, full, bare, on(cqs, (*cq).modify)},

	0x500: {"CREATE_QP", create, kindQP, full, bare, (*device).createQP},
	0x501: destroying("DESTROY_QP", kindQP),
	0x502: moving("RST2INIT_QP", resetToInit),
	0x503: moving("INIT2RTR_QP", initToRTR),
	0x504: moving("RTR2RTS_QP", rtrToRTS),
	0x505: moving("RTS2RTS_QP", transition{from: wire.QpState_RTS, to: wire.QpState_RTS}),
	0x506: moving("SQERR2RTS_QP", transition{from: wire.QpState_SQE, to: wire.QpState_RTS}),
	0x50e: moving("INIT2INIT_QP", transition{from: wire.QpState_INIT, to: wire.QpState_INIT}),
	0x507: forcing("2ERR_QP", wire.QpState_ERR),
	0x50a: forcing("2RST_QP", wire.QpState_RESET),
	0x50b: {"QUERY_QP", query, kindQP, bare, full, on(qps, (*qp).query)},
	0x806: {"ATTACH_TO_MCG", other, kindQP, bare + gidBytes, bare, on(qps, (*qp).attach)},
	0x807: {"DETACH_FROM_MCG", other, kindQP, bare + gidBytes, bare, on(qps, (*qp).detach)},

	0x904:     {"CREATE_SQ", create, noKind, full, bare, (*device).createSQ},
	0x905:     {"MODIFY_SQ", modify, noKind, full, bare, onSQ((*queueState).modify)},
	0x907:     {"QUERY_SQ", query, noKind, bare, full, onSQ((*queueState).query)},
	destroySQ: {"DESTROY_SQ", destroy, noKind, bare, bare, (*device).destroySQ},

	0x705: {"CREATE_XRC_SRQ", create, kindSRQ, full, bare, (*device).createXRCSRQ},
	0x706: destroying("DESTROY_XRC_SRQ", kindSRQ),
	0x707: {"QUERY_XRC_SRQ", query, kindSRQ, bare, full, onSRQ(true, (*srq).queryXRC)},
	0x708: {"ARM_XRC_SRQ", modify, kindSRQ, bare, bare, onSRQ(true, (*srq).armXRC)},
	0x90c: {"CREATE_RMP", create, kindSRQ, full, bare, (*device).createRMP},
	0x90d: {"MODIFY_RMP", modify, kindSRQ, full, bare, onSRQ(false, (*srq).modifyRMP)},
	0x90e: destroying("DESTROY_RMP", kindSRQ),
	0x90f: {"QUERY_RMP", query, kindSRQ, bare, full, onSRQ(false, (*srq).queryRMP)},
}

// execute carries out a command at once, and says how late to answer. Both slices have at least the bare size.
func (d *device) execute(in, out []byte) (delay time.Duration) {
	c, opcode := call{in, out}, commandOpcode.get(in)
	known, modelled := commands[opcode]
	if !modelled && d.roce {
		known, modelled = ethernetCommands[opcode]
	}
	entry := &wire.Command{Name: known.name, Action: known.action, Kind: known.kind}
	switch {
	case !modelled:
		entry.Name = fmt.Sprintf("command %#x", opcode)
	case opcode == managePages && c.modifier() == takePages:
		entry.Action = wire.Command_RECLAIM
	case known.kind != noKind:
		entry.Number = c.number()
	}

	var err error
	delay = d.Admit(entry)
	switch {
	case !d.works():
		return delay // A reset has struck at this very command.
	case entry.GetRefused():
		err = internalError
		answerSyndrome.set(out, injectedSyndrome)
		if opcode == destroySQ {
			d.dropSQ(c.number())
		} else if known.action == destroy {
			d.Abandon(known.kind, c.number())
		}
	case !modelled:
		err = emulated.Unmodelled("of any form")
	case len(in) < known.in:
		err = badInputLength.because(emulated.Violationf("is too short", "%d bytes of %d", len(in), known.in))
	case len(out) < known.out:
		err = badOutputLength.because(emulated.Violationf("has no room for its answer", "%d bytes of %d",
			len(out), known.out))
	default:
		err = known.run(d, c)
		if known.action == create {
			entry.Number = objectNumber.get(out)
		}
	}
	if d.Note(entry.GetName(), err) {
		answerStatus.set(out, uint32(statusOf(err)))
	}
	d.pages.asked = d.pages.asked && opcode != managePages
	if !entry.GetRefused() && (opcode != managePages || c.modifier() != cannotGivePages) {
		d.askForPages()
	}
	return delay
}

// A status is the firmware's answer to a command. As an error it blames nobody.
type status uint8

const (
	internalError   status = 0x01
	badOpcode       status = 0x02
	badParameter    status = 0x03
	badResource     status = 0x05
	limitExceeded   status = 0x08
	badState        status = 0x09
	noResources     status = 0x0f
	badQPState      status = 0x10
	tooManyCQEs     status = 0x40
	badInputLength  status = 0x50
	badOutputLength status = 0x51
)

func (s status) Error() string { return fmt.Sprintf("status %#x", uint8(s)) }

// because has a command that met an error end with this status.
func (s status) because(err error) error {
	if err == nil {
		return nil
	}
	return errors.Join(s, err)
}

func statusOf(err error) status {
	if given, ok := errors.AsType[status](err); ok {
		return given
	}
	if errors.As(err, new(emulated.Unmodelled)) {
		return badOpcode
	}
	return badParameter
}

// logOtherEntries sizes the tables that the settings do not.
const logOtherEntries, logEQs, maxCounterSets = 10, 6, 256

// numbers gives the range that a kind's objects have.
func (d *device) numbers(kind emulated.Kind) (first, limit int) {
	// QP0, QP1 and the key that ends a scatter list are why. Drivers take an SRQ number of 0 for none.
	const reserved = 2
	switch kind {
	case kindUAR:
		return firstUAR, barPages
	case kindEQ:
		return reserved, 1 << logEQs
	case kindCounters:
		return reserved, maxCounterSets
	case kindPD, kindXRCD:
		return reserved, 1 << logOtherEntries
	}
	return reserved, d.tableEntries
}

// add gives a new object the lowest free number, and answers with that. It passes over one that an unread event names,
// or the driver could not tell whose that is.
func (d *device) add(c call, kind emulated.Kind, r emulated.Resource, holds ...*emulated.Object) error {
	number, limit := d.numbers(kind)
	for d.Lookup(kind, uint32(number)) != nil || d.isNamed(kind, uint32(number)) {
		number++
	}
	if number >= limit {
		return noResources
	}
	d.Add(kind, uint32(number), r, holds...)
	objectNumber.set(c.out, uint32(number))
	return nil
}

// checkNamed is for an object that a context names and does not hold. No object has the number 0.
func (d *device) checkNamed(kind emulated.Kind, number uint32) (err error) {
	if number != 0 {
		_, err = d.Find(kind, number)
	}
	return badResource.because(err)
}

func (d *device) tearDown(call) error {
	d.NoteLeftovers()
	if left := len(d.sendQueues); left > 0 {
		d.Violatef("SQ is left behind at unload", "%d of them", left)
	}
	return nil
}
