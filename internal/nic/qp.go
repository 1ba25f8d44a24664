package nic

import (
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

// QPConfig is what a QP keeps for life, through resets too.
type QPConfig struct {
	Owner          Owner
	Number, PD     uint32
	Type           wire.QpType
	SendCQ, RecvCQ *CQ
	Sends          Queue[Send]
	// Receives is not used if the QP has an SRQ.
	Receives Queue[Recv]
	SRQ      *SRQ
	// NewCredits starts the credit account of each connection.
	NewCredits func() Credits
	// FindSRQ gives an XRC_RECV QP the SRQ of this number in its domain, or nil.
	FindSRQ func(number uint32) *SRQ
	// OnError, if set, is told when the QP has entered ERR.
	OnError func()
	// OnFault, if set, reports whether the owner will see to an absent page. Otherwise the access fails.
	OnFault func(Fault) bool
	// Count, if set, is told of each occurrence.
	Count func(Occurrence)
	// A send of up to InlineReceives bytes arrives in [Completion.Data], and so does the response to a signalled
	// read or atomic of up to InlineResponses. Neither is above the smallest MTU.
	InlineReceives, InlineResponses uint32
}

// A QP is a queue pair.
type QP struct {
	QPConfig
	nic   *NIC
	state wire.QpState
	// attr has the last value that each attribute was given.
	attr   *wire.ModifyQp
	queued bool
	// flushing is set in ERR, once its queues are to be emptied.
	flushing bool
	// draining makes RTS into SQD, in which the requests that have begun go on and no other begins.
	draining bool
	// owesDrained is set until SQ_DRAINED has been raised, if that was asked for.
	owesDrained bool
	// stopped makes RTS into SQE, in which each send is flushed.
	stopped bool
	credits Credits
	timer   sim.Alarm
	requester
	responder
}

// CreateQP makes a QP in RESET.
func (n *NIC) CreateQP(config QPConfig) *QP {
	qp := &QP{QPConfig: config, nic: n}
	qp.timer = sim.Alarm{Clock: n.config.Clock, Ring: qp.onTimer}
	qp.reset()
	n.qps[config.Number] = qp
	return qp
}

// Destroy ends the QP, and completes none of its requests.
func (q *QP) Destroy() {
	q.reset()
	delete(q.nic.qps, q.Number)
	for group := range q.nic.groups {
		q.Leave([]byte(group))
	}
}

// State returns the QP's state.
func (q *QP) State() wire.QpState {
	switch {
	case q.stopped:
		return wire.QpState_SQE
	case q.draining:
		return wire.QpState_SQD
	}
	return q.state
}

// Draining reports whether it is in SQD, and a request that has begun is yet to end.
func (q *QP) Draining() bool { return q.draining && len(q.requests) > 0 }

func (q *QP) noteDrained() {
	if q.owesDrained && q.draining && !q.Draining() {
		q.owesDrained = false
		q.Owner.Raise(wire.EventType_SQ_DRAINED)
	}
}

// Retired counts the requests of the send queue that have ended since the last reset.
func (q *QP) Retired() uint32 { return q.retired }

// Modify changes the state and the attributes that are present, and reports
// whether that was allowed. The peer must be given by number. After a move to
// RESET, the owner starts its queues afresh.
func (q *QP) Modify(modify *wire.ModifyQp) bool {
	if !q.allows(modify) {
		return false
	}
	proto.Merge(q.attr, modify)
	q.draining, q.stopped = modify.GetState() == wire.QpState_SQD, false
	q.owesDrained = q.draining && (q.owesDrained || modify.GetNotifyDrained())
	switch state := modify.GetState(); state {
	case wire.QpState_SQD:
		q.noteDrained()
	case wire.QpState_RESET:
		q.reset()
	case wire.QpState_ERR:
		q.flushing = true
		q.enterError()
	case wire.QpState_RTR:
		q.state, q.credits = state, q.NewCredits()
	default:
		q.state = state
		q.Ring()
	}
	return true
}

// Modification is what [QP.Modify] takes for a transition that leaves a QP with these attributes.
func Modification(a *wire.QpAttributes, from, to wire.QpState) *wire.ModifyQp {
	modify := &wire.ModifyQp{
		State: to, Peer: &wire.QpRef{By: &wire.QpRef_Number{Number: a.GetPeer()}}, Qkey: &a.Qkey, RecvPsn: &a.RecvPsn,
		Access: &a.Access, Mtu: &a.Mtu, MaxRdAtomic: &a.MaxRdAtomic, Timeout: &a.Timeout, MinRnrTimer: &a.MinRnrTimer,
		RetryCount: &a.RetryCount, RnrRetry: &a.RnrRetry,
	}
	if from == wire.QpState_RTR {
		modify.SendPsn = &a.SendPsn
	}
	return modify
}

func (q *QP) allows(modify *wire.ModifyQp) bool {
	switch modify.GetState() {
	case wire.QpState_RESET:
		return true
	case wire.QpState_INIT:
		return q.state == wire.QpState_RESET || q.state == wire.QpState_INIT
	case wire.QpState_RTR:
		const smallestMTU = 256
		hasPath := modify.GetPeer() != nil && modify.RecvPsn != nil && modify.GetMtu() >= smallestMTU &&
			modify.GetMtu() <= q.nic.config.MTU
		return q.state == wire.QpState_INIT && (q.Type == wire.QpType_UD || hasPath)
	case wire.QpState_RTS:
		// The first PSN is given once, on the way from RTR.
		return q.state == wire.QpState_RTR && modify.SendPsn != nil ||
			q.state == wire.QpState_RTS && modify.SendPsn == nil
	case wire.QpState_SQD:
		return q.state == wire.QpState_RTS && !q.stopped
	case wire.QpState_ERR:
		return q.state != wire.QpState_RESET
	}
	return false
}

// Ring is the doorbell: the queues may have grown.
func (q *QP) Ring() {
	switch {
	case q.state == wire.QpState_ERR:
		q.flush()
	case q.stopped:
		q.flushSends()
	case q.state == wire.QpState_RTS && q.Sends.Len() > 0:
		q.nic.wake(q)
	}
}

func (q *QP) reset() {
	q.timer.Stop()
	q.flushing = false
	q.state, q.attr, q.requester, q.responder = wire.QpState_RESET, &wire.ModifyQp{}, requester{}, responder{}
}

func (q *QP) listens() bool { return q.state == wire.QpState_RTR || q.state == wire.QpState_RTS }

// Fail is for an error that no completion tells of.
func (q *QP) Fail(event wire.EventType) {
	q.Owner.Raise(event)
	q.enterError()
}

func (q *QP) enterError() {
	entering := q.state != wire.QpState_ERR
	q.draining, q.stopped = false, false
	q.state, q.flushing = wire.QpState_ERR, q.flushing || !q.nic.config.FlushesOnRequest
	q.timer.Stop()
	q.flush()
	if entering && q.SRQ != nil {
		q.Owner.Raise(wire.EventType_QP_LAST_WQE_REACHED)
	}
	if entering && q.OnError != nil {
		q.OnError()
	}
}

// flush ends each request that the QP holds. Those still in an SRQ are not its own.
func (q *QP) flush() {
	if q.flushing {
		q.flushSends()
	}
	for q.receive != nil || q.flushing && q.SRQ == nil && q.takeReceive() {
		q.failReceive(wire.Status_WR_FLUSH_ERR)
	}
}

func (q *QP) flushSends() {
	for len(q.requests) > 0 || q.fetch() {
		q.retire(wire.Status_WR_FLUSH_ERR)
	}
	q.unassigned = q.next
}

func (q *QP) complete(cq *CQ, completion Completion) {
	completion.QpNumber = q.Number
	if cq.Add(completion) {
		return
	}
	// Later, because the caller is in the middle of a packet or a flush.
	q.nic.config.Clock.After(0, func() {
		if q.listens() {
			q.Fail(wire.EventType_QP_FATAL)
		}
	})
}

// nextPacket puts responses first. They go out in ERR too, for the NAK that explains it.
func (q *QP) nextPacket() (packet *wire.Packet) {
	switch {
	case len(q.responses) > 0:
		packet = q.nextResponse()
	case q.state != wire.QpState_RTS, q.stopped, q.sendStall.waiting:
	case q.Type == wire.QpType_UD:
		return q.nextDatagram()
	case q.Type == wire.QpType_UC:
		packet = q.nextUnreliable()
	default:
		packet = q.nextRequest()
	}
	if packet != nil {
		packet.DestinationQp = q.attr.GetPeer().GetNumber()
	}
	return packet
}
