package generator

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

func (g *Generator) receives(queue *checker.ReceiveQueue, count int) (chain []*wire.RecvRequest) {
	for range count {
		request := &wire.RecvRequest{Id: g.newID()}
		if g.longest > 0 {
			entries := choose(g, 1, g.upTo(queue.Entries), queue.Entries)
			request.Scatter = g.memory(queue.Owner.PD(), g.longest+ops.GRHBytes, entries)
		}
		chain = append(chain, request)
	}
	return chain
}

// postReceives posts receives for a QP, as far as they fit.
func (g *Generator) postReceives(q *checker.QP, count int) {
	defer g.visit(q)()
	count = min(count, int(q.Queue.Depth)-len(q.Queue.Posted))
	if count > 0 {
		g.post(q, q.Queue.Owner.Handle, &wire.PostRecv{Requests: g.receives(q.Queue, count)})
	}
}

// post meets a shortage first, if it may have to attach a buffer.
func (g *Generator) post(q *checker.QP, handle wire.Handle, verb wire.Verb) {
	if q.Buffer.Pooled {
		g.tryShort(handle, verb)
	}
	g.do(handle, verb)
}

func (g *Generator) send(q *checker.QP, chain ...*wire.SendRequest) {
	if len(chain) > 0 {
		g.post(q, q.Handle, &wire.PostSend{Requests: chain, FlagsInline: len(q.Asked.GetSendOps()) > 0})
	}
}

// request has no payload.
func (g *Generator) request(opcode wire.Opcode, signaled bool) *wire.SendRequest {
	return &wire.SendRequest{Id: g.newID(), Opcode: opcode, Signaled: signaled}
}

func (g *Generator) length() uint32 {
	return choose(g, 0, g.longest, g.longest, g.Uint32N(g.longest+1), g.Uint32N(min(g.longest, 64)+1))
}

func (g *Generator) requests(q *checker.QP) (chain []*wire.SendRequest) {
	count := min(choose(g, 1, 1, 1, 2, 3, 6, 40), q.SendRoom())
	if g.longest > 4096 {
		count = min(count, 4)
	}
	for i := range count {
		chain = append(chain, g.anyRequest(q, !g.oneIn(3) || (i == count-1 && !g.oneIn(4))))
	}
	return chain
}

func (g *Generator) anyRequest(q *checker.QP, signaled bool) *wire.SendRequest {
	request := g.request(choose(g, wire.Opcode_SEND, wire.Opcode_SEND, wire.Opcode_SEND_WITH_IMM,
		wire.Opcode_SEND_WITH_IMM, wire.Opcode_RDMA_WRITE, wire.Opcode_RDMA_WRITE_WITH_IMM, wire.Opcode_RDMA_READ,
		wire.Opcode_ATOMIC_FETCH_AND_ADD, wire.Opcode_ATOMIC_CMP_AND_SWP), signaled)
	is := func() ops.Opcode { return ops.OpcodeOf(request.GetOpcode()) }
	length, entries := g.length(), q.Asked.GetCap().GetMaxSendSge()
	if is().Atomic {
		length, entries, request.CompareOrAdd = min(g.longest, 8), 1, request.GetId()
	}
	near := q.Peer != nil && q.Peer.Process == q.Process && !q.Peer.Gone
	if is().TakesReceive() && near && q.Peer.SRQ == nil && q.Peer.Asked.GetCap().GetMaxRecvWr() == 0 && !g.oneIn(16) {
		request.Opcode = wire.Opcode_RDMA_WRITE
	}
	if is().Remote() && !near {
		length = 0
	}
	if is().Fetches() && length == 0 {
		request.Opcode = wire.Opcode_RDMA_WRITE
	}
	if is().Immediate {
		request.Immediate = uint32(request.GetId())
	}
	request.Inline = !is().Fetches() && length > 0 && length <= q.Asked.GetCap().GetMaxInlineData() && !g.oneIn(4)
	request.Fenced, request.Solicited = g.oneIn(8) && !g.Spares("SEND-10"), is().TakesReceive() && g.oneIn(4)
	request.Gather = g.memory(q.PD(), length, choose(g, g.upTo(entries), entries))
	if is().Remote() && length > 0 {
		defer g.visit(q.Peer)()
		if remote := g.memory(q.Peer.PD(), length, 1); len(remote) > 0 {
			request.Remote = remote[0]
		}
	}
	return request
}

func (g *Generator) exchange() {
	if !g.Device.Advertises(wire.FeatureRC) {
		g.datagram()
	} else if q := g.linked(); q != nil {
		g.exchangeOn(q)
	}
}

// exchangeOn mostly posts the receives first. At times they come after the sends, or not at all.
func (g *Generator) exchangeOn(q *checker.QP) {
	if q.Partner == nil {
		return
	}
	if len(q.Sends) > int(q.Asked.GetCap().GetMaxSendWr()/2) || q.SendCQ.Load > q.SendCQ.Entries/2 {
		g.do(q.SendCQ.Handle, &wire.Poll{Count: q.SendCQ.Load + 1})
	}
	peer, chain := q.Peer, g.requests(q)
	needed := -peer.Queue.Floor()
	for _, request := range chain {
		if ops.OpcodeOf(request.GetOpcode()).TakesReceive() {
			needed++
		}
	}
	if g.oneIn(6) {
		g.send(q, chain...)
		if g.oneIn(2) && g.thread == 0 {
			// Long enough for more retries than any count but "for ever" allows.
			g.sleepUpTo(200 * time.Millisecond)
			g.settle()
		}
		if !g.oneIn(3) && !peer.Gone {
			g.postReceives(peer, needed)
		}
		return
	}
	g.postReceives(peer, needed+g.IntN(2)*g.IntN(6))
	g.send(q, chain...)
}

// burst posts so many empty requests, and signals the last.
func (g *Generator) burst(q *checker.QP, opcode wire.Opcode, count int) {
	var chain []*wire.SendRequest
	for i := range count {
		chain = append(chain, g.request(opcode, i == count-1))
	}
	g.send(q, chain...)
}

func (g *Generator) datagram() {
	q, ok := pick(g, &g.qps)
	if g.longest == 0 || !g.Device.Advertises(wire.FeatureUD) {
		return
	}
	if !ok || !q.IsDatagram() || q.Given != wire.QpState_RTS {
		q = g.newQP(g.qpRequest(wire.QpType_UD))
		if q == nil {
			return
		}
		g.loopBack(q)
	}
	ah, ok := create(g, &wire.CreateAh{Pd: q.PD()}, &g.others)
	if !ok {
		return
	}
	count := int(g.upTo(3))
	g.postReceives(q, count-q.Queue.Floor())
	for range count {
		id := g.newID()
		g.send(q, &wire.SendRequest{
			Id: id, Opcode: wire.Opcode_SEND_WITH_IMM, Immediate: uint32(id), Signaled: true,
			Gather:   g.memory(q.PD(), min(g.length(), g.x.Device.GetMtu()), 1),
			Datagram: &wire.Datagram{Ah: ah.Handle, Qp: wire.QP(q.Handle), Qkey: q.QKey},
		})
	}
}

func (g *Generator) poll() {
	if q, ok := pick(g, &g.cqs); ok {
		g.do(q.Handle, &wire.Poll{Count: choose(g, 1, g.upTo(q.Load), q.Load+1)})
	}
}

func (g *Generator) resizeCQ() {
	if q, ok := pick(g, &g.cqs); ok {
		g.do(q.Handle, &wire.ResizeCq{Entries: q.Load + 16 + g.Uint32N(256)})
	}
}

// notify arms a CQ or sets its moderation, and reads its channel after some traffic.
func (g *Generator) notify() {
	q, ok := pick(g, &g.cqs)
	if !ok {
		return
	}
	if g.oneIn(4) {
		g.do(q.Handle, &wire.ModifyCq{Moderation: &wire.Moderation{Count: g.upTo(4), Microseconds: g.upTo(64)}})
	}
	g.do(q.Handle, &wire.ArmCq{SolicitedOnly: g.oneIn(3)})
	g.exchange()
	if channel := q.Op.GetCreateCq().GetChannel(); channel != 0 {
		g.do(channel, &wire.GetCqEvent{})
	}
}

func (g *Generator) readEvent() { g.do(g.x.Handle, &wire.GetEvent{}) }
