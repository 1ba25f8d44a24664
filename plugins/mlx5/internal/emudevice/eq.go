package emudevice

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// What the contexts of EQs and CQs share.
var (
	eventPlacement            = placement{logPages: field{0xc3, 5}, offset: field{0x54, 6}}
	eventLogEntries, eventUAR = field{0x63, 5}, field{0x68, 24}
)

var eqVector, eqEvents = field{0xb4, 12}, wideField{0x2c0 - 8*contextOffset}

var eqChecked = maskOf(eventBytes, eventPlacement.fields(), []field{eventLogEntries, eventUAR, eqVector})

// An eventType is that of an EQE.
type eventType uint32

const (
	completionEvent eventType = 0x00
	portEvent       eventType = 0x09
	commandEvent    eventType = 0x0a
	pageEvent       eventType = 0x0b
	faultEvent      eventType = 0x0c
)

var eventTypes = map[wire.EventType]eventType{
	wire.EventType_CQ_ERR: 0x04, wire.EventType_QP_FATAL: 0x05, wire.EventType_QP_REQ_ERR: 0x10,
	wire.EventType_QP_ACCESS_ERR: 0x11, wire.EventType_QP_LAST_WQE_REACHED: 0x13,
	wire.EventType_SRQ_LIMIT_REACHED: 0x14, wire.EventType_COMM_EST: 0x02, wire.EventType_SRQ_ERR: 0x12,
}

// The fields of an EQE, by its type.
var (
	eventKind                      = field{0x08, 8}
	eventSlots, eventPages         = field{0x100, 32}, field{0x120, 32}
	eventFailedCQ, eventCQSyndrome = field{0x100, 32}, field{0x158, 8}
	eventObject                    = field{0x1c0, 32}
	eventSubtype, eventPort        = field{0x18, 8}, field{0x140, 4}
)

type eq struct {
	emulated.EQ
	// events has a bit for each type that it takes, but for completions.
	events uint64
	// context is as the EQ was created.
	context []byte
}

func (q *eq) query(c call) error {
	copy(c.out[contextOffset:], q.context)
	return nil
}

func (d *device) createEQ(c call) (err error) {
	context, refs := c.in[contextOffset:], d.References()
	q := &eq{emulated.EQ{Owner: eventOwner, Vector: int(eqVector.get(context))}, eqEvents.get(context),
		slices.Clone(c.in[contextOffset:full])}
	d.Account("the context of an EQ", context, eqChecked)
	uars.Refer(refs, eventUAR.get(context))
	if refs.Err != nil {
		return badResource.because(refs.Err)
	}
	if eventLogEntries.get(context) > logMaxEQEs || q.Vector >= vectors {
		return badParameter
	}
	if q.Ring, err = d.newRing(eventPlacement, context, c.in[full:], 0, eventLogEntries.get(context), 6); err != nil {
		return err
	}
	return d.add(c, kindEQ, q, refs.Held...)
}

func (d *device) eqFor(kind eventType) *eq {
	for _, r := range d.Slots(kindEQ) {
		if q, ok := r.(*eq); ok && !q.Abandoned && q.events>>kind&1 != 0 {
			return q
		}
	}
	return nil
}

// raise drops an event that no EQ has asked for.
func (d *device) raise(kind eventType, fields values) {
	if q := d.eqFor(kind); q != nil {
		q.post(kind, fields)
	}
}

type namedObject struct {
	kind   emulated.Kind
	number uint32
}

// raiseFor is for an event about a QP, a CQ or an SRQ.
func (d *device) raiseFor(o *emulated.Object, event wire.EventType, fields values) {
	d.named[namedObject{o.View.GetKind(), o.Number()}] = true
	d.raise(eventTypes[event], fields)
}

func (d *device) isNamed(kind emulated.Kind, number uint32) bool {
	if len(d.named) == 0 {
		return false
	}
	if q := d.eqFor(eventTypes[wire.EventType_QP_FATAL]); q == nil || q.Drained() {
		clear(d.named)
	}
	return d.named[namedObject{kind, number}]
}

// portChanges has the subtype of each. All but the first two are a subnet manager's doing.
var portChanges = map[wire.EventType]uint32{
	wire.EventType_PORT_ERR: 1, wire.EventType_PORT_ACTIVE: 4, wire.EventType_LID_CHANGE: 6,
	wire.EventType_PKEY_CHANGE: 7, wire.EventType_CLIENT_REREGISTER: 9,
}

func (d *device) raiseChange(event wire.EventType) {
	d.raise(portEvent, values{eventSubtype: portChanges[event], eventPort: 1})
}

func (d *device) raiseCarrier() {
	if d.HasCarrier() {
		d.raiseChange(wire.EventType_PORT_ACTIVE)
	} else {
		d.raiseChange(wire.EventType_PORT_ERR)
	}
}

func (d *device) raisePortEvent(event wire.EventType) bool {
	has := !d.roce && portChanges[event] > portChanges[wire.EventType_PORT_ACTIVE]
	if has {
		d.raiseChange(event)
	}
	return has
}

func (q *eq) post(kind eventType, fields values) {
	fields[eventKind] = uint32(kind)
	q.Post(fields.writeTo(make([]byte, eventBytes)))
}
