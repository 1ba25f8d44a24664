package stress

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// gather connects so many QPs, or as many as the device holds, and has each carry a message.
func (g *generator) gather(count int) {
	if !g.p.lab.Info().Device.Advertises(wire.FeatureRC) {
		return
	}
	g.longest = min(g.longest, 64)
	// A driver may give one context only a quarter of its tables.
	const contexts, batch = 4, 32
	for len(g.sites) < contexts {
		if !g.open(processes[len(g.sites)%len(processes)]) {
			return
		}
	}
	count = min(count, int(g.x.device.GetMaxQp())-2*fewObjects)
	var crowd []*qp
	for i := 0; len(crowd) < count && g.going(); i++ {
		g.site = g.sites[i%len(g.sites)]
		if len(g.cqs) == 0 {
			create(g, &wire.CreateCq{Context: g.x.handle, Entries: 8 * batch}, &g.cqs)
			create(g, &wire.CreateSrq{Pd: g.pd, Attr: &wire.SrqAttr{MaxWr: 8 * batch, MaxSge: 1}}, &g.srqs)
		}
		lane := func() {
			for range min(batch/2, count-len(crowd)) {
				if q := g.joinCrowd(); q != nil {
					crowd = append(crowd, q)
				}
			}
		}
		g.together(lane, lane)
		if i%len(g.sites) == 0 {
			g.settle()
		}
	}
	g.herd(min(count/4, fewObjects+fewObjects/2))
	// The first have waited while the tables grew around them, and while their neighbours went.
	for i, q := range crowd {
		if g.site = g.siteOf(q); !g.going() {
			return
		}
		if i/batch%3 == 1 {
			g.do(q.handle, &wire.Destroy{})
		}
	}
	for i := 0; i < len(crowd) && g.going(); i += 1 + g.IntN(8) {
		if g.site = g.siteOf(crowd[i]); !crowd[i].gone {
			g.greet(crowd[i])
		}
		if g.lastID%batch < 2 {
			g.settle()
		}
	}
}

func (g *generator) joinCrowd() *qp {
	if g.p.ended() {
		return nil
	}
	queue := g.cqs[0].handle
	request := &wire.CreateQp{
		Pd: g.pd, Type: wire.QpType_RC, SendCq: queue, RecvCq: queue, Cap: &wire.QpCap{MaxSendWr: 2, MaxSendSge: 1},
		Srq: g.srqs[0].handle,
		Dca: g.x.dca != nil, PacketCredits: g.x.device.Advertises(wire.FeaturePacketCredits) && g.oneIn(2),
	}
	q := g.newQP(request)
	if q != nil {
		g.bringUp(g.path(wire.QpType_RC), q, q, 3)
		g.greet(q)
	}
	return q
}

func (g *generator) greet(q *qp) {
	g.stock(q, 1)
	g.send(q, []*wire.SendRequest{{Id: g.newID(), Opcode: wire.Opcode_SEND, Signaled: true,
		Gather: g.memory(g.pd, g.longest, 1)}})
}

// herd takes the table of CQs, SRQs or regions over the boundaries of its chunks and back, and again.
func (g *generator) herd(count int) {
	for range 2 {
		var herd []thing
		request := choose[wire.Verb](g, &wire.CreateCq{Context: g.x.handle, Entries: 16},
			&wire.CreateSrq{Pd: g.pd, Attr: g.srqAttr()},
			&wire.RegMr{Pd: g.pd, Length: 1 << 16, Access: harness.FullAccess})
		for range count {
			create(g, request, &herd)
		}
		// The newest stay, for the moves that follow.
		kept := max(0, len(herd)-fewQueues)
		for _, t := range herd[:kept] {
			g.do(t.base().handle, &wire.Destroy{})
		}
		for _, t := range herd[kept:] {
			switch t := t.(type) {
			case *cq:
				g.cqs = append(g.cqs, t)
			case *srq:
				g.srqs = append(g.srqs, t)
			case *mr:
				g.spare[g.pd] = &wire.Span{Mr: t.handle, Length: uint32(t.length)}
			}
		}
	}
}
