package connectx

import (
	"cmp"
	"fmt"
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
	onNIC    *nic.QP
	context  []byte
	sends    sendQueue
	receives receiveQueue
	flusher  sim.Alarm
}

func (d *device) createQP(c call) error {
	q := &qp{device: d, context: slices.Clone(c.in[qpOffset:][:qpContextBytes])}
	service, mode := qpService.get(q.context), qpCreditMode.get(q.context)
	config, refs := q.connect()
	switch {
	case services[service] == wire.QpType_QP_TYPE_UNSET:
		return emulated.Unmodelled(fmt.Sprintf("for the service %#x", service))
	case qpSigned.is(q.context):
		return errSigned
	case mode > 1:
		return emulated.Unmodelled(fmt.Sprint("with the credit mode ", mode))
	case mode != 0 && (config.Type != wire.QpType_RC || !d.offers(capPacketCredits)):
		// What firmware does is not public. We make the QP, so that the spec sees the driver's own answer.
		d.Books.Violate("CREATE_QP asks for packet credits where they are not offered", fmt.Sprint("for ", config.Type))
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
		emulated.Refer[*emulated.Object](refs, kindPD, qpPD.get(q.context))
	}
	config := nic.QPConfig{
		Owner: q, PD: qpPD.get(q.context), Type: services[qpService.get(q.context)], Sends: &q.sends,
		Receives:   &q.receives,
		NewCredits: func() nic.Credits { return nic.NewCredits(q.View.GetPacketCredits()) }, OnError: q.watchReceives,
	}
	sendCQ, recvCQ := emulated.Refer[*cq](refs, kindCQ, qpSendCQ.get(q.context)),
		emulated.Refer[*cq](refs, kindCQ, qpRecvCQ.get(q.context))
	if refs.Err != nil {
		return config, refs
	}
	config.SendCQ, config.RecvCQ = &sendCQ.OnNIC, &recvCQ.OnNIC
	switch xrc := config.Type == wire.QpType_XRC_SEND; {
	case xrc && qpHasNoSends.is(q.context):
		domain := emulated.Refer[*emulated.Object](refs, kindXRCD, qpXRCD.get(q.context))
		config.Type, config.FindSRQ = wire.QpType_XRC_RECV, func(number uint32) *nic.SRQ {
			if s, ok := emulated.Lookup[*srq](q.Device, kindSRQ, number); ok && s.domain == domain {
				return &s.onNIC
			}
			return nil
		}
	case !xrc && qpReceivesFrom.get(q.context) == sharedQueue:
		if s := emulated.Refer[*srq](refs, kindSRQ, qpSRQ.get(q.context)); s != nil {
			config.SRQ = &s.onNIC
		}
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
		if err := place(&q.receives.WorkQueue, "a receive queue", 0, qpLogReceives.get(q.context),
			logSegmentBytes+qpLogSegments.get(q.context)); err != nil {
			return err
		}
	}
	if q.sends.qp = q; qpHasNoSends.is(q.context) {
		return nil
	}
	return place(&q.sends.WorkQueue, "a send queue", 4, qpLogSendBlocks.get(q.context), logBlockBytes)
}

func (q *qp) Unplug() {
	if q.onNIC.Destroy(); q.gsi == q {
		q.gsi = nil
	}
}

func (q *qp) ring(uar uint32) {
	if own := qpUAR.get(q.context); uar != own {
		q.Books.Violate("a send doorbell is rung on the wrong UAR",
			fmt.Sprintf("on %d, and QP %d has %d", uar, q.Number(), own))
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
