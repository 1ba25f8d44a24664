package emudevice

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

const qpOffset, qpContextBytes = 24, 232

// The fields that a QP keeps from its creation. Each later command has 0 for the credit mode.
var (
	qpService, qpCreditMode       = field{0x08, 8}, field{0x16, 2}
	qpSigned, qpUAR, qpUserIndex  = field{0x20, 1}, field{0x68, 24}, field{0x88, 24}
	qpLogReceives, qpLogSegments  = field{0x49, 4}, field{0x4d, 3}
	qpHasNoSends, qpLogSendBlocks = field{0x50, 1}, field{0x51, 4}
	qpSendCQ, qpRecvCQ, qpXRCD    = field{0x3e8, 24}, field{0x4e8, 24}, field{0x4c8, 24}
	qpReceivesFrom, qpSRQ         = field{0x565, 3}, field{0x568, 24}
	qpRecords                     = wideField{0x500}
	qpPlacement                   = placement{logPages: field{0xa3, 5}, offset: field{0x494, 6}}
)

// Where a QP's receives are.
const ownQueue, sharedQueue = 0, 1

const gsiService, umrService = 0x8, 0xc

// services gives the transport of each kind of QP. QP0, QP1 and the one for UMR requests work as UD does.
var services = map[uint32]wire.QpType{
	0x0: wire.QpType_RC, 0x1: wire.QpType_UC, 0x2: wire.QpType_UD, 0x3: wire.QpType_XRC_SEND,
	0x7: wire.QpType_UD, gsiService: wire.QpType_UD, umrService: wire.QpType_UD,
}

// flushInterval is how often a QP in ERR looks for new receives, since posting one rings no doorbell.
const flushInterval = time.Millisecond

type qp struct {
	emulated.Object
	*device
	onNIC           *nic.QP
	context         []byte
	sends, receives emulated.WorkQueue
	flusher         sim.Alarm
}

func (d *device) createQP(c call) error {
	q := &qp{device: d, context: slices.Clone(c.in[qpOffset:][:qpContextBytes])}
	service, mode := qpService.get(q.context), qpCreditMode.get(q.context)
	config, refs := q.connect()
	switch {
	case services[service] == wire.QpType_QP_TYPE_UNSET:
		return emulated.Unmodelledf("for the service %#x", service)
	case qpSigned.is(q.context):
		return errSigned
	case mode > 1:
		return emulated.Unmodelledf("with the credit mode %d", mode)
	case mode != 0 && (config.Type != wire.QpType_RC || !capPacketCredits.is(d.offered[generalCapabilities])):
		// What firmware does is not public. We make the QP, so that the spec sees the driver's own answer.
		d.Violatef("CREATE_QP asks for packet credits where they are not offered", "for %s", config.Type)
	}
	if err := cmp.Or(badResource.because(refs.Err), q.placeQueues(c.in[full:])); err != nil {
		return err
	}
	if err := d.add(c, kindQP, q, refs.Held...); err != nil {
		return err
	}
	config.Number, q.View.PacketCredits = q.Number(), mode != 0
	q.onNIC, q.flusher = d.NIC.CreateQP(config), sim.Alarm{Clock: d.Clock, Ring: q.flushLater}
	if service == gsiService {
		d.gsi = q
	}
	return nil
}

// connect finds the objects that the context names.
func (q *qp) connect() (nic.QPConfig, *emulated.References) {
	refs := q.References()
	// The QP for UMR requests gets its PD only on its way to INIT.
	if qpService.get(q.context) != umrService {
		pds.Refer(refs, qpPD.get(q.context))
	}
	config := nic.QPConfig{
		Owner: q, PD: qpPD.get(q.context), Type: services[qpService.get(q.context)],
		Sends: emulated.Decoding(&q.sends, q.popSend), Receives: emulated.Decoding(&q.receives, q.popReceive),
		NewCredits: func() nic.Credits { return nic.NewCredits(q.View.GetPacketCredits()) }, OnError: q.watchReceives,
		SendCQ: &cqs.Refer(refs, qpSendCQ.get(q.context)).OnNIC,
		RecvCQ: &cqs.Refer(refs, qpRecvCQ.get(q.context)).OnNIC,
	}
	switch xrc := config.Type == wire.QpType_XRC_SEND; {
	case xrc && qpHasNoSends.is(q.context):
		domain := xrcds.Refer(refs, qpXRCD.get(q.context))
		config.Type, config.FindSRQ = wire.QpType_XRC_RECV, func(number uint32) *nic.SRQ {
			if s := srqs.Lookup(q.Device, number); s != nil && s.domain == domain {
				return &s.onNIC
			}
			return nil
		}
	case !xrc && qpReceivesFrom.get(q.context) == sharedQueue:
		config.SRQ = &srqs.Refer(refs, qpSRQ.get(q.context)).onNIC
	}
	return config, refs
}

// placeQueues finds the receives at the start of the pages, and the sends after them.
func (q *qp) placeQueues(list []byte) error {
	var used uint64
	place := func(w *emulated.WorkQueue, name string, record uint64, logEntries, logStride uint32) (err error) {
		w.Ring, err = q.newRing(qpPlacement, q.context, list, used, logEntries, logStride)
		record += qpRecords.get(q.context)
		w.Name, w.Posted, used = name, q.postedAt(record), used+w.Bytes()
		return cmp.Or(err, q.Reach(record, 4))
	}
	if qpReceivesFrom.get(q.context) == ownQueue {
		logStride := logSegmentBytes + qpLogSegments.get(q.context)
		if err := place(&q.receives, "a receive queue", 0, qpLogReceives.get(q.context), logStride); err != nil {
			return err
		}
	}
	if qpHasNoSends.is(q.context) {
		return nil
	}
	return place(&q.sends, "a send queue", 4, qpLogSendBlocks.get(q.context), logBlockBytes)
}

func (q *qp) Unplug() {
	q.onNIC.Destroy()
	if q.gsi == q {
		q.gsi = nil
	}
}

func (q *qp) ring(uar uint32) {
	if own := qpUAR.get(q.context); uar != own {
		q.Violatef("a send doorbell is rung on the wrong UAR", "on %d, and QP %d has %d", uar, q.Number(), own)
		return
	}
	q.onNIC.Ring()
}

func (q *qp) watchReceives() {
	if q.receives.Posted != nil {
		q.flusher.Set(flushInterval)
	}
}

func (q *qp) flushLater() {
	if q.onNIC.State() == wire.QpState_ERR {
		q.onNIC.Ring()
		q.watchReceives()
	}
}

func (q *qp) Raise(event wire.EventType) { q.raise(eventTypes[event], values{eventObject: q.Number()}) }

// managementQP is what others call the QP of the general services, whatever its number is.
const managementQP = 1

// route gives the NIC's number for a destination. That of another port is one that no QP has.
func (d *device) route(destination, number uint32) uint32 {
	switch {
	case destination != lid:
		return 0
	case number == managementQP && d.gsi != nil:
		return d.gsi.Number()
	}
	return number
}

func (d *device) numberOnWire(number uint32) uint32 {
	if d.gsi != nil && number == d.gsi.Number() {
		return managementQP
	}
	return number
}

// The fields that transitions set.
var (
	qpState, qpMigration, qpPD = field{0x00, 4}, field{0x13, 2}, field{0x28, 24}
	qpPeer, qpLogReadsIn       = field{0xa8, 24}, field{0x488, 3}
	qpPKey, qpPeerLID, qpPort  = field{0xd0, 16}, field{0xf0, 16}, field{0x1e8, 8}
	qpAttr                     = emulated.QPFields[field]{
		Readable: field{0x490, 1}, Writable: field{0x491, 1}, Atomics: field{0x492, 1}, QKey: field{0x540, 32},
		MTU: field{0x40, 3}, LogReadsOut: field{0x388, 3}, SendPSN: field{0x3c8, 24}, RecvPSN: field{0x4a8, 24},
		Timeout: field{0x100, 5}, RNRTimer: field{0x4a3, 5}, Retries: field{0x38d, 3}, RNRRetries: field{0x390, 3},
	}
	// qpPath is the peer's address: its LID, the route header's fields and GID, and the service level.
	qpPath = []field{{0xe0, 32}, {0x108, 24}, {0x120, 32}, {0x140, 32}, {0x160, 32}, {0x180, 32},
		{0x1a0, 32}, {0x1e4, 4}}

	optionalMask = field{0x80, 32}
)

// optionalFields has those that each bit of a command's mask adds to its transition's own.
var optionalFields = map[int][]field{
	1: {qpAttr.Readable}, 2: {qpAttr.Atomics}, 3: {qpAttr.Writable}, 4: {qpPKey}, 5: {qpAttr.QKey},
	6: {qpAttr.RNRTimer}, 7: qpPath, 8: {qpAttr.LogReadsOut}, 9: {qpLogReadsIn}, 10: {qpMigration},
	12: {qpAttr.Retries}, 13: {qpAttr.RNRRetries}, 14: {qpAttr.Timeout}, 16: {qpPort},
}

// A transition brings a context in which only some fields count.
type transition struct {
	from, to wire.QpState
	fields   []field
}

var (
	resetToInit = transition{wire.QpState_RESET, wire.QpState_INIT,
		[]field{qpPD, qpPKey, qpPort, qpAttr.QKey, qpAttr.Readable, qpAttr.Writable, qpAttr.Atomics}}
	initToRTR = transition{wire.QpState_INIT, wire.QpState_RTR,
		slices.Concat(qpPath, []field{qpAttr.MTU, qpPeer, qpAttr.RecvPSN, qpAttr.RNRTimer, qpLogReadsIn})}
	rtrToRTS = transition{wire.QpState_RTR, wire.QpState_RTS,
		[]field{qpAttr.SendPSN, qpAttr.Timeout, qpAttr.Retries, qpAttr.RNRRetries, qpAttr.LogReadsOut}}
)

func moving(name string, t transition) command {
	return command{name, modify, kindQP, full, bare, on(qps, t.apply)}
}

// forcing is for a move that any state allows, and that has no context.
func forcing(name string, to wire.QpState) command {
	return command{name, modify, kindQP, bare, bare, on(qps, func(q *qp, _ call) error {
		if !q.onNIC.Modify(&wire.ModifyQp{State: to}) {
			return badQPState
		}
		if to == wire.QpState_RESET {
			q.sends.Taken, q.receives.Taken = 0, 0
		}
		return nil
	})}
}

// apply blames no driver for the wrong state, since a QP can enter ERR at any time.
func (t transition) apply(q *qp, c call) error {
	if q.onNIC.State() != t.from || q.Abandoned {
		return badQPState
	}
	context := slices.Clone(q.context)
	copyFields(context, c.in[qpOffset:], t.fields)
	copyMasked(context, c.in[qpOffset:], uint64(optionalMask.get(c.in)), optionalFields)
	pd, err := pds.Find(q.Device, qpPD.get(context))
	if err != nil {
		return badResource.because(err)
	}
	peer := q.route(qpPeerLID.get(context), qpPeer.get(context))
	if !q.onNIC.Modify(qpAttr.Modify(field.get, context, t.from, t.to, peer)) {
		return badParameter
	}
	q.context, q.onNIC.PD = context, pd.Number()
	others := lists.Keep(q.Holds, func(held *emulated.Object) bool { return held.View.GetKind() != kindPD })
	q.Hold(append(others, pd)...)
	return nil
}

// query needs no table of states: those that the NIC has are numbered as the verbs have them.
func (q *qp) query(c call) error {
	copy(c.out[qpOffset:], q.context)
	qpState.set(c.out[qpOffset:], uint32(q.onNIC.State()))
	return nil
}
