package generator

import (
	"cmp"
	"math"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// fewQueues is how many SRQs or pools a client gets.
const fewQueues = 3

func (g *Generator) srqAttr() *wire.SrqAttr {
	return &wire.SrqAttr{MaxWr: choose[uint32](g, 1, 3, 4, 5, 8, 20, 64),
		MaxSge: min(choose[uint32](g, 1, 1, 2, 3), g.x.Device.GetMaxSrqSge())}
}

func (g *Generator) newSRQ() {
	if len(g.srqs) >= fewQueues {
		g.destroySRQ()
		return
	}
	request := &wire.CreateSrq{Pd: g.pd, Attr: g.srqAttr()}
	switch g.IntN(10) {
	case 0:
		request.Attr.MaxWr = choose(g, g.x.Device.GetMaxSrqWr()+1, math.MaxInt32+1)
	case 1:
		request.Attr.Limit = g.upTo(request.GetAttr().GetMaxWr())
	case 2:
		// Nothing else holds this PD.
		request.Pd = cmp.Or(g.newPD(), g.pd)
	case 3:
		if domain, ok := create(g, &wire.OpenXrcd{Context: g.x.Handle}, &g.others); ok {
			request.Type, request.Xrcd, request.Cq = wire.SrqType_XRC.Enum(), domain.Handle, g.someCQ()
			if s, ok := create(g, request, new([]*checker.SRQ)); ok {
				g.destroy(choose(g, request.GetCq(), domain.Handle))
				g.destroy(s.Handle)
			}
			return
		}
	}
	create(g, request, &g.srqs)
}

// onSRQ makes one if the client has none.
func (g *Generator) onSRQ(body func(*checker.SRQ)) {
	if _, ok := pick(g, &g.srqs); !ok {
		g.newSRQ()
	}
	if s, ok := pick(g, &g.srqs); ok {
		body(s)
	}
}

func (g *Generator) arm() {
	g.onSRQ(func(s *checker.SRQ) {
		posted := uint32(len(s.Posted))
		limit := min(s.Depth, choose(g, posted, posted, g.upTo(posted), g.upTo(s.Depth), 0))
		g.do(s.Handle, &wire.ModifySrq{Limit: &limit})
	})
}

// crossLimit arms an SRQ at its level, does something else to it, and takes a receive. It may leave the events
// unacknowledged.
func (g *Generator) crossLimit() {
	q := g.linked()
	if q == nil || q.Peer != q || q.SRQ == nil {
		g.newSRQ()
		return
	}
	s := q.SRQ
	for range g.upTo(2) {
		g.postReceives(q, int(g.upTo(3)))
		g.do(s.Handle, &wire.ModifySrq{Limit: new(min(uint32(len(s.Posted)), s.Depth))})
		choose(g, func() {}, g.resizeSRQ, g.querySRQ, func() { g.borrow(); g.putBack() })()
		g.send(q, g.request(wire.Opcode_SEND, true))
		choose(g, g.settle, g.holdEvents, g.holdEvents)()
	}
}

func (g *Generator) resizeSRQ() {
	g.onSRQ(func(s *checker.SRQ) {
		posted := uint32(len(s.Posted))
		size := choose(g, posted+g.upTo(8), posted+g.upTo(64), max(posted, 1), max(posted/4, 1))
		modify := &wire.ModifySrq{MaxWr: &size}
		if g.oneIn(2) {
			modify.Limit = new(g.upTo(min(size, s.Depth)))
		}
		g.do(s.Handle, modify)
	})
}

func (g *Generator) querySRQ() { g.onSRQ(func(s *checker.SRQ) { g.do(s.Handle, &wire.QuerySrq{}) }) }

// fillSRQ may go one past the end, or put a request with too many entries into the chain.
func (g *Generator) fillSRQ() {
	g.onSRQ(func(s *checker.SRQ) {
		room := int(s.Depth) - len(s.Posted)
		if g.longest > 4096 {
			room = min(room, 4)
		}
		chain := g.receives(&s.ReceiveQueue, choose(g, room, room, room/2, min(room, 2)))
		switch g.IntN(4) {
		case 0:
			chain = append(chain, g.receives(&s.ReceiveQueue, 1)...)
		case 1:
			wide := &wire.RecvRequest{Id: g.newID(), Scatter: g.memory(s.PD(), g.longest+ops.GRHBytes, s.Entries+1)}
			chain = append(chain, wide)
		}
		g.do(s.Handle, &wire.PostRecv{Requests: chain})
	})
}

// destroySRQ tries first whether one that is in use would go.
func (g *Generator) destroySRQ() {
	g.onSRQ(func(s *checker.SRQ) {
		g.destroy(s.Handle)
		for i := 0; i < len(g.qps) && !s.Gone; i++ {
			if q := g.qps[i]; q.SRQ == s {
				g.destroy(q.Handle)
			}
		}
		g.destroy(s.Handle)
	})
}

func (g *Generator) holdEvents() { g.do(g.x.Handle, &wire.GetEvent{HoldAs: g.newHandle()}) }

// destroyOther takes a PD, CQ, region or address handle, whether it is in use or not.
func (g *Generator) destroyOther() {
	candidates := []wire.Handle{handleOf(pick(g, &g.cqs)), handleOf(pick(g, &g.regions)), handleOf(pick(g, &g.others))}
	candidates = slices.DeleteFunc(candidates, func(handle wire.Handle) bool { return handle == 0 })
	if len(candidates) > 0 {
		g.destroy(choose(g, candidates...))
	}
}

func (g *Generator) resizeAgainstTraffic() {
	resize := func() { g.repeat(3, choose(g, g.resizeSRQ, g.resizeCQ, g.arm)) }
	g.together(func() { g.repeat(3, g.exchange) }, resize, g.poll)
}

// contendForSRQ has several QPs take the receives of one SRQ as fast as they can, while it may be resized or armed.
func (g *Generator) contendForSRQ() {
	const qps, chain, rounds = 3, 64, 3
	s, ok := create(g, &wire.CreateSrq{Pd: g.pd, Attr: &wire.SrqAttr{MaxWr: qps * chain, MaxSge: 1}},
		new([]*checker.SRQ))
	queue, made := create(g, &wire.CreateCq{Context: g.x.Handle, Entries: 2 * qps * chain}, new([]*checker.CQ))
	if !ok || !made {
		return
	}
	var takers []*checker.QP
	var lanes []func()
	for range qps {
		q, ok := create(g, &wire.CreateQp{Pd: g.pd, Type: wire.QpType_RC, SendCq: queue.Handle, RecvCq: queue.Handle,
			Srq: s.Handle, Cap: &wire.QpCap{MaxSendWr: chain, MaxSendSge: 1}}, &takers)
		if !ok {
			return
		}
		g.loopBack(q)
		lanes = append(lanes, func() { g.burst(q, wire.Opcode_SEND, chain) })
	}
	lanes = append(lanes, func() {
		g.do(s.Handle, choose(g, &wire.ModifySrq{MaxWr: new(qps*chain + g.Uint32N(4*chain))},
			&wire.ModifySrq{Limit: new(g.upTo(qps * chain))}))
		g.do(queue.Handle, &wire.ResizeCq{Entries: 2*qps*chain + g.Uint32N(8*chain)})
	})
	for range g.upTo(rounds) {
		var receives []*wire.RecvRequest
		for range qps*chain - len(s.Posted) {
			receives = append(receives, &wire.RecvRequest{Id: g.newID()})
		}
		g.do(s.Handle, &wire.PostRecv{Requests: receives})
		g.together(lanes...)
		g.settle()
	}
	for _, q := range takers {
		g.destroy(q.Handle)
	}
	g.destroy(s.Handle)
	g.destroy(queue.Handle)
}

// onPool makes one if the client has none.
func (g *Generator) onPool(body func(*checker.Pool)) {
	l, ok := pick(g, &g.pools)
	if !ok {
		pd := g.pd
		if own := g.newPD(); own != 0 && g.oneIn(3) {
			pd = own
		}
		l, ok = create(g, &wire.CreatePool{Pd: pd}, &g.pools)
	}
	if !ok {
		return
	}
	if members := len(l.Free) + len(l.Borrowed); members == 0 || (members < 2*fewQueues && g.oneIn(4)) {
		init := &wire.PoolInit{Attr: g.srqAttr()}
		for range g.upTo(fewQueues) {
			init.Srqs = append(init.Srqs, g.newHandle())
		}
		g.tryShort(l.Handle, init)
		g.do(l.Handle, init)
		for _, handle := range init.GetSrqs() {
			if s, ok := g.Get(handle).(*checker.SRQ); ok {
				g.srqs = append(g.srqs, s)
			}
		}
	}
	body(l)
}

func (g *Generator) borrow() { g.onPool(func(l *checker.Pool) { g.do(l.Handle, &wire.PoolGet{}) }) }

func (g *Generator) putBack() {
	g.onPool(func(l *checker.Pool) {
		from := l.Borrowed
		if len(from) == 0 {
			from = l.Free
		}
		if len(from) > 0 {
			g.do(l.Handle, &wire.PoolPut{What: &wire.PoolPut_Srq{Srq: choose(g, from...)}})
		}
	})
}

func (g *Generator) putAgainstGet() {
	g.onPool(func(*checker.Pool) { g.together(g.borrow, g.putBack, g.borrow, g.putBack) })
}

func (g *Generator) destroyPool() {
	g.onPool(func(l *checker.Pool) {
		g.do(l.Handle, &wire.PoolDestroy{})
		if l.PD() != g.pd {
			g.destroy(l.PD())
		}
	})
}
