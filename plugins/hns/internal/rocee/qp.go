package rocee

import (
	"cmp"
	"fmt"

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
	// qpQKey is the domain of an XRC target.
	qpQKey = word(15)
)

// A QP's buffer has its sends, their extra gather entries, and its receives. All three share a root, in that order.
var qpSends, qpExtras, qpReceives = qpRegion(40, field{94, 93}), qpRegion(44, field{131, 130}), qpRegion(21,
	field{129, 128})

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
	onNIC    *nic.QP
	sends    sendQueue
	extras   emulated.Ring
	receives receiveQueue
	// These are from the latest doorbell, or in ERR from the latest modify.
	sendsPosted, receivesPosted uint16
	// borrowed has the pages of a DCA QP that works in them.
	borrowed []uint64
}

func (d *device) startQP(c call) (*qp, error) {
	q := &qp{stored: stored{device: d, context: make([]byte, qpContextBytes)}}
	merge(q.context, c.in)
	config, refs := q.connect()
	if config.Type == wire.QpType_QP_TYPE_UNSET {
		return nil, emulated.Unmodelled(fmt.Sprint("for the service ", qpService.get(q.context)))
	}
	if config.Number = c.number; c.number == managementQP {
		refs.Held = nil
	}
	if err := d.add(c, q, refs); err != nil {
		return nil, err
	}
	q.sends.qp, q.receives.qp, q.onNIC = q, q, d.NIC.CreateQP(config)
	q.sends.WorkQueue = q.newQueue("a send queue", qpLogSends, func() (uint16, error) { return q.sendsPosted, nil })
	q.receives.WorkQueue = q.newQueue("a receive queue", qpLogReceives, q.postedReceives)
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
		Owner: q, PD: qpPD.get(q.context), Type: services[qpService.get(q.context)], Sends: &q.sends,
		Receives:   &q.receives,
		NewCredits: func() nic.Credits { return nic.NewCredits(false) },
	}
	cqOf := func(f field) *nic.CQ {
		if found := emulated.Refer[*cq](refs, kindCQ, f.get(q.context)); found != nil {
			return &found.OnNIC
		}
		return nil
	}
	switch xrc := config.Type == wire.QpType_XRC_SEND; {
	case xrc && qpIsXRCTarget.is(q.context):
		config.Type, config.FindSRQ = wire.QpType_XRC_RECV, q.findSRQ
	case xrc:
		config.SendCQ = cqOf(qpSendCQ)
	default:
		if config.SendCQ, config.RecvCQ = cqOf(qpSendCQ), cqOf(qpRecvCQ); qpHasSRQ.is(q.context) {
			if s := emulated.Refer[*srq](refs, kindSRQ, qpSRQ.get(q.context)); s != nil {
				config.SRQ = &s.onNIC
			}
		}
	}
	return config, refs
}

func (q *qp) findSRQ(number uint32) *nic.SRQ {
	if s, ok := emulated.Lookup[*srq](q.Device, kindSRQ, number); ok && srqIsXRC.is(s.context) &&
		srqDomain.get(s.context) == qpQKey.get(q.context) {
		return &s.onNIC
	}
	return nil
}

// rings lists the regions of the buffer.
func (q *qp) rings() []*emulated.Ring {
	return []*emulated.Ring{&q.sends.Ring, &q.extras, &q.receives.Ring}
}

var qpRegions = []layout{qpSends, qpExtras, qpReceives}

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
			return emulated.Malformed(fmt.Sprintf("a queue has 2^%d entries of 2^%d bytes", sizes[i][0], sizes[i][1]))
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
	posted, err := q.counterAt(qpRecord.get(q.context))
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
