package generator

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
)

// crowd connects so many QPs, or as many as the device holds, and has each carry a message.
func (g *Generator) crowd(count int) {
	if !g.Device.Advertises(wire.FeatureRC) {
		return
	}
	g.longest = min(g.longest, 64)
	// A driver may give one context only a quarter of its tables.
	const contexts, batch = 4, 32
	for len(g.clients) < contexts {
		if !g.open(processes[len(g.clients)%len(processes)]) {
			return
		}
	}
	count = min(count, int(g.x.Device.GetMaxQp())-2*checker.FewObjects)
	var crowd []*checker.QP
	for i := 0; len(crowd) < count && g.Going(); i++ {
		g.client = g.clients[i%len(g.clients)]
		if len(g.cqs) == 0 {
			create(g, &wire.CreateCq{Context: g.x.Handle, Entries: 8 * batch}, &g.cqs)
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
		if i%len(g.clients) == 0 {
			g.settle()
		}
	}
	g.growTable(min(count/4, checker.FewObjects+checker.FewObjects/2))
	// The first have waited while the tables grew around them, and while their neighbours went.
	for i, q := range crowd {
		g.visit(q)
		if i/batch%3 == 1 && g.Going() {
			g.destroy(q.Handle)
		}
	}
	for i := 0; i < len(crowd) && g.Going(); i += 1 + g.IntN(8) {
		g.visit(crowd[i])
		if !crowd[i].Gone {
			g.sendOne(crowd[i])
		}
		if g.lastID%batch < 2 {
			g.settle()
		}
	}
}

func (g *Generator) joinCrowd() *checker.QP {
	if !g.Going() {
		return nil
	}
	queue := g.cqs[0].Handle
	q := g.newQP(&wire.CreateQp{
		Pd: g.pd, Type: wire.QpType_RC, SendCq: queue, RecvCq: queue, Srq: g.srqs[0].Handle, Dca: g.x.DCA != nil,
		Cap:           &wire.QpCap{MaxSendWr: 2, MaxSendSge: 1},
		PacketCredits: g.x.Device.Advertises(wire.FeaturePacketCredits) && g.oneIn(2),
	})
	if q != nil {
		g.loopBack(q)
		g.sendOne(q)
	}
	return q
}

func (g *Generator) sendOne(q *checker.QP) {
	g.postReceives(q, 1)
	request := g.request(wire.Opcode_SEND, true)
	request.Gather = g.memory(g.pd, g.longest, 1)
	g.send(q, request)
}

// growTable takes the table of CQs, SRQs or regions over the boundaries of its chunks and back, and again.
func (g *Generator) growTable(count int) {
	for range 2 {
		var made []checker.Any
		request := choose[wire.Verb](g, &wire.CreateCq{Context: g.x.Handle, Entries: 16},
			&wire.CreateSrq{Pd: g.pd, Attr: g.srqAttr()},
			&wire.RegMr{Pd: g.pd, Length: 1 << 16, Access: harness.FullAccess})
		for range count {
			create(g, request, &made)
		}
		// The newest stay, for the moves that follow.
		kept := max(0, len(made)-fewQueues)
		for _, t := range made[:kept] {
			g.destroy(t.Base().Handle)
		}
		for _, t := range made[kept:] {
			switch t := t.(type) {
			case *checker.CQ:
				g.cqs = append(g.cqs, t)
			case *checker.SRQ:
				g.srqs = append(g.srqs, t)
			case *checker.MR:
				g.spare[g.pd] = &wire.Span{Mr: t.Handle, Length: uint32(t.Length)}
			}
		}
	}
}
