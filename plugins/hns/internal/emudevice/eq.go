package emudevice

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// entryBytes is the size of an EQE and of a CQE, unless its context asks for the smaller one of a HIP08.
const logEntryBytes, entryBytes = 6, 1 << 6

// asyncEQ comes after those for completions, although its vector comes before theirs.
const asyncEQ = completionEQs

var (
	eqLogEntries, eqNumber, eqArming, eqIsWide = field{199, 192}, field{15, 8}, field{7, 6}, field{340, 340}
	eqLayout                                   = layout{
		root: tableAddress(4), first: wideField{field{223, 208}, word(7), 12}, second: pageAddress(9),
		hops: field{3, 2}, logTable: field{35, 32}, logPage: field{39, 36},
	}
	eqChecked = covering(contextBytes, contextState, eqLogEntries, eqNumber, eqArming, eqIsWide, eqLayout)
)

const alwaysArmed = 3

// The fields of an EQE, by its type.
var (
	eventCQ                 = field{23, 0}
	eventKind, eventObject  = field{7, 0}, field{55, 32}
	eventToken, eventStatus = field{111, 96}, field{119, 112}
)

const mailboxEvent = 0x13

var eventKinds = map[wire.EventType]uint32{
	wire.EventType_QP_FATAL: 0x05, wire.EventType_QP_REQ_ERR: 0x06, wire.EventType_QP_ACCESS_ERR: 0x07,
	wire.EventType_SRQ_LIMIT_REACHED: 0x08, wire.EventType_QP_LAST_WQE_REACHED: 0x09, wire.EventType_CQ_ERR: 0x0c,
	wire.EventType_COMM_EST: 0x03, wire.EventType_SRQ_ERR: 0x0a,
}

func (d *device) createEQ(c call) (err error) {
	if c.number > asyncEQ || eqLogEntries.get(c.in) > logEQEs {
		return emulated.Malformedf("EQ %d has 2^%d entries", c.number, eqLogEntries.get(c.in))
	}
	if eqArming.get(c.in) != alwaysArmed {
		return emulated.Unmodelled("for an EQ that is not always armed")
	}
	const logShortCEQE, logShortAEQE = 2, 4
	name, logBytes := "CREATE_CEQC", uint32(logShortCEQE)
	if c.number == asyncEQ {
		name, logBytes = "CREATE_AEQC", logShortAEQE
	}
	if eqIsWide.is(c.in) {
		logBytes = logEntryBytes
	}
	d.checkNew(name, c, eqNumber, eqChecked)
	q := &emulated.EQ{Owner: emulated.OwnerBit{Byte: 3, Shift: 7, FirstLap: 1},
		Vector: asyncVector + int(c.number+1)%(asyncEQ+1)}
	if q.Ring, err = d.newRing(eqLayout, c.in, 0, eqLogEntries.get(c.in), logBytes); err != nil {
		return err
	}
	q.Update(0, true)
	return d.add(c, q, d.References())
}

// updateEQ arms it too. The driver rings at the end of each interrupt, so the EQ is as good as always armed.
func (d *device) updateEQ(doorbell []byte) {
	number := uint32(asyncEQ)
	if doorbellIsForCEQ.is(doorbell) {
		number = doorbellEQ.get(doorbell)
	}
	if q := eqs.Lookup(d.Device, number); q != nil {
		q.Update(doorbellConsumed.get(doorbell), true)
	}
}

func (d *device) raise(kind uint32, fields values) {
	if q := eqs.Lookup(d.Device, asyncEQ); q != nil {
		fields[eventKind] = kind
		post(q, fields)
	}
}

func post(q *emulated.EQ, fields values) { q.Post(fields.writeTo(make([]byte, 1<<q.LogStride))) }

// Fail implements [emulated.Failer].
func (q *qp) Fail(event wire.EventType) { q.onNIC.Fail(event) }

// Raise is for a QP, a CQ or an SRQ.
func (s *stored) Raise(event wire.EventType) {
	s.raise(eventKinds[event], values{eventObject: s.Number()})
}
