package generator

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
)

// memory returns bytes that no step has named, as so many spans in a row.
func (g *Generator) memory(pd wire.Handle, length, pieces uint32) (spans []*wire.Span) {
	if length == 0 {
		return nil
	}
	spare := g.spare[pd]
	m, _ := g.Get(spare.GetMr()).(*checker.MR)
	if spare.GetLength() < length || !m.Covers(spare, pd, g.Device.WidestAccess()) {
		spare = g.newSpare(pd, length)
		g.spare[pd] = spare
	}
	if spare == nil {
		return nil
	}
	offset, taken := spare.GetOffset(), min(spare.GetLength(), (length+7)&^7)
	spare.Offset, spare.Length = offset+uint64(taken), spare.GetLength()-taken
	for pieces = max(1, min(pieces, length)); pieces > 0; pieces-- {
		piece := length
		if pieces > 1 {
			piece = g.upTo(length - pieces + 1)
		}
		spans = append(spans, &wire.Span{Mr: spare.GetMr(), Offset: offset, Length: piece})
		offset, length = offset+uint64(piece), length-piece
	}
	return spans
}

// newSpare registers a region with room for a length at least.
func (g *Generator) newSpare(pd wire.Handle, length uint32) *wire.Span {
	// Translation tables gain a level at one page, and with pages of 4 KiB at 8 MiB. With larger ones that step is
	// out of reach.
	page := g.x.Device.GetPageBytes()
	size := max(length, 32*g.longest, 8*page)/page*page + page
	if !g.Phase.crowded && g.LiveObjects < checker.FewObjects/2 && g.oneIn(3) {
		size = max(length, choose(g, page, page, page, 2<<20, 8<<20)+8*g.Uint32N(page/8))
	}
	request := &wire.RegMr{Pd: pd, Length: uint64(size), Access: g.Device.WidestAccess()}
	// A mapping waits for its result, and so would end a race.
	if g.thread == 0 && g.lastHandle%3 == 0 {
		request.Memory, request.Offset = g.mapMemory(request.GetLength())
	}
	region, ok := create(g, request, &g.regions)
	if !ok {
		return nil
	}
	var start uint32
	if size%page != 0 {
		// Its last bytes are the hardest to reach.
		start = (size - length) &^ 7
	}
	return &wire.Span{Mr: region.Handle, Offset: uint64(start), Length: size - start}
}

// mapMemory returns new memory with room for a length at the offset. Both are 0 if the plugin cannot map any.
func (g *Generator) mapMemory(length uint64) (memory wire.Handle, offset uint64) {
	memory = g.newHandle()
	offset = uint64(memory % 2 * g.x.Device.GetPageBytes())
	g.do(memory, &wire.MapMemory{Length: offset + length})
	if g.Get(memory) == nil {
		return 0, 0
	}
	return memory, offset
}

// staleKey writes to a region that has been deregistered, and whose key the device may have cached.
func (g *Generator) staleKey() {
	q := g.linked()
	if q == nil || q.Peer != q || g.longest == 0 {
		return
	}
	write := func(remote *wire.Span, gather []*wire.Span) {
		request := g.request(wire.Opcode_RDMA_WRITE, true)
		request.Gather, request.Remote = gather, remote
		g.send(q, request)
		g.settle()
	}
	first, second := g.memory(q.PD(), 8, 1), g.memory(q.PD(), 8, 1)
	if region, ok := create(g, &wire.RegMr{Pd: q.PD(), Length: 16,
		Access: uint32(wire.Access_LOCAL_WRITE | wire.Access_REMOTE_WRITE)}, &g.regions); ok {
		write(&wire.Span{Mr: region.Handle}, first)
		g.do(region.Handle, &wire.DeregMr{})
		write(&wire.Span{Mr: region.Handle, Offset: 8}, second)
	}
}

// bindWindow binds one among other requests, or destroys one.
func (g *Generator) bindWindow() {
	if w, ok := pick(g, &g.windows); ok && g.oneIn(2) {
		g.destroy(w.Handle)
		return
	}
	q := g.linked()
	if q == nil || !g.Device.Advertises(wire.FeatureWindows) {
		return
	}
	w, ok := create(g, &wire.AllocMw{Pd: q.PD()}, &g.windows)
	if !ok {
		return
	}
	const length = 64
	region := handleOf(create(g, &wire.RegMr{Pd: q.PD(), Length: length,
		Access: uint32(wire.Access_LOCAL_WRITE | wire.Access_MW_BIND)}, new([]*checker.MR)))
	for range g.upTo(2) {
		bind := g.request(wire.Opcode_BIND_MW, true)
		bind.Remote, bind.WindowAccess = &wire.Span{Mr: region, Length: g.upTo(length)},
			uint32(wire.Access_REMOTE_WRITE)
		g.do(w.Handle, &wire.BindMw{Qp: q.Handle, Request: bind})
		g.exchangeOn(q)
		g.settle()
	}
}

// reregister takes a region through another PD or other rights, or onto new memory, and has traffic use it next.
func (g *Generator) reregister() {
	m, ok := pick(g, &g.regions)
	if !ok || m.Retired {
		return
	}
	g.settle()
	home := &wire.ReregMr{Pd: m.PD(), Access: new(g.Device.WidestAccess())}
	away := &wire.ReregMr{Access: new(uint32(wire.Access_LOCAL_WRITE))}
	if g.oneIn(2) {
		if pd := g.newPD(); pd != 0 {
			away = &wire.ReregMr{Pd: pd}
		}
	}
	if g.oneIn(2) && !g.Spares("CTX-12") {
		length := uint64(g.upTo(16 * g.x.Device.GetPageBytes()))
		if memory, offset := g.mapMemory(length); memory != 0 {
			home.Memory, home.Offset, home.Length = memory, offset, length
		}
	}
	g.do(m.Handle, away)
	g.do(m.Handle, home)
	if memory := m.Held(wire.Object_MEMORY); memory != nil && memory.Handle == home.GetMemory() {
		g.spare[m.PD()] = &wire.Span{Mr: m.Handle, Length: uint32(m.Length)}
	}
	g.exchange()
}
