package stress

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
)

type qp struct {
	object
	asked          *wire.CreateQp
	number         uint32
	sendCQ, recvCQ *cq
	srq            *srq
	// state is the last that it was given. One that is spoilt may have fallen into ERR.
	state wire.QpState
	*life
	reused, everSpoilt bool
	// owesLastWQE says that the event is due.
	owesLastWQE bool
	buffer      dcaBuffer
	// senders are the other QPs' lives that were given its number, on a shared machine.
	senders []*life
}

// A life lasts until its QP is reset or destroyed.
type life struct {
	qp *qp
	// peer is what the QP was told, and partner is set while the two form a sound link:
	// one on which every request must succeed.
	peer    *qp
	partner *life
	// toRTR and toRTS are the attributes that it was given.
	toRTR, toRTS *wire.ModifyQp
	qkey         uint32
	// spoilt says that it can form no sound link any more, and flushing that it was moved to ERR.
	spoilt, flushing, over bool
	listed                 bool
	// failed says that a send has completed with an error.
	failed bool
	// sends have not completed, and inbound have not been seen to take a receive.
	sends, inbound []*send
	// queue is its own, or its SRQ's.
	queue *receiveQueue
}

func (q *qp) newLife() {
	q.life = &life{qp: q, queue: &receiveQueue{pd: q.pd}}
	if q.srq != nil {
		q.queue = &q.srq.queue
	}
}

func (q *qp) isDatagram() bool { return q.asked.GetType() == wire.QpType_UD }

func (q *qp) listens() bool {
	return !q.gone && (q.state == wire.QpState_RTR || q.state == wire.QpState_RTS)
}

func (p *player) createQP(op *wire.Op) bool {
	create, full := op.GetCreateQp(), p.lab.Info().Device
	flagged := create.GetPacketCredits() || create.GetOtherFlag() != wire.CreateQp_NONE
	if (flagged && !full.Advertises(wire.FeaturePacketCredits)) ||
		(create.GetDca() && !full.Advertises(wire.FeatureDCA)) ||
		(create.GetType() == wire.QpType_RC && !full.Advertises(wire.FeatureRC)) {
		return false
	}
	if create.GetType() == wire.QpType_XRC_RECV {
		if p.findPlain(xrcdKind, create.GetXrcd()) == nil || !create.GetPacketCredits() || p.spares("CREDIT-5") {
			return false
		}
		p.refuse("create_qp with packet credits for XRC_RECV", op)
		return true
	}
	q := &qp{asked: create, sendCQ: find[*cq](p, create.GetSendCq()), recvCQ: find[*cq](p, create.GetRecvCq()),
		srq: find[*srq](p, create.GetSrq())}
	pd := p.findPlain(pdKind, create.GetPd())
	if pd == nil || q.sendCQ == nil || q.recvCQ == nil || q.sendCQ.context != pd.context ||
		q.recvCQ.context != pd.context ||
		(q.srq == nil) != (create.GetSrq() == 0) || (create.GetType() != wire.QpType_RC && !q.isDatagram()) {
		return false
	}
	q.object = p.newObject(qpKind, op.GetHandle(), pd.context, pd, &q.sendCQ.object, &q.recvCQ.object)
	if q.srq != nil {
		oversized := create.GetCap().GetMaxRecvWr() > pd.context.device.GetMaxQpWr()
		if q.srq.context != pd.context || q.srq.xrc || (q.srq.pd != pd && !p.mixesPDs()) ||
			(oversized && p.spares("SRQ-20")) {
			return false
		}
		q.holds = append(q.holds, &q.srq.object)
	}
	switch {
	case create.GetOtherFlag() == wire.CreateQp_UNDEFINED:
		p.refuse("create_qp with an undefined flag", op)
	case create.GetPacketCredits() && q.isDatagram():
		p.refuse("create_qp with packet credits for UD", op)
	case create.GetPacketCredits() && slices.Contains(p.settings.GetWithout(), wire.FeaturePacketCredits):
		p.refuse("create_qp with packet credits that the device lacks", op)
	case create.GetOtherFlag() == wire.CreateQp_VALID && q.isDatagram():
		return false
	case create.GetDca() && q.srq == nil && create.GetCap().GetMaxRecvWr() > 0 && p.spares("DCA-19"):
		// Its receives would leave their mark on pages that later hold sends.
		return false
	default:
		q.newLife()
		q.buffer.pooled = create.GetDca() && q.context.dca != nil && !q.isDatagram()
		p.bring(q, op, func(result *wire.Result) { q.number = result.GetQp().GetNumber() })
	}
	return true
}

// mixesPDs reports whether a QP may be in another PD than its SRQ.
func (p *player) mixesPDs() bool { return p.lab.Info().Profile.GetSrqHasOwnPd() && !p.spares("SRQ-23") }

func (p *player) modifyQP(handle wire.Handle, modify *wire.ModifyQp) bool {
	q := find[*qp](p, handle)
	if q == nil {
		return false
	}
	claims := []claim{on(&q.object, existence, uses), on(&q.object, condition, changes)}
	switch next := modify.GetState(); {
	case next == wire.QpState_ERR && q.state != wire.QpState_RESET:
		p.fail(q)
		return true
	case next == wire.QpState_RESET && q.state != wire.QpState_RESET:
		p.claim(on(&q.object, existence, changes), on(&q.object, condition, changes), claim{aspect{0, numbers}, frees})
		p.depart(q)
		q.newLife()
		q.reused, q.owesLastWQE = true, false
		q.buffer.release()
	case next != q.state+1 || next > wire.QpState_RTS || (q.reused && p.spares("CTX-8")):
		return false
	case next == wire.QpState_INIT:
		p.claim(claims...)
		q.qkey = modify.GetQkey()
	case next == wire.QpState_RTS:
		if p.shared && q.peer != nil && q.peer.gone {
			return false
		}
		p.claim(claims...)
		q.toRTS = modify
		p.link(q)
	case q.isDatagram():
		p.claim(claims...)
	default:
		peer, _ := p.objects[modify.GetPeer().GetHandle()].(*qp)
		if peer == nil || peer.gone || peer.isDatagram() {
			return false
		}
		p.quietOrphans()
		if q.state != wire.QpState_INIT {
			return true
		}
		modify = proto.CloneOf(modify)
		// A replay may meet the device at another address.
		if modify.Address = q.context.device.GetAddress(); peer.process != q.process {
			p.catchUp()
			modify.Peer.By = &wire.QpRef_Number{Number: peer.number}
		}
		p.claim(append(claims, on(&peer.object, existence, uses), claim{aspect{0, numbers}, uses})...)
		if q.peer, q.toRTR = peer, modify; p.shared && peer != q {
			peer.senders = append(peer.senders, q.life)
		}
	}
	q.state = modify.GetState()
	p.must("modify_qp_"+strings.ToLower(q.state.String()), wire.On(handle, modify), nil)
	return true
}

// fail moves a QP to ERR, from the step's thread.
func (p *player) fail(q *qp) {
	p.claim(on(&q.object, existence, uses), on(&q.object, condition, changes))
	if q.srq != nil && q.state == wire.QpState_RTS && !q.spoilt && !p.spares("SRQ-14") {
		q.owesLastWQE, q.context.owing = true, append(q.context.owing, q)
	}
	p.spoil(q.life)
	q.state, q.flushing = wire.QpState_ERR, true
	q.buffer.release()
	p.list(q.life)
	p.add(p.sure(q.process, "modify_qp_err", wire.On(q.handle, &wire.ModifyQp{State: wire.QpState_ERR}), nil))
}

// link makes a sound link of a QP that has reached RTS, if it and its peer agree and neither gives up.
func (p *player) link(q *qp) {
	agrees := func(a, b *qp) bool {
		return a.peer == b && !a.spoilt && a.toRTS != nil && b.toRTR != nil &&
			a.toRTS.GetSendPsn() == b.toRTR.GetRecvPsn() &&
			a.toRTR.GetMtu() == b.toRTR.GetMtu() && a.toRTS.GetTimeout() >= lab.AmpleAckTimeout &&
			a.toRTS.GetRnrRetry() == harness.RNRForever
	}
	if peer := q.peer; peer != nil && agrees(q, peer) && agrees(peer, q) &&
		q.asked.GetPacketCredits() == peer.asked.GetPacketCredits() {
		q.partner, peer.partner = peer.life, q.life
		if len(p.mishaps) > 0 {
			// A late answer to an earlier QP with its number may give it credits.
			return
		}
		p.links = append(p.links, link{q.life, peer.life})
		if peer != q {
			p.links = append(p.links, link{peer.life, q.life})
		}
	}
}

// spoil leaves the outcome of all that is in flight open, at both ends.
func (p *player) spoil(l *life) {
	for _, end := range []*life{l, l.partner} {
		if end != nil && !end.spoilt {
			end.partner, end.spoilt, end.qp.everSpoilt = nil, true, true
			p.orphans = append(p.orphans, end)
		}
	}
}

// quietOrphans ends their retries, which could otherwise reach a new connection under an old number.
func (p *player) quietOrphans() {
	thread := p.thread
	for len(p.orphans) > 0 {
		l := p.orphans[0]
		if p.orphans = p.orphans[1:]; !l.over && l.qp.state == wire.QpState_RTS {
			p.thread = 0
			p.fail(l.qp)
		}
	}
	p.thread = thread
}

// quietSenders comes before a QP gives up its number, which another user of a shared machine may get
// next. It leaves out those of the spared process.
func (p *player) quietSenders(q *qp, spared string) {
	thread := p.thread
	for _, l := range q.senders {
		switch p.thread = thread; {
		case l.qp.process == spared:
		case l.over || l.qp.state != wire.QpState_RTS:
			// Another thread may have yet to stop it.
			p.claim(on(&l.qp.object, condition, follows))
		case l.qp.process != p.process:
			// A thread has the calls of one process only.
			p.thread = 0
			fallthrough
		default:
			p.fail(l.qp)
		}
	}
	p.thread = thread
}

// depart ends a life. Its completions may or may not stay in the CQs, until it is buried.
func (p *player) depart(q *qp) {
	p.spoil(q.life)
	if q.over = true; len(q.sends)+len(q.inbound) > 0 || (q.srq == nil && len(q.queue.posted) > 0) {
		p.departed = append(p.departed, q.life)
	}
}

func (p *player) queryQP(op *wire.Op) bool {
	q := find[*qp](p, op.GetHandle())
	if q == nil {
		return false
	}
	p.claim(on(&q.object, existence, uses), on(&q.object, condition, uses))
	state, l := q.state, q.life
	p.must(op.Name(), op, func(result *wire.Result) {
		seen := result.GetQp().GetState()
		p.require(seen == state || (l.spoilt && seen == wire.QpState_ERR), "a QP is not in the state that it was given",
			"#%d is in %s, and not in %s", q.handle, seen, state)
	})
	return true
}
