package emudevice

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// entryBytes is the size of an EQE and of a CQE.
const logEntryBytes, entryBytes = 6, 1 << 6

// asyncEQ comes after those for completions, although its vector comes before theirs.
const asyncEQ = completionEQs

var (
	eqLogEntries = field{199, 192}
	eqLayout     = layout{
		root: tableAddress(4), first: wideField{field{223, 208}, word(7), 12}, hops: field{3, 2},
		logTable: field{35, 32}, logPage: field{39, 36},
	}
)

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
}

func (d *device) createEQ(c call) (err error) {
	if c.number > asyncEQ || eqLogEntries.get(c.in) > logEQEs {
		return emulated.Malformedf("EQ %d has 2^%d entries", c.number, eqLogEntries.get(c.in))
	}
	q := &emulated.EQ{Owner: emulated.OwnerBit{Byte: 3, Shift: 7, FirstLap: 1},
		Vector: asyncVector + int(c.number+1)%(asyncEQ+1)}
	if q.Ring, err = d.newRing(eqLayout, c.in, 0, eqLogEntries.get(c.in), logEntryBytes); err != nil {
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
		q.Post(fields.writeTo(make([]byte, entryBytes)))
	}
}

// Raise is for a QP, a CQ or an SRQ.
func (s *stored) Raise(event wire.EventType) {
	s.raise(eventKinds[event], values{eventObject: s.Number()})
}
