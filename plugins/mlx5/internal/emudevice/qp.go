package emudevice

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

const qpOffset, qpContextBytes = 24, 232

// The fields that a QP keeps from its creation. Each later command has 0 for the credit mode.
var (
	qpService, qpCreditMode              = field{0x08, 8}, field{0x16, 2}
	qpSigned, qpUAR, qpUserIndex         = field{0x20, 1}, field{0x68, 24}, field{0x88, 24}
	qpLogReceives, qpLogSegments         = field{0x49, 4}, field{0x4d, 3}
	qpHasNoSends, qpLogSendBlocks        = field{0x50, 1}, field{0x51, 4}
	qpSendCQ, qpRecvCQ, qpXRCD           = field{0x3e8, 24}, field{0x4e8, 24}, field{0x4c8, 24}
	qpReceivesFrom, qpSRQ                = field{0x565, 3}, field{0x568, 24}
	qpRecords                            = wideField{0x500}
	qpPlacement                          = placement{logPages: field{0xa3, 5}, offset: field{0x494, 6}}
	qpScattersResponses, qpScattersSends = field{0x630, 8}, field{0x638, 8}
	qpClock, qpRegistersFast             = field{0x58, 2}, field{0x394, 1}

	// Any value of these is valid, and none changes an outcome here: a wish for low latency, and
	// the kernel's right to use the reserved key, which we do not offer.
	qpHints = []field{{0x23, 1}, {0x5b, 1}}

	qpChecked = maskOf(qpContextBytes, qpHints, qpRecords.halves(), qpPlacement.fields(), []field{qpService,
		qpCreditMode, qpSigned, qpUAR, qpUserIndex, qpLogReceives, qpLogSegments, qpHasNoSends, qpLogSendBlocks,
		qpSendCQ, qpRecvCQ, qpXRCD, qpReceivesFrom, qpSRQ, qpScattersResponses, qpScattersSends, qpClock,
		qpRegistersFast, qpPD, qpMigration})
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
	onNIC *nic.QP
	// context is never changed in place. A reset makes it what it was when it was created.
	context, created []byte
	sends, receives  emulated.WorkQueue
	flusher          sim.Alarm
	// hasRegistered says that the latest request was a fast registration.
	hasRegistered bool
}

func (d *device) createQP(c call) error {
	q := &qp{device: d, context: slices.Clone(c.in[qpOffset:][:qpContextBytes])}
	q.created = q.context
	d.Account("the context of a new QP", q.context, qpChecked)
	service, mode := qpService.get(q.context), qpCreditMode.get(q.context)
	config, refs := q.connect()
	switch {
	case services[service] == wire.QpType_QP_TYPE_UNSET:
		return emulated.Unmodelledf("for the service %#x", service)
	case qpSigned.is(q.context):
		return errSigned
	case qpClock.get(q.context) > 1:
		return emulated.Unmodelled("with timestamps in real time")
	case mode > 1:
		return emulated.Unmodelledf("with the credit mode %d", mode)
	case mode != 0 && (config.Type != wire.QpType_RC || !capPacketCredits.is(d.offered[generalCapabilities])):
		// What firmware does is not public. We make the QP, so that the spec sees the driver's own answer.
		d.Violatef("CREATE_QP asks for packet credits where they are not offered", "for %s", config.Type)
	}
	// A QP that has no use for an XRC domain or an SRQ names one of the driver's own.
	if err := cmp.Or(badResource.because(refs.Err), d.checkNamed(kindXRCD, qpXRCD.get(q.context)),
		d.checkNamed(kindSRQ, qpSRQ.get(q.context)), d.checkNamed(kindUAR, qpUAR.get(q.context)),
		q.placeQueues(c.in[full:])); err != nil {
		return err
	}
	if err := q.scatterToCQEs(&config); err != nil {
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
		OnFault: q.raiseFault, Count: func(what nic.Occurrence) { q.count(occurrenceCounters[what]) },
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

// scatterToCQEs has short data come in the first half of a CQE, which must then be twice as large.
func (q *qp) scatterToCQEs(config *nic.QPConfig) (err error) {
	room := func(f, cq field, unit uint32) uint32 {
		code, entryBytes := f.get(q.context), uint32(1)<<cqs.Lookup(q.Device, cq.get(q.context)).LogStride
		bytes := code / unit * eventBytes / 2
		if code%unit != 0 || 2*bytes > entryBytes {
			err = emulated.Malformedf("it scatters by the code %#x to CQEs of %d bytes", code, entryBytes)
		}
		return bytes
	}
	config.InlineReceives = room(qpScattersSends, qpRecvCQ, 0x01)
	config.InlineResponses = room(qpScattersResponses, qpSendCQ, 0x11)
	return err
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

func (q *qp) Raise(event wire.EventType) {
	if event == wire.EventType_QP_ACCESS_ERR {
		q.count(deniedAccesses)
	}
	q.raiseFor(q.Head(), event, values{eventObject: q.Number()})
}

// Fail implements [emulated.Failer].
func (q *qp) Fail(event wire.EventType) { q.onNIC.Fail(event) }
