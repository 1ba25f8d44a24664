package generator

import (
	"cmp"
	"math"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// fewQPs leaves an ordinary episode within [checker.FewObjects].
const fewQPs = 24

func (g *Generator) qpRequest(transport wire.QpType) *wire.CreateQp {
	entries := min(choose[uint32](g, 1, 1, 2, 4), g.Device.GetMaxSge())
	request := &wire.CreateQp{
		Pd: g.pd, Type: transport, SendCq: g.someCQ(), Dca: g.Device.Advertises(wire.FeatureDCA) && !g.oneIn(4),
		Cap: &wire.QpCap{MaxSendWr: choose[uint32](g, 4, 16, 64, 200), MaxRecvWr: choose[uint32](g, 4, 16, 64),
			MaxSendSge: entries, MaxRecvSge: entries},
	}
	if g.extends() {
		request.SendOps = ops.UsualOpcodes(transport, g.Device)
	}
	// No limit is reported for these, and a driver that has none at all would refuse the QP.
	if g.Profile.QpRequestTooLarge != nil && !g.Spares("SEND-3") && !g.Spares("SEND-4") && !g.Spares("SEND-5") {
		request.Cap.MaxInlineData = choose[uint32](g, 0, 0, 32, 64)
	}
	request.RecvCq = request.GetSendCq()
	if g.oneIn(4) {
		request.RecvCq = g.someCQ()
	}
	switch s, ok := pick(g, &g.srqs); {
	case ok && !g.oneIn(4):
		request.Srq = s.Handle
		if g.oneIn(8) && !g.Spares("SRQ-20") {
			request.Cap.MaxRecvWr = math.MaxInt32
		}
		if g.oneIn(8) && g.MixesPDs() {
			request.Pd = cmp.Or(g.newPD(), g.pd)
		}
	case transport == wire.QpType_RC && g.oneIn(4):
		request.Cap.MaxRecvWr, request.Cap.MaxRecvSge = 0, 0
	}
	if g.Spares("DCA-19") && request.GetSrq() == 0 && request.GetCap().GetMaxRecvWr() > 0 {
		request.Dca = false
	}
	if transport == wire.QpType_RC && g.x.Device.Advertises(wire.FeaturePacketCredits) {
		request.PacketCredits = g.oneIn(2)
		if g.oneIn(6) {
			request.OtherFlag = wire.CreateQp_VALID
		}
	}
	return request
}

func (g *Generator) newQP(request *wire.CreateQp) *checker.QP {
	if g.LiveQPs >= fewQPs && !g.Phase.crowded {
		g.destroyQP()
	}
	q, _ := create(g, request, &g.qps)
	return q
}

// path has PSNs of its own, which start just before a multiple of their range. One in each round wraps.
func (g *Generator) path(transport wire.QpType) harness.Path {
	g.lastPSN += checker.PSNRange * 2
	path := harness.NewPath(g.x.Device, transport)
	// A replay may run on a port with another address.
	path.Address, path.MTU = nil, choose(g, min(1024, path.MTU), path.MTU)
	path.PSN = (g.lastPSN - g.upTo(40)) % ops.PSNs
	return path
}

// bringUp takes a QP through so many of the three steps to RTS.
func (g *Generator) bringUp(path harness.Path, q, peer *checker.QP, steps int) {
	defer g.visit(q)()
	for _, op := range path.Connect(q.Handle, peer.Handle)[:steps] {
		switch modify := op.GetModifyQp(); {
		case modify.Qkey != nil:
			// A datagram that is late must not reach the next QP with this number.
			modify.Qkey = new(uint32(g.newID()))
		case modify.MinRnrTimer != nil:
			// 10 ms, or QPs that wait for receives would take all of a guest's time.
			modify.MinRnrTimer = new(uint32(20))
		}
		g.op(op)
	}
}

// loopBack connects a QP to itself.
func (g *Generator) loopBack(q *checker.QP) { g.bringUp(g.path(q.Asked.GetType()), q, q, 3) }

// visit moves to the client that has a QP, and returns the way back.
func (g *Generator) visit(q *checker.QP) (back func()) {
	at := g.client
	for _, c := range g.clients {
		if c.x == q.Context {
			g.client = c
		}
	}
	return func() { g.client = at }
}

// connect makes a link, mostly of a QP to itself, since that keeps a replay short. A device without RC gets UD QPs,
// which form no link.
func (g *Generator) connect() *checker.QP {
	transport := wire.QpType_RC
	if !g.Device.Advertises(wire.FeatureRC) {
		transport = wire.QpType_UD
	}
	request, path := g.qpRequest(transport), g.path(transport)
	q := g.newQP(request)
	if q == nil {
		return nil
	}
	peer, at := q, g.client
	if g.oneIn(3) && g.moveOn() {
		other := g.qpRequest(transport)
		other.PacketCredits = request.GetPacketCredits()
		peer = g.newQP(other)
		if peer != nil {
			g.bringUp(path, peer, q, 3)
		}
	}
	g.client = at
	if peer == nil {
		return nil
	}
	g.bringUp(path, q, peer, 3)
	return q
}

// linked returns a QP of the client that has a sound link, and makes one if need be.
func (g *Generator) linked() *checker.QP {
	for range 3 {
		if q, ok := pick(g, &g.qps); ok && q.Partner != nil {
			return q
		}
	}
	if q := g.connect(); q != nil && q.Partner != nil {
		return q
	}
	return nil
}

func (g *Generator) onQP(verb wire.Verb) *checker.QP {
	q, ok := pick(g, &g.qps)
	if ok {
		g.do(q.Handle, verb)
	}
	return q
}

func (g *Generator) destroyQP() { g.onQP(&wire.Destroy{}) }

func (g *Generator) failQP() {
	if q := g.onQP(&wire.ModifyQp{State: wire.QpState_ERR}); q != nil && !q.IsDatagram() && g.oneIn(3) {
		g.send(q, g.requests(q)...)
	} else if q != nil && g.oneIn(2) {
		g.postReceives(q, int(g.upTo(3)))
	}
}

func (g *Generator) reconnect() {
	if q := g.onQP(&wire.ModifyQp{State: wire.QpState_RESET}); q != nil && !g.oneIn(4) {
		g.loopBack(q)
	}
}

// cycle is one QP's life, with some work in flight at its end.
func (g *Generator) cycle() {
	q := g.connect()
	if q == nil {
		return
	}
	if g.oneIn(2) {
		g.exchangeOn(q)
	}
	if g.oneIn(3) {
		g.do(q.Handle, &wire.ModifyQp{State: wire.QpState_ERR})
	}
	peer := q.Peer
	if g.destroy(q.Handle) {
		g.Fired[qpChurn]++
		if peer != nil && peer.Process == q.Process {
			g.destroy(peer.Handle)
		}
	}
}

// destroyAgainstTimer sends to a QP that answers nothing, and ends the sender about when its timer runs out.
func (g *Generator) destroyAgainstTimer() {
	q, silent := g.newQP(g.qpRequest(wire.QpType_RC)), g.newQP(g.qpRequest(wire.QpType_RC))
	if q == nil || silent == nil {
		return
	}
	path := g.path(wire.QpType_RC)
	path.AckTimeout = 6 + g.Uint32N(6)
	g.bringUp(path, q, silent, 3)
	g.send(q, g.request(wire.Opcode_SEND, true))
	end := choose[wire.Verb](g, &wire.Destroy{}, &wire.Destroy{}, &wire.ModifyQp{State: wire.QpState_RESET},
		&wire.ModifyQp{State: wire.QpState_ERR})
	g.together(func() {
		const tick, tries = 4096 * time.Nanosecond, 8
		g.sleepUpTo(tries * tick << path.AckTimeout)
		g.do(q.Handle, end)
	}, g.poll)
	g.destroy(silent.Handle)
}

// destroyAgainstEvent has one thread read events while another raises one and destroys its QP.
func (g *Generator) destroyAgainstEvent() {
	if q := g.linked(); q != nil {
		g.exchangeOn(q)
		g.together(func() { g.repeat(4, g.readEvent) }, func() {
			g.do(q.Handle, &wire.ModifyQp{State: wire.QpState_ERR})
			g.destroy(q.Handle)
		})
	}
}

// attachAgainstAgeing posts about when the pool's timer takes an idle buffer away, or after it has.
func (g *Generator) attachAgainstAgeing() {
	if g.x.DCA == nil {
		return
	}
	q := g.linked()
	if q == nil || !q.Buffer.Pooled {
		return
	}
	// At times the ring wraps.
	for range choose(g, 1, 1, 4) {
		g.exchangeOn(q)
		g.burst(q, wire.Opcode_RDMA_WRITE, min(q.SendRoom(), int(q.SendCQ.Entries)-int(q.SendCQ.Load)))
		g.settle()
	}
	if g.oneIn(2) {
		g.do(0, &wire.Sleep{Ns: int64(ops.DCAAgeingTime * 5 / 4)})
		g.do(g.x.Handle, &wire.QueryDca{})
		// Another QP may now get its pages.
		g.exchange()
		g.exchangeOn(q)
		return
	}
	g.do(0, &wire.Sleep{Ns: int64(choose(g, 0, ops.DCAAgeingTime-10*time.Millisecond)) +
		g.Int64N(int64(20*time.Millisecond))})
	// With no receive for it, a request outlasts the timer.
	g.send(q, choose(g, g.requests(q), []*wire.SendRequest{g.request(wire.Opcode_RDMA_WRITE, true),
		g.request(choose(g, wire.Opcode_SEND, wire.Opcode_RDMA_WRITE), false)})...)
	g.settle()
	g.do(0, &wire.Sleep{Ns: int64(choose(g, 0, ops.DCAAgeingTime*5/4))})
	g.settle()
}

// misuseQP makes a call that has to be refused.
func (g *Generator) misuseQP() {
	switch request := g.qpRequest(wire.QpType_RC); g.IntN(6) {
	case 0:
		request.OtherFlag = wire.CreateQp_UNDEFINED
		g.newQP(request)
	case 1:
		request.Type, request.PacketCredits = choose(g, wire.QpType_RC, wire.QpType_UD), true
		g.newQP(request)
	case 2:
		if domain, ok := create(g, &wire.OpenXrcd{Context: g.x.Handle}, &g.others); ok {
			g.do(g.newHandle(), &wire.CreateQp{Type: wire.QpType_XRC_RECV, Xrcd: domain.Handle, PacketCredits: true})
		}
	case 3:
		if q := g.newQP(request); q != nil {
			g.bringUp(g.path(wire.QpType_RC), q, q, 1)
			g.send(q, g.request(wire.Opcode_SEND, false))
		}
	default:
		g.onQP(&wire.PostRecv{Requests: []*wire.RecvRequest{{Id: g.newID()}}})
	}
}
