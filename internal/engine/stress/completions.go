package stress

import (
	"fmt"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// settle waits for all that is due, and checks what can be seen of the objects.
func (p *player) settle(holdEvents bool) {
	process := p.process
	p.awaitCompletions()
	for _, x := range slices.Clone(p.contexts) {
		p.process = x.process
		p.awaitEvents(x, holdEvents)
		p.checkBuffers(x)
	}
	p.checkDeviceView()
	p.process = process
}

func (p *player) pollStep(op *wire.Op) bool {
	q := find[*cq](p, op.GetHandle())
	if q == nil || op.GetPoll().GetCount() == 0 {
		return false
	}
	p.claim(on(&q.object, existence, uses), on(&q.object, polling, changes))
	if p.add(p.poll(q, op.GetPoll().GetCount(), 0)); p.thread == 0 {
		p.flush()
	}
	return true
}

func (p *player) poll(q *cq, count uint32, wait time.Duration) *call {
	verb := "poll"
	if wait > 0 {
		verb = ""
	}
	return p.sure(q.process, verb, wire.On(q.handle,
		&wire.Poll{Count: count, TimeoutNs: int64(wait)}), func(result *wire.Result) {
		for _, completion := range result.GetCompletions().GetEntries() {
			p.complete(q, completion)
		}
	})
}

// drain asks each CQ for one more than it can have.
func (p *player) drain() {
	p.catchUp()
	for _, q := range p.cqs {
		if q.used && !q.gone {
			p.enqueue(p.poll(q, q.load+1, 0))
		}
	}
	p.flush()
}

// bury gives up the requests of QPs that have been reset or destroyed.
func (p *player) bury() {
	p.drain()
	for _, l := range p.departed {
		for _, s := range l.sends {
			p.retire(s)
		}
		if l.qp.srq == nil {
			p.dropReceives(l.queue)
		} else {
			l.qp.recvCQ.load -= uint32(len(l.inbound))
		}
		l.sends, l.inbound = nil, nil
	}
	p.departed = nil
}

func (p *player) awaitCompletions() {
	p.bury()
	// Each lost packet costs a timeout.
	patience := p.patience() + time.Duration(len(p.mishaps))*2*time.Second
	for waited := time.Duration(0); !p.ended(); {
		q, symptom, id := p.due()
		if q == nil ||
			!p.require(waited < patience, symptom, "request %d, after %s in which nothing completed", id, waited) {
			return
		}
		// What is due of an SRQ may come to any of several CQs, so the wait on one is short.
		wait, before := max(waited/2, time.Millisecond), p.totals.Completions
		p.enqueue(p.poll(q, 1, wait))
		if p.drain(); p.totals.Completions > before {
			waited = 0
		} else {
			waited += wait
		}
	}
}

// due returns a CQ that must get a completion, and the symptom if it does not.
func (p *player) due() (q *cq, symptom string, id uint64) {
	p.busy = slices.DeleteFunc(p.busy, func(l *life) bool {
		l.listed = !l.over &&
			(len(l.sends)+len(l.inbound) > 0 || (l.flushing && l.qp.srq == nil && len(l.queue.posted) > 0))
		return !l.listed
	})
	// A message on a link that is not sound may or may not take a receive.
	certain := map[*receiveQueue]int{}
	for _, l := range p.busy {
		if l.partner != nil {
			certain[l.queue] += len(l.inbound)
		}
	}
	for _, l := range p.busy {
		for _, s := range l.sends {
			switch {
			case l.flushing && s.GetSignaled():
				return l.qp.sendCQ, "a send is not flushed", s.GetId()
			case l.flushing:
				continue
			case l.qp.isDatagram() && s.GetSignaled():
				return l.qp.sendCQ, "a send never completes", s.GetId()
			case l.qp.isDatagram():
				continue
			case l.partner == nil, s.to != nil && !s.received:
			case s.GetSignaled():
				return l.qp.sendCQ, "a send never completes", s.GetId()
			default:
				continue
			}
			break
		}
		switch {
		case l.flushing && l.qp.srq == nil && len(l.queue.posted) > 0:
			return l.qp.recvCQ, "a receive is not flushed", l.queue.posted[0].GetId()
		case len(l.inbound) == 0 || l.qp.isDatagram():
		case l.inbound[0].delivered:
			return l.qp.recvCQ, "a send succeeds and no receive completes", l.inbound[0].GetId()
		case l.partner != nil && l.queue.floor()+certain[l.queue] > 0:
			return l.qp.recvCQ, "a message never arrives", l.inbound[0].GetId()
		}
	}
	return nil, "", 0
}

func (p *player) complete(q *cq, c *wire.Completion) {
	p.totals.Completions++
	if s := p.sends[c.GetId()]; s != nil {
		p.completeSend(q, c, s)
	} else if r := p.receives[c.GetId()]; r != nil {
		p.completeReceive(q, c, r)
	} else if p.require(!p.finished[c.GetId()], "a request completes twice, or after its turn", "%v", c) {
		p.require(false, "a completion is of no request", "%v", c)
	}
}

func (p *player) retire(s *send) {
	pin(s.pins, -1)
	delete(p.sends, s.GetId())
	p.finished[s.GetId()] = true
	s.from.qp.sendCQ.load--
}

// failure is a completion with an error where none may be. With no memory for its packets, any may fail.
func (p *player) failure(what string, c *wire.Completion) {
	if symptom := fmt.Sprintf("%s fails with %s", what, c.GetStatus()); p.squeezed && !p.ended() {
		p.abandoned = symptom
	} else {
		p.require(false, symptom, "%v", c)
	}
}

var sendCompletions = map[wire.Opcode]wire.WcOpcode{
	wire.Opcode_SEND: wire.WcOpcode_WC_SEND, wire.Opcode_SEND_WITH_IMM: wire.WcOpcode_WC_SEND,
	wire.Opcode_RDMA_WRITE: wire.WcOpcode_WC_RDMA_WRITE, wire.Opcode_RDMA_WRITE_WITH_IMM: wire.WcOpcode_WC_RDMA_WRITE,
	wire.Opcode_RDMA_READ:            wire.WcOpcode_WC_RDMA_READ,
	wire.Opcode_ATOMIC_CMP_AND_SWP:   wire.WcOpcode_WC_COMP_SWAP,
	wire.Opcode_ATOMIC_FETCH_AND_ADD: wire.WcOpcode_WC_FETCH_ADD,
}

func (p *player) completeSend(q *cq, c *wire.Completion, s *send) {
	l, succeeded := s.from, c.GetStatus() == wire.Status_SUCCESS
	p.require(q == l.qp.sendCQ && c.GetQpNumber() == l.qp.number, "a send completes on another QP or CQ",
		"%v on #%d, from #%d", c, q.handle, l.qp.handle)
	switch {
	case succeeded:
		p.require(!s.doomed, "a send that cannot arrive succeeds", "%v", c)
		p.require(!l.failed, "a send succeeds after one that failed", "%v", c)
		p.require(s.GetSignaled(), "a send that is not signalled completes", "%v", c)
		p.require(c.GetOpcode() == sendCompletions[s.GetOpcode()], "a send completes with another opcode", "%v, for %s",
			c, s.GetOpcode())
	case !l.spoilt:
		p.failure("a send", c)
	case s.flushed:
		p.require(c.GetStatus() == wire.Status_WR_FLUSH_ERR, "a send in ERR is not flushed", "%v", c)
	}
	l.failed = !succeeded
	through := slices.Index(l.sends, s) + 1
	for _, each := range l.sends[:through] {
		// The reset or destruction of a QP may have taken completions out of the CQ.
		p.require(each == s || !each.GetSignaled() || l.over, "sends complete out of order", "%d before %d",
			s.GetId(), each.GetId())
		if each.delivered = succeeded; succeeded && each.source() != nil {
			switch each.GetOpcode() {
			case wire.Opcode_RDMA_READ:
				p.compare("a read", each, each.GetGather()...)
			case wire.Opcode_RDMA_WRITE, wire.Opcode_RDMA_WRITE_WITH_IMM:
				p.compare("a write", each, each.target())
			}
		}
		p.retire(each)
	}
	l.sends = l.sends[through:]
	l.qp.buffer.noteDrained(l)
}

func (p *player) completeReceive(q *cq, c *wire.Completion, r *receive) {
	queue, l, succeeded := r.queue, r.owner, c.GetStatus() == wire.Status_SUCCESS
	queue.takers = slices.DeleteFunc(queue.takers, func(taker *life) bool {
		return len(taker.inbound) == 0 && (taker.over || !taker.flushing)
	})
	if l == nil {
		if i := slices.IndexFunc(queue.takers, func(taker *life) bool {
			return taker.qp.number == c.GetQpNumber()
		}); i >= 0 {
			l = queue.takers[i]
		}
	}
	if !p.require(l != nil && (len(l.inbound) > 0 || !succeeded),
		"a receive completes that no message has taken", "%v", c) {
		return
	}
	p.require(q == l.qp.recvCQ && c.GetQpNumber() == l.qp.number, "a receive completes on another QP or CQ",
		"%v on #%d, for #%d", c, q.handle, l.qp.handle)
	if !succeeded && !l.spoilt {
		p.failure("a receive", c)
	}

	// Older receives of an SRQ may have been taken for other QPs.
	place, skippable := slices.Index(queue.posted, r), queue.inbound-len(l.inbound)
	p.require(place <= skippable || l.over, "receives complete out of order", "%d before %d", r.GetId(),
		queue.posted[0].GetId())
	queue.posted = slices.Delete(queue.posted, place, place+1)
	delete(p.receives, r.GetId())
	p.finished[r.GetId()] = true
	pin(r.pins, -1)
	if r.owner != nil || len(l.inbound) > 0 {
		l.qp.recvCQ.load--
	}
	if len(l.inbound) == 0 {
		return
	}
	next := 0
	switch {
	case !succeeded:
	case l.qp.isDatagram():
		next = slices.IndexFunc(l.inbound, func(s *send) bool { return s.GetImmediate() == c.GetImmediate() })
	case l.over:
		// It may be that of a later message, if the earlier were taken out of the CQ.
		succeeded = false
	}
	if !p.require(next >= 0, "a datagram arrives twice, or was never sent", "%v", c) {
		return
	}
	s := l.inbound[next]
	l.inbound, s.received = slices.Delete(l.inbound, next, next+1), true
	if queue.inbound--; succeeded {
		p.checkMessage(c, r, s)
		if l.qp.srq != nil {
			l.qp.srq.noteTaken(s)
		}
	}
}

func (p *player) checkMessage(c *wire.Completion, r *receive, s *send) {
	opcode, skip := wire.WcOpcode_WC_RECV, uint32(0)
	if !isSend(s.SendRequest) {
		opcode = wire.WcOpcode_WC_RECV_RDMA_WITH_IMM
	} else if s.GetDatagram() != nil {
		skip = grhBytes
	}
	p.require(c.GetOpcode() == opcode, "a receive completes with another opcode", "%v, for %s %d", c,
		s.GetOpcode(), s.GetId())
	p.require(c.GetLength() == skip+s.length, "a receive has another length than its message", "%v, for %d bytes of %d",
		c, s.length, s.GetId())
	p.require((c.Immediate != nil) == (s.GetOpcode() != wire.Opcode_SEND) &&
		(c.Immediate == nil || c.GetImmediate() == s.GetImmediate()),
		"a receive has another immediate than its message", "%v, for %d of %d", c, s.GetImmediate(), s.GetId())
	if !isSend(s.SendRequest) || s.length == 0 {
		return
	}
	var spans []*wire.Span
	left := s.length
	for _, span := range r.GetScatter() {
		skipped := min(skip, span.GetLength())
		if length := min(left, span.GetLength()-skipped); length > 0 {
			spans, left = append(spans,
				&wire.Span{Mr: span.GetMr(), Offset: span.GetOffset() + uint64(skipped), Length: length}), left-length
		}
		skip -= skipped
	}
	p.compare("a message", s, spans...)
}

func (p *player) compare(what string, s *send, spans ...*wire.Span) {
	region := p.objects[spans[0].GetMr()].base()
	if region.gone {
		return
	}
	p.totals.Compared += uint64(s.length)
	p.followUps = append(p.followUps, p.sure(region.process, "", wire.On(0,
		&wire.Compare{Spans: spans, Seed: s.GetId()}), func(result *wire.Result) {
		p.require(result.GetComparison().GetDifferingBytes() == 0, what+" carries wrong bytes",
			"request %d, of %d bytes: %v", s.GetId(), s.length, result.GetComparison())
	}))
}
