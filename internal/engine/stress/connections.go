package stress

import (
	"math"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
)

// fewQPs leaves an ordinary episode within [fewObjects].
const fewQPs = 24

func (g *generator) qpRequest(transport wire.QpType) *wire.CreateQp {
	device := g.p.lab.Info().Device
	entries := min(choose[uint32](g, 1, 1, 2, 4), device.GetMaxSge())
	request := &wire.CreateQp{
		Pd: g.pd, Type: transport, SendCq: g.someCQ(), Dca: device.Advertises(wire.FeatureDCA) && !g.oneIn(4),
		Cap: &wire.QpCap{MaxSendWr: choose[uint32](g, 4, 16, 64, 200), MaxRecvWr: choose[uint32](g, 4, 16, 64),
			MaxSendSge: entries, MaxRecvSge: entries},
	}
	if request.RecvCq = request.GetSendCq(); g.oneIn(4) {
		request.RecvCq = g.someCQ()
	}
	switch s, ok := pick(g, &g.srqs); {
	case ok && !g.oneIn(4):
		if request.Srq = s.handle; g.oneIn(8) && !g.p.spares("SRQ-20") {
			request.Cap.MaxRecvWr = math.MaxInt32
		}
		if g.oneIn(8) && g.p.mixesPDs() {
			if pd, ok := create(g, &wire.AllocPd{Context: g.x.handle}, &g.others); ok {
				request.Pd = pd.handle
			}
		}
	case transport == wire.QpType_RC && g.oneIn(4):
		request.Cap.MaxRecvWr, request.Cap.MaxRecvSge = 0, 0
	}
	if g.p.spares("DCA-19") && request.GetSrq() == 0 && request.GetCap().GetMaxRecvWr() > 0 {
		request.Dca = false
	}
	if transport == wire.QpType_RC && g.x.device.Advertises(wire.FeaturePacketCredits) {
		if request.PacketCredits = g.oneIn(2); g.oneIn(6) {
			request.OtherFlag = wire.CreateQp_VALID
		}
	}
	return request
}

func (g *generator) newQP(request *wire.CreateQp) *qp {
	if g.p.liveQPs >= fewQPs && !g.phase.crowded {
		g.destroyQP()
	}
	q, _ := create(g, request, &g.qps)
	return q
}

// path has PSNs of its own, which start just before a multiple of their range. One in each round wraps.
func (g *generator) path(transport wire.QpType) harness.Path {
	g.lastPSN += psnRange * 2
	device := g.x.device
	return harness.Path{
		Type: transport, MTU: choose(g, min(1024, device.GetMtu()), device.GetMtu()),
		PSN:      (g.lastPSN - g.upTo(40)) % lab.PSNs,
		RNRRetry: harness.RNRForever, AckTimeout: lab.AmpleAckTimeout,
	}
}

// bringUp takes a QP through so many of the three steps to RTS.
func (g *generator) bringUp(path harness.Path, q, peer *qp, steps int) {
	at := g.site
	defer func() { g.site = at }()
	g.site = g.siteOf(q)
	for _, op := range path.Connect(q.handle, peer.handle)[:steps] {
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

func (g *generator) siteOf(q *qp) *site {
	for _, s := range g.sites {
		if s.x == q.context {
			return s
		}
	}
	return g.site
}

// connect makes a link, mostly of a QP to itself, since that keeps a replay short. A device without RC gets UD QPs,
// which form no link.
func (g *generator) connect() *qp {
	transport := wire.QpType_RC
	if !g.p.lab.Info().Device.Advertises(wire.FeatureRC) {
		transport = wire.QpType_UD
	}
	request, path := g.qpRequest(transport), g.path(transport)
	q := g.newQP(request)
	if q == nil {
		return nil
	}
	peer, at := q, g.site
	if g.oneIn(3) && g.moveOn() {
		other := g.qpRequest(transport)
		other.PacketCredits = request.GetPacketCredits()
		if peer = g.newQP(other); peer != nil {
			g.bringUp(path, peer, q, 3)
		}
	}
	if g.site = at; peer == nil {
		return nil
	}
	g.bringUp(path, q, peer, 3)
	return q
}

// linked returns a QP of the site that has a sound link, and makes one if need be.
func (g *generator) linked() *qp {
	for range 3 {
		if q, ok := pick(g, &g.qps); ok && q.partner != nil {
			return q
		}
	}
	if q := g.connect(); q != nil && q.partner != nil {
		return q
	}
	return nil
}

func (g *generator) onQP(verb wire.Verb) *qp {
	q, ok := pick(g, &g.qps)
	if ok {
		g.do(q.handle, verb)
	}
	return q
}

func (g *generator) destroyQP() { g.onQP(&wire.Destroy{}) }

func (g *generator) failQP() {
	if q := g.onQP(&wire.ModifyQp{State: wire.QpState_ERR}); q != nil && !q.isDatagram() && g.oneIn(3) {
		g.send(q, g.requests(q))
	}
}

func (g *generator) reconnect() {
	if q := g.onQP(&wire.ModifyQp{State: wire.QpState_RESET}); q != nil && !g.oneIn(4) {
		g.bringUp(g.path(q.asked.GetType()), q, q, 3)
	}
}

// cycle is one QP's life, with some work in flight at its end.
func (g *generator) cycle() {
	q := g.connect()
	if q == nil {
		return
	}
	if g.oneIn(2) {
		g.exchangeOn(q)
	}
	if g.oneIn(3) {
		g.do(q.handle, &wire.ModifyQp{State: wire.QpState_ERR})
	}
	if peer := q.peer; g.do(q.handle, &wire.Destroy{}) {
		g.p.totals.Fired[qpChurn]++
		if peer != nil && peer.process == q.process {
			g.do(peer.handle, &wire.Destroy{})
		}
	}
}

// destroyAgainstTimer sends to a QP that answers nothing, and ends the sender about when its timer runs out.
func (g *generator) destroyAgainstTimer() {
	q, silent := g.newQP(g.qpRequest(wire.QpType_RC)), g.newQP(g.qpRequest(wire.QpType_RC))
	if q == nil || silent == nil {
		return
	}
	path := g.path(wire.QpType_RC)
	path.AckTimeout = 6 + g.Uint32N(6)
	g.bringUp(path, q, silent, 3)
	g.send(q, []*wire.SendRequest{{Id: g.newID(), Opcode: wire.Opcode_SEND, Signaled: true}})
	end := choose[wire.Verb](g, &wire.Destroy{}, &wire.Destroy{}, &wire.ModifyQp{State: wire.QpState_RESET},
		&wire.ModifyQp{State: wire.QpState_ERR})
	g.together(func() {
		const tick, tries = 4096 * time.Nanosecond, 8
		g.linger(tries * tick << path.AckTimeout)
		g.do(q.handle, end)
	}, g.poll)
	g.do(silent.handle, &wire.Destroy{})
}

// destroyAgainstEvent has one thread read events while another raises one and destroys its QP.
func (g *generator) destroyAgainstEvent() {
	if q := g.linked(); q != nil {
		g.exchangeOn(q)
		g.together(func() { g.repeat(4, g.readEvent) }, func() {
			g.do(q.handle, &wire.ModifyQp{State: wire.QpState_ERR})
			g.do(q.handle, &wire.Destroy{})
		})
	}
}

// attachAgainstAgeing posts about when the pool's timer takes an idle buffer away, or after it has.
func (g *generator) attachAgainstAgeing() {
	if g.x.dca == nil {
		return
	}
	q := g.linked()
	if q == nil || !q.buffer.pooled {
		return
	}
	// At times the ring wraps.
	for range choose(g, 1, 1, 4) {
		g.exchangeOn(q)
		g.burst(q)
		g.settle()
	}
	if g.oneIn(2) {
		g.do(0, &wire.Sleep{Ns: int64(lab.DCAAgeingTime * 5 / 4)})
		g.do(g.x.handle, &wire.QueryDca{})
		// Another QP may now get its pages.
		g.exchange()
		g.exchangeOn(q)
		return
	}
	g.do(0, &wire.Sleep{Ns: int64(choose(g, 0, lab.DCAAgeingTime-10*time.Millisecond)) +
		g.Int64N(int64(20*time.Millisecond))})
	// With no receive for it, a request outlasts the timer.
	g.send(q, choose(g, g.requests(q), []*wire.SendRequest{{Id: g.newID(), Opcode: wire.Opcode_RDMA_WRITE,
		Signaled: true}, {Id: g.newID(), Opcode: choose(g, wire.Opcode_SEND, wire.Opcode_RDMA_WRITE)}}))
	g.settle()
	g.do(0, &wire.Sleep{Ns: int64(choose(g, 0, lab.DCAAgeingTime*5/4))})
	g.settle()
}

// misuseQP makes a call that has to be refused.
func (g *generator) misuseQP() {
	switch request := g.qpRequest(wire.QpType_RC); g.IntN(6) {
	case 0:
		request.OtherFlag = wire.CreateQp_UNDEFINED
		g.newQP(request)
	case 1:
		request.Type, request.PacketCredits = choose(g, wire.QpType_RC, wire.QpType_UD), true
		g.newQP(request)
	case 2:
		if domain, ok := create(g, &wire.OpenXrcd{Context: g.x.handle}, &g.others); ok {
			g.do(g.newHandle(), &wire.CreateQp{Type: wire.QpType_XRC_RECV, Xrcd: domain.handle, PacketCredits: true})
		}
	case 3:
		if q := g.newQP(request); q != nil {
			g.bringUp(g.path(wire.QpType_RC), q, q, 1)
			g.send(q, []*wire.SendRequest{{Id: g.newID(), Opcode: wire.Opcode_SEND}})
		}
	default:
		g.onQP(&wire.PostRecv{Requests: []*wire.RecvRequest{{Id: g.newID()}}})
	}
}
