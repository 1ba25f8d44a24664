package emudevice

import (
	"cmp"
	"errors"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// The fields that a QP gets on its way to INIT.
var (
	qpService, qpIsXRCTarget, qpPD = field{2, 0}, field{632, 632}, field{127, 104}
	qpLogSends, qpLogExtras        = field{139, 136}, field{7, 3}
	qpLogReceives, qpLogSegments   = field{143, 140}, field{135, 132}
	qpSendCQ, qpRecvCQ             = field{2007, 1984}, field{631, 608}
	qpHasSRQ, qpSRQ                = field{600, 600}, field{599, 576}
	qpHasRecord, qpRecord          = field{512, 512}, recordAddress(16)
	qpRegistersFast                = field{1351, 1351}
	// qpQKey is the domain of an XRC target.
	qpQKey = word(15)
)

// A QP's buffer has its sends, their extra gather entries, and its receives. All three share a root, in that order.
var (
	qpSends, qpExtras = qpRegion(40, field{94, 93}), qpRegion(44, field{131, 130})
	qpReceives        = qpRegion(21, field{129, 128})
	qpRegions         = []layout{qpSends, qpExtras, qpReceives}
)

func qpRegion(first uint, hops field) layout {
	return layout{root: tableAddress(1), first: pageAddress(first), hops: hops, logTable: field{99, 96},
		logPage: field{103, 100}}
}

var services = map[uint32]wire.QpType{0: wire.QpType_RC, 3: wire.QpType_UD, 5: wire.QpType_XRC_SEND}

// managementQP is that of the general services. The driver never resets it.
const managementQP = 1

// A qp is on the device from INIT until it is reset. No command creates or destroys it.
type qp struct {
	stored
	onNIC           *nic.QP
	sends, receives emulated.WorkQueue
	extras          emulated.Ring
	// These are from the latest doorbell, or in ERR from the latest modify.
	sendsPosted, receivesPosted uint16
	// arriving is the start of a direct WQE. substitutes has, by index, those that differ from the queue's.
	arriving    []byte
	substitutes map[uint16][]byte
	// isUnsized says that the driver has not told how long its queues are.
	isUnsized bool
	// borrowed has the pages of a DCA QP that works in them.
	borrowed []uint64
}

func (d *device) startQP(c call) (*qp, error) {
	q := &qp{stored: stored{device: d, context: make([]byte, qpContextBytes)},
		substitutes: map[uint16][]byte{}, isUnsized: !starts(c.in)}
	merge(q.context, c.in)
	config, refs := q.connect()
	if config.Type == wire.QpType_QP_TYPE_UNSET {
		return nil, emulated.Unmodelledf("for the service %d", qpService.get(q.context))
	}
	config.Number = c.number
	if c.number == managementQP {
		refs.Held = nil
		d.Abandon(kindQP, managementQP) // A move to another namespace makes it anew.
	}
	if err := d.add(c, q, refs); err != nil {
		return nil, err
	}
	q.onNIC = d.NIC.CreateQP(config)
	q.sends = q.newQueue("a send queue", qpLogSends, func() (uint16, error) { return q.sendsPosted, nil })
	q.receives = q.newQueue("a receive queue", qpLogReceives, q.postedReceives)
	return q, nil
}

// newQueue has no pages yet, and can only be flushed.
func (q *qp) newQueue(name string, logEntries field, posted func() (uint16, error)) emulated.WorkQueue {
	return emulated.WorkQueue{Ring: emulated.Ring{Buffer: q.Contiguous(0), LogEntries: logEntries.get(q.context)},
		Name: name, Posted: posted}
}

// connect finds the objects that the context names.
func (q *qp) connect() (nic.QPConfig, *emulated.References) {
	refs := q.References()
	config := nic.QPConfig{
		Owner: q, PD: qpPD.get(q.context), Type: services[qpService.get(q.context)],
		Sends: emulated.Decoding(&q.sends, q.popSend), Receives: emulated.Decoding(&q.receives, q.popReceive),
		NewCredits: func() nic.Credits { return nic.NewCredits(false) },
	}
	cqOf := func(f field) *nic.CQ { return &cqs.Refer(refs, f.get(q.context)).OnNIC }
	switch xrc := config.Type == wire.QpType_XRC_SEND; {
	case xrc && qpIsXRCTarget.is(q.context):
		config.Type, config.FindSRQ = wire.QpType_XRC_RECV, q.findSRQ
	case xrc:
		config.SendCQ = cqOf(qpSendCQ)
	default:
		config.SendCQ, config.RecvCQ = cqOf(qpSendCQ), cqOf(qpRecvCQ)
		if qpHasSRQ.is(q.context) {
			config.SRQ = &srqs.Refer(refs, qpSRQ.get(q.context)).onNIC
		}
	}
	return config, refs
}

func (q *qp) findSRQ(number uint32) *nic.SRQ {
	s := srqs.Lookup(q.Device, number)
	if s != nil && srqIsXRC.is(s.context) && srqDomain.get(s.context) == qpQKey.get(q.context) {
		return &s.onNIC
	}
	return nil
}

// rings lists the regions of the buffer.
func (q *qp) rings() []*emulated.Ring {
	return []*emulated.Ring{&q.sends.Ring, &q.extras, &q.receives.Ring}
}

// placeQueues follows the context from RTR on. The driver gives a region that is absent no hops.
func (q *qp) placeQueues() (err error) {
	sizes := [][2]uint32{
		{qpLogSends.get(q.context), logWQEBytes}, {qpLogExtras.get(q.context), logSegmentBytes},
		{qpLogReceives.get(q.context), logSegmentBytes + qpLogSegments.get(q.context)},
	}
	var after uint64
	for i, r := range q.rings() {
		if !qpRegions[i].hops.is(q.context) {
			continue
		}
		if sizes[i][0]+sizes[i][1] > logMaxDepth+logMaxRequestBytes || sizes[i][1] > logMaxRequestBytes {
			return emulated.Malformedf("a queue has 2^%d entries of 2^%d bytes", sizes[i][0], sizes[i][1])
		}
		var failure error
		*r, failure = q.newRing(qpRegions[i], q.context, after, sizes[i][0], sizes[i][1])
		after, err = after+qpRegions[i].rootEntries(q.context, r.Bytes()), cmp.Or(err, failure)
	}
	q.View.PageBytes, q.View.Dca = 1<<qpSends.logPageBytes(q.context), qpIsDCA.is(q.context)
	return err
}

func (q *qp) postedReceives() (uint16, error) {
	switch {
	case q.onNIC.RecvCQ == nil:
		return q.receives.Taken, nil
	case q.onNIC.State() == wire.QpState_ERR || !qpHasRecord.is(q.context):
		return q.receivesPosted, nil
	}
	posted, err := q.CounterAt(qpRecord.get(q.context))
	return uint16(posted), err
}

func (q *qp) Unplug() {
	q.onNIC.Destroy()
	q.giveUpPages()
}

// ring does nothing in ERR, where only a modify flushes.
func (q *qp) ring(sends bool, posted uint16) {
	switch state := q.onNIC.State(); {
	case !sends && state != wire.QpState_ERR:
		q.receivesPosted = posted
	case sends && state == wire.QpState_RTS && q.onNIC.SendCQ != nil:
		q.sends.StopOn(q.beginSends())
		q.sendsPosted = posted
		q.onNIC.Ring()
	}
}

// The fields that transitions set. The states that the NIC has are numbered as the verbs have them.
var (
	qpState, qpPeer, qpSignalsSome  = field{479, 477}, field{439, 416}, field{2008, 2008}
	qpSendsPosted, qpReceivesPosted = field{1263, 1248}, field{655, 640}
	qpAttr                          = emulated.QPFields[field]{
		Readable: field{601, 601}, Writable: field{602, 602}, Atomics: field{603, 603}, QKey: qpQKey,
		MTU: field{191, 188}, LogReadsOut: field{1663, 1661}, SendPSN: field{1375, 1352}, RecvPSN: field{863, 840},
		Timeout: field{223, 219}, RNRTimer: field{639, 635}, Retries: field{1690, 1688}, RNRRetries: field{1946, 1944},
	}
	qpLogReadsIn, qpLevel, qpLoopsBack = field{1102, 1100}, field{215, 212}, field{218, 218}
	qpInlinesInRQ, qpInlinesInCQE      = field{604, 604}, field{633, 633}

	qpPath = path{
		source: field{159, 144}, hopLimit: field{167, 160}, class: field{175, 168}, flow: field{211, 192},
		level: qpLevel, udpPort: field{415, 400}, vlan: field{187, 176}, mac: macAt(11), destination: 28,
	}
)

// errWrongState blames no driver, since a QP can enter ERR at any time.
var errWrongState = errors.New("the QP is in another state")

// target gives the state that a change asks for, if it asks for one.
func target(change []byte) (state wire.QpState, given bool) {
	return wire.QpState(qpState.get(change)), gives(change, qpState)
}

func resets(change []byte) bool {
	state, given := target(change)
	return given && state == wire.QpState_RESET
}

// starts reports whether a change replaces the whole context, as the one from RESET to INIT does.
func starts(change []byte) bool {
	state, _ := target(change)
	return state == wire.QpState_INIT && gives(change, qpLogSends)
}

func (d *device) modifyQP(c call) error {
	q, err := qps.Find(d.Device, c.number)
	switch state, given := target(c.in); {
	case !given:
		return emulated.Malformedf("it gives no state")
	// On a HIP08, the driver takes the QPs through which it frees regions from INIT to INIT without a start.
	case starts(c.in), d.isHIP08 && state == wire.QpState_INIT && err != nil:
		q, err = d.startQP(c)
	case state == wire.QpState_RESET && err != nil:
		return nil //nolint:nilerr // The driver takes a QP for failed even if we have refused to start it.
	case state == wire.QpState_RESET:
		return d.destroy(c)
	}
	if err != nil {
		return err
	}
	return q.move(c.in)
}

func (q *qp) move(change []byte) error {
	from := q.onNIC.State()
	to, _ := target(change)
	if from == wire.QpState_ERR && to != wire.QpState_ERR {
		return errWrongState
	}
	merge(q.context, change)
	q.congestion.noteContextOf(q)
	switch to {
	case wire.QpState_RTR:
		if err := q.placeQueues(); err != nil {
			return err
		}
		q.onNIC.InlineReceives = max(q.roomInCQE(), q.roomInReceive())
	case wire.QpState_ERR:
		q.giveUpPages()
		q.sendsPosted = q.flushUpTo(qpSendsPosted, q.sends.Taken)
		q.receivesPosted = q.flushUpTo(qpReceivesPosted, q.receives.Taken)
		if q.onNIC.SendCQ == nil {
			q.sendsPosted = 0
		}
	}
	q.View.Attributes = q.attributes()
	modify := nic.Modification(q.attributes(), from, to)
	if !qpLoopsBack.is(q.context) {
		modify.Peer.By = &wire.QpRef_Number{Number: q.route(qpPath, q.context, qpPeer.get(q.context))}
	}
	if !q.onNIC.Modify(modify) {
		return emulated.Violationf("asks for a transition that is not allowed", "QP %d, from %s to %s",
			q.Number(), from, to)
	}
	q.checkChange(change, from, to)
	return nil
}

func (q *qp) attributes() *wire.QpAttributes {
	const mtuUnit = 128
	of := func(f field) uint32 { return f.get(q.context) }
	return &wire.QpAttributes{
		Port: 1, Qkey: of(qpQKey), Address: q.address(qpPath, q.context), Peer: of(qpPeer),
		Mtu:     mtuUnit << of(qpAttr.MTU),
		Access:  emulated.Access(0, of(qpAttr.Writable), of(qpAttr.Readable), of(qpAttr.Atomics)),
		RecvPsn: of(qpAttr.RecvPSN), SendPsn: of(qpAttr.SendPSN), MinRnrTimer: of(qpAttr.RNRTimer),
		MaxDestRdAtomic: 1 << of(qpLogReadsIn), MaxRdAtomic: 1 << of(qpAttr.LogReadsOut),
		Timeout:    of(qpAttr.Timeout) - min(of(qpAttr.Timeout), q.by(logHIP08Ticks, 0)),
		RetryCount: of(qpAttr.Retries), RnrRetry: of(qpAttr.RNRRetries),
	}
}

// flushUpTo takes the driver's word for what has been posted, unless we have read more:
// the library rings before it updates the record that the driver copies.
func (q *qp) flushUpTo(posted field, taken uint16) uint16 {
	if given := uint16(posted.get(q.context)); int16(given-taken) > 0 || given-taken == 1<<logMaxDepth {
		return given
	}
	return taken
}

// queryQP gives zeros for one in RESET.
func (d *device) queryQP(c call) error {
	d.congestion.queried = c.number
	if q := qps.Lookup(d.Device, c.number); q != nil {
		copy(c.out, q.context)
		values{qpState: uint32(q.onNIC.State()), qpSendsEnded: q.onNIC.Retired()}.writeTo(c.out)
	}
	return nil
}
