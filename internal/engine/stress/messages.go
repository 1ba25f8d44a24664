package stress

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func (g *generator) receives(queue *receiveQueue, count int, entries uint32) (chain []*wire.RecvRequest) {
	for range count {
		request := &wire.RecvRequest{Id: g.newID()}
		if g.longest > 0 {
			request.Scatter = g.memory(queue.pd.handle, g.longest+grhBytes, choose(g, 1, g.upTo(entries), entries))
		}
		chain = append(chain, request)
	}
	return chain
}

// stock posts receives for a QP, as far as they fit.
func (g *generator) stock(q *qp, count int) {
	at := g.site
	defer func() { g.site = at }()
	g.site = g.siteOf(q)
	handle, depth, entries := q.handle, q.asked.GetCap().GetMaxRecvWr(), q.asked.GetCap().GetMaxRecvSge()
	if q.srq != nil {
		handle, depth, entries = q.srq.handle, q.srq.depth, q.srq.entries
	}
	if count = min(count, int(depth)-len(q.queue.posted)); count > 0 {
		g.post(q, wire.On(handle, &wire.PostRecv{Requests: g.receives(q.queue, count, entries)}))
	}
}

// post meets a shortage first, if it may have to attach a buffer.
func (g *generator) post(q *qp, op *wire.Op) {
	if q.buffer.pooled {
		g.tryShort(&wire.Op{Handle: op.GetHandle(), Verb: op.GetVerb()})
	}
	g.op(op)
}

func (g *generator) send(q *qp, chain []*wire.SendRequest) {
	if len(chain) > 0 {
		g.post(q, wire.On(q.handle, &wire.PostSend{Requests: chain}))
	}
}

func (g *generator) length() uint32 {
	return choose(g, 0, g.longest, g.longest, g.Uint32N(g.longest+1), g.Uint32N(min(g.longest, 64)+1))
}

func (g *generator) requests(q *qp) (chain []*wire.SendRequest) {
	count := min(choose(g, 1, 1, 1, 2, 3, 6, 40), int(q.asked.GetCap().GetMaxSendWr())-len(q.sends))
	if g.longest > 4096 {
		count = min(count, 4)
	}
	for i := range count {
		id := g.newID()
		request := &wire.SendRequest{Id: id, Signaled: !g.oneIn(3) || (i == count-1 && !g.oneIn(4)), Opcode: choose(g,
			wire.Opcode_SEND, wire.Opcode_SEND, wire.Opcode_SEND_WITH_IMM, wire.Opcode_SEND_WITH_IMM,
			wire.Opcode_RDMA_WRITE,
			wire.Opcode_RDMA_WRITE_WITH_IMM, wire.Opcode_RDMA_READ, wire.Opcode_ATOMIC_FETCH_AND_ADD,
			wire.Opcode_ATOMIC_CMP_AND_SWP)}
		length, entries := g.length(), q.asked.GetCap().GetMaxSendSge()
		near := q.peer != nil && q.peer.process == q.process && !q.peer.gone
		if request.GetOpcode() >= wire.Opcode_ATOMIC_CMP_AND_SWP {
			length, entries, request.CompareOrAdd = min(g.longest, 8), 1, id
		}
		deaf := near && q.peer.srq == nil && q.peer.asked.GetCap().GetMaxRecvWr() == 0
		if takesReceive(request) && deaf && !g.oneIn(16) {
			request.Opcode = wire.Opcode_RDMA_WRITE
		}
		if !isSend(request) && (!near || length == 0) {
			if length = 0; request.GetOpcode() >= wire.Opcode_RDMA_READ {
				request.Opcode = wire.Opcode_RDMA_WRITE
			}
		}
		if request.GetOpcode() == wire.Opcode_SEND_WITH_IMM || request.GetOpcode() == wire.Opcode_RDMA_WRITE_WITH_IMM {
			request.Immediate = uint32(id)
		}
		request.Gather = g.memory(q.pd.handle, length, choose(g, g.upTo(entries), entries))
		if !isSend(request) && length > 0 {
			at := g.site
			g.site = g.siteOf(q.peer)
			if remote := g.memory(q.peer.pd.handle, length, 1); len(remote) > 0 {
				request.Remote = remote[0]
			}
			g.site = at
		}
		chain = append(chain, request)
	}
	return chain
}

func (g *generator) exchange() {
	if !g.p.lab.Info().Device.Advertises(wire.FeatureRC) {
		g.datagram()
	} else if q := g.linked(); q != nil {
		g.exchangeOn(q)
	}
}

// exchangeOn mostly posts the receives first. At times they come after the sends, or not at all.
func (g *generator) exchangeOn(q *qp) {
	if q.partner == nil {
		return
	}
	if len(q.sends) > int(q.asked.GetCap().GetMaxSendWr()/2) || q.sendCQ.load > q.sendCQ.entries/2 {
		g.do(q.sendCQ.handle, &wire.Poll{Count: q.sendCQ.load + 1})
	}
	peer, chain := q.peer, g.requests(q)
	needed := -peer.queue.floor()
	for _, request := range chain {
		if takesReceive(request) {
			needed++
		}
	}
	if g.oneIn(6) {
		if g.send(q, chain); g.oneIn(2) && g.thread == 0 {
			// Long enough for more retries than any count but "for ever" allows.
			g.linger(200 * time.Millisecond)
			g.settle()
		}
		if !g.oneIn(3) && !peer.gone {
			g.stock(peer, needed)
		}
		return
	}
	g.stock(peer, needed+g.IntN(2)*g.IntN(6))
	g.send(q, chain)
}

// burst posts empty writes, as many as there is room for.
func (g *generator) burst(q *qp) {
	var chain []*wire.SendRequest
	for room := min(int(q.asked.GetCap().GetMaxSendWr())-len(q.sends),
		int(q.sendCQ.entries)-int(q.sendCQ.load)); room > 0; room-- {
		chain = append(chain, &wire.SendRequest{Id: g.newID(), Opcode: wire.Opcode_RDMA_WRITE, Signaled: room == 1})
	}
	g.send(q, chain)
}

func (g *generator) datagram() {
	q, ok := pick(g, &g.qps)
	if g.longest == 0 {
		return
	}
	if !ok || !q.isDatagram() || q.state != wire.QpState_RTS {
		if q = g.newQP(g.qpRequest(wire.QpType_UD)); q == nil {
			return
		}
		g.bringUp(g.path(wire.QpType_UD), q, q, 3)
	}
	ah, ok := create(g, &wire.CreateAh{Pd: q.pd.handle}, &g.others)
	if !ok {
		return
	}
	count := int(g.upTo(3))
	g.stock(q, count-q.queue.floor())
	for range count {
		id := g.newID()
		g.send(q, []*wire.SendRequest{{
			Id: id, Opcode: wire.Opcode_SEND_WITH_IMM, Immediate: uint32(id), Signaled: true,
			Gather:   g.memory(q.pd.handle, min(g.length(), g.x.device.GetMtu()), 1),
			Datagram: &wire.Datagram{Ah: ah.handle, Qp: wire.QP(q.handle), Qkey: q.qkey},
		}})
	}
}

// staleKey writes to a region that has been deregistered, and whose key the device may have cached.
func (g *generator) staleKey() {
	q := g.linked()
	if q == nil || q.peer != q || g.longest == 0 {
		return
	}
	write := func(remote *wire.Span, gather []*wire.Span) {
		g.send(q, []*wire.SendRequest{{Id: g.newID(), Opcode: wire.Opcode_RDMA_WRITE, Signaled: true, Gather: gather,
			Remote: remote}})
		g.settle()
	}
	first, second := g.memory(q.pd.handle, 8, 1), g.memory(q.pd.handle, 8, 1)
	if region, ok := create(g, &wire.RegMr{Pd: q.pd.handle, Length: 16,
		Access: uint32(wire.Access_LOCAL_WRITE | wire.Access_REMOTE_WRITE)}, &g.regions); ok {
		write(&wire.Span{Mr: region.handle}, first)
		g.do(region.handle, &wire.DeregMr{})
		write(&wire.Span{Mr: region.handle, Offset: 8}, second)
	}
}

func (g *generator) poll() {
	if q, ok := pick(g, &g.cqs); ok {
		g.do(q.handle, &wire.Poll{Count: choose(g, 1, g.upTo(q.load), q.load+1)})
	}
}

func (g *generator) resizeCQ() {
	if q, ok := pick(g, &g.cqs); ok {
		g.do(q.handle, &wire.ResizeCq{Entries: q.load + 16 + g.Uint32N(256)})
	}
}

func (g *generator) readEvent() { g.do(g.x.handle, &wire.GetEvent{}) }
