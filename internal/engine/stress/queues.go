package stress

import (
	"math"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// fewQueues is how many SRQs or pools a site gets.
const fewQueues = 3

func (g *generator) srqAttr() *wire.SrqAttr {
	return &wire.SrqAttr{MaxWr: choose[uint32](g, 1, 3, 4, 5, 8, 20, 64),
		MaxSge: min(choose[uint32](g, 1, 1, 2, 3), g.x.device.GetMaxSrqSge())}
}

func (g *generator) newSRQ() {
	if len(g.srqs) >= fewQueues {
		g.destroySRQ()
		return
	}
	request := &wire.CreateSrq{Pd: g.pd, Attr: g.srqAttr()}
	switch g.IntN(10) {
	case 0:
		request.Attr.MaxWr = choose(g, g.x.device.GetMaxSrqWr()+1, math.MaxInt32+1)
	case 1:
		request.Attr.Limit = g.upTo(request.GetAttr().GetMaxWr())
	case 2:
		// Nothing else holds this PD.
		if pd, ok := create(g, &wire.AllocPd{Context: g.x.handle}, &g.others); ok {
			request.Pd = pd.handle
		}
	case 3:
		if domain, ok := create(g, &wire.OpenXrcd{Context: g.x.handle}, &g.others); ok {
			request.Type, request.Xrcd, request.Cq = wire.SrqType_XRC.Enum(), domain.handle, g.someCQ()
			if s, ok := create(g, request, new([]*srq)); ok {
				g.do(choose(g, request.GetCq(), domain.handle), &wire.Destroy{})
				g.do(s.handle, &wire.Destroy{})
			}
			return
		}
	}
	create(g, request, &g.srqs)
}

// onSRQ makes one if the site has none.
func (g *generator) onSRQ(body func(*srq)) {
	if _, ok := pick(g, &g.srqs); !ok {
		g.newSRQ()
	}
	if s, ok := pick(g, &g.srqs); ok {
		body(s)
	}
}

func (g *generator) arm() {
	g.onSRQ(func(s *srq) {
		posted := uint32(len(s.queue.posted))
		g.do(s.handle,
			&wire.ModifySrq{Limit: new(min(s.depth, choose(g, posted, posted, g.upTo(posted), g.upTo(s.depth), 0)))})
	})
}

// crossLimit arms an SRQ at its level, does something else to it, and takes a receive. It may leave the events
// unacknowledged.
func (g *generator) crossLimit() {
	q := g.linked()
	if q == nil || q.peer != q || q.srq == nil {
		g.newSRQ()
		return
	}
	s := q.srq
	for range g.upTo(2) {
		g.stock(q, int(g.upTo(3)))
		g.do(s.handle, &wire.ModifySrq{Limit: new(min(uint32(len(s.queue.posted)), s.depth))})
		choose(g, func() {}, g.resizeSRQ, g.querySRQ, func() { g.borrow(); g.putBack() })()
		g.send(q, []*wire.SendRequest{{Id: g.newID(), Opcode: wire.Opcode_SEND, Signaled: true}})
		choose(g, g.settle, g.holdEvents, g.holdEvents)()
	}
}

func (g *generator) resizeSRQ() {
	g.onSRQ(func(s *srq) {
		posted := uint32(len(s.queue.posted))
		modify := &wire.ModifySrq{MaxWr: new(choose(g, posted+g.upTo(8), posted+g.upTo(64), max(posted, 1),
			max(posted/4, 1)))}
		if g.oneIn(2) {
			modify.Limit = new(g.upTo(min(modify.GetMaxWr(), s.depth)))
		}
		g.do(s.handle, modify)
	})
}

func (g *generator) querySRQ() { g.onSRQ(func(s *srq) { g.do(s.handle, &wire.QuerySrq{}) }) }

// fillSRQ may go one past the end, or put a request with too many entries into the chain.
func (g *generator) fillSRQ() {
	g.onSRQ(func(s *srq) {
		room := int(s.depth) - len(s.queue.posted)
		if g.longest > 4096 {
			room = min(room, 4)
		}
		chain := g.receives(&s.queue, choose(g, room, room, room/2, min(room, 2)), s.entries)
		switch g.IntN(4) {
		case 0:
			chain = append(chain, g.receives(&s.queue, 1, s.entries)...)
		case 1:
			chain = append(chain,
				&wire.RecvRequest{Id: g.newID(), Scatter: g.memory(s.pd.handle, g.longest+grhBytes, s.entries+1)})
		}
		g.do(s.handle, &wire.PostRecv{Requests: chain})
	})
}

// destroySRQ tries first whether one that is in use would go.
func (g *generator) destroySRQ() {
	g.onSRQ(func(s *srq) {
		g.do(s.handle, &wire.Destroy{})
		for i := 0; i < len(g.qps) && !s.gone; i++ {
			if q := g.qps[i]; q.srq == s {
				g.do(q.handle, &wire.Destroy{})
			}
		}
		g.do(s.handle, &wire.Destroy{})
	})
}

func (g *generator) holdEvents() { g.do(g.x.handle, &wire.GetEvent{HoldAs: g.newHandle()}) }

// destroyOther takes a PD, CQ, region or address handle, whether it is in use or not.
func (g *generator) destroyOther() {
	var candidates []wire.Handle
	if q, ok := pick(g, &g.cqs); ok {
		candidates = append(candidates, q.handle)
	}
	if m, ok := pick(g, &g.regions); ok {
		candidates = append(candidates, m.handle)
	}
	if o, ok := pick(g, &g.others); ok {
		candidates = append(candidates, o.handle)
	}
	if len(candidates) > 0 {
		g.do(choose(g, candidates...), &wire.Destroy{})
	}
}

func (g *generator) resizeAgainstTraffic() {
	g.together(func() {
		g.repeat(3, g.exchange)
	}, func() { g.repeat(3, choose(g, g.resizeSRQ, g.resizeCQ, g.arm)) }, g.poll)
}

// stampede has several QPs take the receives of one SRQ as fast as they can, while it may be resized or armed.
func (g *generator) stampede() {
	const qps, chain, rounds = 3, 64, 3
	s, ok := create(g, &wire.CreateSrq{Pd: g.pd, Attr: &wire.SrqAttr{MaxWr: qps * chain, MaxSge: 1}}, new([]*srq))
	queue, made := create(g, &wire.CreateCq{Context: g.x.handle, Entries: 2 * qps * chain}, new([]*cq))
	if !ok || !made {
		return
	}
	var herd []*qp
	var lanes []func()
	for range qps {
		q, ok := create(g, &wire.CreateQp{Pd: g.pd, Type: wire.QpType_RC, SendCq: queue.handle, RecvCq: queue.handle,
			Srq: s.handle, Cap: &wire.QpCap{MaxSendWr: chain, MaxSendSge: 1}}, &herd)
		if !ok {
			return
		}
		g.bringUp(g.path(wire.QpType_RC), q, q, 3)
		lanes = append(lanes, func() {
			var sends []*wire.SendRequest
			for i := range chain {
				sends = append(sends,
					&wire.SendRequest{Id: g.newID(), Opcode: wire.Opcode_SEND, Signaled: i == chain-1})
			}
			g.send(q, sends)
		})
	}
	lanes = append(lanes, func() {
		g.do(s.handle, choose(g, &wire.ModifySrq{MaxWr: new(qps*chain + g.Uint32N(4*chain))},
			&wire.ModifySrq{Limit: new(g.upTo(qps * chain))}))
		g.do(queue.handle, &wire.ResizeCq{Entries: 2*qps*chain + g.Uint32N(8*chain)})
	})
	for range g.upTo(rounds) {
		var receives []*wire.RecvRequest
		for range qps*chain - len(s.queue.posted) {
			receives = append(receives, &wire.RecvRequest{Id: g.newID()})
		}
		g.do(s.handle, &wire.PostRecv{Requests: receives})
		g.together(lanes...)
		g.settle()
	}
	for _, q := range herd {
		g.do(q.handle, &wire.Destroy{})
	}
	g.do(s.handle, &wire.Destroy{})
	g.do(queue.handle, &wire.Destroy{})
}

// onPool makes one if the site has none.
func (g *generator) onPool(body func(*pool)) {
	l, ok := pick(g, &g.pools)
	if !ok {
		pd := g.pd
		if own, made := create(g, &wire.AllocPd{Context: g.x.handle}, &g.others); made && g.oneIn(3) {
			pd = own.handle
		}
		l, ok = create(g, &wire.CreatePool{Pd: pd}, &g.pools)
	}
	if !ok {
		return
	}
	if members := len(l.free) + len(l.borrowed); members == 0 || (members < 2*fewQueues && g.oneIn(4)) {
		init := &wire.PoolInit{Attr: g.srqAttr()}
		for range g.upTo(fewQueues) {
			init.Srqs = append(init.Srqs, g.newHandle())
		}
		g.tryShort(wire.On(l.handle, init))
		g.do(l.handle, init)
		for _, handle := range init.GetSrqs() {
			if s, ok := g.p.objects[handle].(*srq); ok {
				g.srqs = append(g.srqs, s)
			}
		}
	}
	body(l)
}

func (g *generator) borrow() { g.onPool(func(l *pool) { g.do(l.handle, &wire.PoolGet{}) }) }

func (g *generator) putBack() {
	g.onPool(func(l *pool) {
		from := l.borrowed
		if len(from) == 0 {
			from = l.free
		}
		if len(from) > 0 {
			g.do(l.handle, &wire.PoolPut{What: &wire.PoolPut_Srq{Srq: choose(g, from...)}})
		}
	})
}

func (g *generator) putAgainstGet() {
	g.onPool(func(*pool) { g.together(g.borrow, g.putBack, g.borrow, g.putBack) })
}

func (g *generator) destroyPool() {
	g.onPool(func(l *pool) {
		if g.do(l.handle, &wire.PoolDestroy{}); l.pd.handle != g.pd {
			g.do(l.pd.handle, &wire.Destroy{})
		}
	})
}
