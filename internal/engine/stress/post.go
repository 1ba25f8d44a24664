package stress

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// traffic is the requests that are outstanding.
type traffic struct {
	sends    map[uint64]*send
	receives map[uint64]*receive
	// finished has the ids that have completed.
	finished map[uint64]bool
	// busy are the lives that may have something due.
	busy, orphans, departed []*life
	links                   []link
	// registrations counts regions, since a new one may get the key of an old one.
	registrations int
}

// A link is one direction of a connection that was sound.
type link struct{ requester, responder *life }

type send struct {
	*wire.SendRequest
	from   *life
	to     *life
	length uint32
	pins   []*object
	// doomed says that it cannot succeed, and flushed that it was posted in ERR.
	doomed, flushed bool
	// received says that its receive has completed, and delivered that it has itself, with success.
	received, delivered bool
	// arming is that of its receiver's SRQ when it was posted.
	arming int
}

type receive struct {
	*wire.RecvRequest
	queue *receiveQueue
	// owner is nil for one of an SRQ.
	owner *life
	pins  []*object
}

type receiveQueue struct {
	pd     *object
	posted []*receive
	// total counts all that were ever posted.
	total int
	// inbound counts the messages that may have taken one of the posted, those of buried QPs too.
	inbound int
	// Any message may take any receive, so the longest must fit the smallest.
	longest  uint32
	smallest *uint32
	takers   []*life
}

// floor is how many receives are sure to be in the queue.
func (q *receiveQueue) floor() int { return len(q.posted) - q.inbound }

// grhBytes is what a datagram's receiver gets before the payload.
const grhBytes = 40

func takesReceive(request *wire.SendRequest) bool {
	return request.GetOpcode() >= wire.Opcode_RDMA_WRITE_WITH_IMM && request.GetOpcode() <= wire.Opcode_SEND_WITH_IMM
}

func isSend(request *wire.SendRequest) bool {
	return request.GetOpcode() == wire.Opcode_SEND || request.GetOpcode() == wire.Opcode_SEND_WITH_IMM
}

func lengthOf(spans []*wire.Span) (length uint32) {
	for _, span := range spans {
		length += span.GetLength()
	}
	return length
}

// A reservation is what a chain needs, before it is known whether all of it is admitted.
type reservation struct {
	p      *player
	used   map[*mr]uint64
	ids    []uint64
	claims []claim
}

func (r *reservation) id(id uint64) bool {
	if id == 0 || r.p.sends[id] != nil || r.p.receives[id] != nil || r.p.finished[id] || slices.Contains(r.ids, id) {
		return false
	}
	r.ids = append(r.ids, id)
	return true
}

// memory returns the regions of spans that no request has named yet.
func (r *reservation) memory(pd *object, spans ...*wire.Span) (regions []*object, ok bool) {
	for _, span := range spans {
		m := find[*mr](r.p, span.GetMr())
		if m == nil || m.pd != pd || m.stale || span.GetKeyFlip() != 0 || span.GetLength() == 0 ||
			span.GetOffset() < max(m.used, r.used[m]) || span.GetOffset() > m.length ||
			uint64(span.GetLength()) > m.length-span.GetOffset() {
			return nil, false
		}
		r.used[m], regions, r.claims = span.GetOffset()+
			uint64(span.GetLength()), append(regions, &m.object), append(r.claims, on(&m.object, existence, uses))
	}
	return regions, true
}

func (r *reservation) commit() {
	r.p.claim(r.claims...)
	for m, used := range r.used {
		m.used = used
	}
}

func pin(objects []*object, by int) {
	for _, o := range objects {
		o.pins += by
	}
}

func (p *player) list(l *life) {
	if !l.listed {
		l.listed, p.busy = true, append(p.busy, l)
	}
}

func (p *player) postRecv(op *wire.Op) bool {
	chain := op.GetPostRecv().GetRequests()
	r := &reservation{p: p, used: map[*mr]uint64{}}
	s, q := find[*srq](p, op.GetHandle()), find[*qp](p, op.GetHandle())
	var queue *receiveQueue
	var owner *life
	var depth, entries uint32
	switch {
	case len(chain) == 0:
		return false
	case s != nil && !s.xrc && op.GetShortage() == nil:
		queue, depth, entries = &s.queue, s.depth, s.entries
		r.claims = []claim{on(&s.object, existence, uses), on(&s.object, receiving, changes),
			on(&s.object, condition, follows)}
	// Some drivers flush what is posted in ERR only when they next look.
	case q == nil || q.state == wire.QpState_RESET || q.spoilt:
		return false
	case q.srq != nil:
		if len(chain[0].GetScatter()) > 0 || p.lab.Info().Profile.PostRecvWithSrq == nil {
			return false
		}
		result := p.refuse("post_recv to a QP that has an SRQ", wire.On(q.handle, &wire.PostRecv{Requests: chain[:1]}))
		p.requireBadRequest(result, 0, p.spares("SRQ-19"))
		return true
	case q.recvCQ.load+uint32(len(chain)) > q.recvCQ.entries:
		return false
	default:
		queue, owner, depth, entries = q.queue, q.life, q.asked.GetCap().
			GetMaxRecvWr(), q.asked.GetCap().GetMaxRecvSge()
		r.claims = []claim{on(&q.object, existence, uses), on(&q.object, receiving, changes),
			on(&q.object, condition, uses), on(&q.recvCQ.object, condition, follows)}
	}

	var receives []*receive
	var refusal string
	for _, request := range chain {
		pins, ok := r.memory(queue.pd, request.GetScatter()...)
		full := len(queue.posted)+len(receives) >= int(depth)
		switch exact := s != nil && s.exact; {
		case !ok || !r.id(request.GetId()) || lengthOf(request.GetScatter()) < queue.longest:
			return false
		case refusal != "":
		case exact && len(request.GetScatter()) > int(entries) && p.lab.Info().Profile.SrqTooManyEntries != nil:
			refusal = "a receive with too many entries"
		case len(request.GetScatter()) > int(entries):
			return false
		case exact && full && queue.inbound == 0 && p.lab.Info().Profile.SrqFull != nil && !p.spares("SRQ-1"):
			refusal = "a receive for a full SRQ"
		case full:
			return false
		default:
			receives = append(receives, &receive{request, queue, owner, pins})
		}
	}
	if q != nil && !q.buffer.pooled && op.GetShortage() != nil {
		return false
	}
	r.commit()
	enter := func() {
		for _, each := range receives {
			if length := lengthOf(each.GetScatter()); queue.smallest == nil || length < *queue.smallest {
				queue.smallest = &length
			}
			pin(each.pins, 1)
			p.receives[each.GetId()], queue.posted = each, append(queue.posted, each)
			if queue.total++; owner != nil {
				q.recvCQ.load++
				q.recvCQ.used = true
			}
		}
	}
	switch {
	case refusal != "":
		p.catchUp()
		enter()
		p.requireBadRequest(p.refuse(refusal, op), len(receives), false)
	case q != nil:
		p.postToQP(q, op, enter)
	default:
		if p.attempt(op, enter, nil); p.thread != 0 {
			p.race.posted[s] += len(receives)
		}
	}
	return true
}

func (p *player) requireBadRequest(result *wire.Result, index int, spared bool) {
	p.require(spared || (result != nil && result.BadWr != nil && int(result.GetBadWr()) == index),
		"bad_wr is not the request that was refused", "it is to be request %d of the chain", index)
}

func (p *player) postSend(op *wire.Op) bool {
	q, chain := find[*qp](p, op.GetHandle()), op.GetPostSend().GetRequests()
	if q == nil || len(chain) == 0 || (op.GetShortage() != nil && !q.buffer.pooled) {
		return false
	}
	if q.buffer.pooled && q.state == wire.QpState_INIT && len(chain[0].GetGather()) == 0 && isSend(chain[0]) {
		p.refuse("a send in INIT", wire.On(q.handle, &wire.PostSend{Requests: chain[:1]}))
		return true
	}
	// An orphan may only send to where nobody listens.
	unheard := !q.isDatagram() && q.partner == nil
	if (q.state != wire.QpState_RTS && (!q.flushing || q.toRTS == nil)) ||
		(unheard && !q.flushing && (q.peer.listens() || (q.peer.gone && !q.spoilt))) ||
		len(q.sends)+len(chain) > int(q.asked.GetCap().GetMaxSendWr()) {
		return false
	}
	r := &reservation{p: p, used: map[*mr]uint64{}}
	r.claims = []claim{on(&q.object, existence, uses), on(&q.object, sending, changes),
		on(&q.object, condition, follows)}
	if q.peer != nil {
		r.claims = append(r.claims, on(&q.peer.object, condition, follows))
	}
	loads := map[*cq]uint32{q.sendCQ: uint32(len(chain))}
	var sends []*send
	for _, request := range chain {
		s := &send{SendRequest: request, from: q.life, length: lengthOf(request.GetGather()), doomed: unheard ||
			q.flushing, flushed: q.flushing}
		if !r.id(request.GetId()) || !r.address(s) || (s.doomed && !unheard && !q.flushing && len(chain) > 1) {
			return false
		}
		if sends = append(sends, s); s.to != nil && s.to.qp.srq != nil {
			loads[s.to.qp.recvCQ]++
			r.claims = append(r.claims, on(&s.to.qp.srq.object, condition, follows))
		}
	}
	for queue, load := range loads {
		if r.claims = append(r.claims, on(&queue.object, condition, follows)); queue.load+load > queue.entries {
			return false
		}
	}
	if len(p.departed) > 0 {
		// Their completions could not be told from those of a QP that has got their number.
		thread := p.thread
		p.bury()
		p.thread = thread
	}
	r.commit()
	for _, s := range sends {
		if span := s.source(); span != nil {
			p.must("", wire.On(0, &wire.Fill{Span: span, Seed: s.GetId()}), nil)
		}
	}
	p.postToQP(q, op, func() {
		for _, s := range sends {
			p.enterSend(s)
		}
	})
	return true
}

// address finds a request's memory and its receiver.
func (r *reservation) address(s *send) bool {
	q, gather := s.from.qp, s.GetGather()
	var ok bool
	if s.pins, ok = r.memory(q.pd, gather...); !ok || len(gather) > int(q.asked.GetCap().GetMaxSendSge()) {
		return false
	}
	for i := 1; i < len(gather); i++ {
		// One fill gives the whole message its pattern.
		if gather[i].GetMr() != gather[0].GetMr() ||
			gather[i].GetOffset() != gather[i-1].GetOffset()+uint64(gather[i-1].GetLength()) {
			return false
		}
	}
	room := s.length
	switch datagram := s.GetDatagram(); {
	case q.isDatagram() != (datagram != nil):
		return false
	case datagram != nil:
		ah, target := r.p.findPlain(ahKind, datagram.GetAh()), find[*qp](r.p, datagram.GetQp().GetHandle())
		// A datagram may be dropped, so its immediate has to tell which has arrived. A mishap could repeat it.
		if len(r.p.mishaps) > 0 || ah == nil || ah.pd != q.pd || target == nil || !target.isDatagram() ||
			target.state != wire.QpState_RTS || datagram.GetQkey() != target.qkey ||
			s.GetOpcode() != wire.Opcode_SEND_WITH_IMM || s.GetImmediate() != uint32(s.GetId()) ||
			s.length > q.context.device.GetMtu() {
			return false
		}
		r.claims = append(r.claims, on(ah, existence, uses), on(&target.object, existence, uses))
		s.pins, s.to, room = append(s.pins, ah), target.life, room+grhBytes
	case isSend(s.SendRequest):
		s.to = q.partner
	default:
		if room = 0; takesReceive(s.SendRequest) {
			s.to = q.partner
		}
		if !r.remote(s) {
			return false
		}
	}
	if s.doomed {
		s.to = nil
	}
	return s.to == nil || s.to.queue.smallest == nil || room <= *s.to.queue.smallest
}

func (r *reservation) remote(s *send) bool {
	q, remote := s.from.qp, s.GetRemote()
	if s.GetOpcode() >= wire.Opcode_ATOMIC_CMP_AND_SWP && (s.length != 8 || len(s.GetGather()) != 1 ||
		remote.GetOffset()%8 != 0 || !q.context.device.Advertises(wire.FeatureAtomics)) {
		return false
	}
	if s.length == 0 || remote == nil {
		return s.length == 0 && remote == nil && s.GetOpcode() < wire.Opcode_RDMA_READ
	}
	if m := find[*mr](r.p, remote.GetMr()); m != nil && m.stale {
		// Its failure would take the requests before it along.
		s.doomed, s.pins = true, append(s.pins, &m.object)
		r.claims = append(r.claims, on(&m.object, existence, changes), claim{aspect{0, numbers}, changes})
		return m.staleAt == r.p.registrations && q.partner != nil && m.pd == q.peer.pd &&
			s.GetOpcode() == wire.Opcode_RDMA_WRITE && s.GetSignaled() &&
			len(q.sends)+len(q.partner.sends) == 0
	}
	pins, ok := r.memory(q.peer.pd, s.target())
	s.pins = append(s.pins, pins...)
	return ok
}

func (s *send) target() *wire.Span {
	return &wire.Span{Mr: s.GetRemote().GetMr(), Offset: s.GetRemote().GetOffset(), Length: s.length,
		KeyFlip: s.GetRemote().GetKeyFlip()}
}

// source is where the payload comes from, if there is one.
func (s *send) source() *wire.Span {
	switch {
	case s.length == 0, s.GetOpcode() > wire.Opcode_RDMA_READ:
		return nil
	case s.GetOpcode() == wire.Opcode_RDMA_READ:
		return s.target()
	}
	return &wire.Span{Mr: s.GetGather()[0].GetMr(), Offset: s.GetGather()[0].GetOffset(), Length: s.length}
}

func (p *player) enterSend(s *send) {
	q := s.from.qp
	pin(s.pins, 1)
	p.sends[s.GetId()], s.from.sends = s, append(s.from.sends, s)
	q.sendCQ.load++
	q.sendCQ.used = true
	if p.list(s.from); s.doomed {
		p.spoil(s.from)
	}
	to := s.to
	if to == nil {
		return
	}
	if len(to.inbound) == 0 && !slices.Contains(to.queue.takers, to) {
		to.queue.takers = append(to.queue.takers, to)
	}
	to.inbound = append(to.inbound, s)
	to.queue.inbound++
	if p.list(to); to.qp.isDatagram() {
		to.queue.longest = max(to.queue.longest, s.length+grhBytes)
	} else if isSend(s.SendRequest) {
		to.queue.longest = max(to.queue.longest, s.length)
	}
	if shared := to.qp.srq; shared != nil {
		to.qp.recvCQ.load++
		to.qp.recvCQ.used, s.arming = true, shared.armings
		p.noteLevel(shared)
	}
}

func (p *player) dropReceives(queue *receiveQueue) {
	for _, r := range queue.posted {
		pin(r.pins, -1)
		if delete(p.receives, r.GetId()); r.owner != nil {
			r.owner.qp.recvCQ.load--
		}
	}
	queue.posted = nil
}
