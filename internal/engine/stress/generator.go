package stress

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A generator proposes the steps of one episode. It looks at what the player knows, so that most are admitted.
type generator struct {
	*rand.Rand
	p     *player
	phase *phase
	// faulty has the error paths to keep clear of.
	faulty   known.List
	deadline time.Time

	sites []*site
	// site and thread are where the next step goes.
	*site
	thread uint32

	lastHandle wire.Handle
	lastID     uint64
	lastPSN    uint32
	// longest is the longest message of the episode. Each receive has room for it.
	longest uint32
}

// A site is a context, and what has been made in it.
type site struct {
	x       *deviceContext
	pd      wire.Handle
	cqs     []*cq
	srqs    []*srq
	qps     []*qp
	pools   []*pool
	regions []*mr
	// others are PDs, XRC domains and address handles.
	others []*object
	// spare is the memory of each PD that no step has named.
	spare map[wire.Handle]*wire.Span
}

func (g *generator) step(step *replayfile.Step) bool {
	if step.Thread = g.thread; g.site != nil && step.GetProcess() == "" {
		step.Process = g.x.process
	}
	return g.p.play(step)
}

func (g *generator) op(op *wire.Op) bool {
	return g.step(&replayfile.Step{Act: &replayfile.Step_Op{Op: op}})
}

func (g *generator) do(handle wire.Handle, verb wire.Verb) bool { return g.op(wire.On(handle, verb)) }

func (g *generator) settle() {
	g.step(&replayfile.Step{Act: &replayfile.Step_Settle{Settle: &replayfile.Empty{}}})
}

func (g *generator) newHandle() wire.Handle {
	g.lastHandle++
	return g.lastHandle
}

func (g *generator) newID() uint64 {
	g.lastID++
	return g.lastID
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) upTo(n uint32) uint32 { return 1 + g.Uint32N(max(n, 1)) }

func choose[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// pick returns one of the things that are not gone, and forgets those that it finds to be.
func pick[T thing](g *generator, things *[]T) (picked T, ok bool) {
	for len(*things) > 0 {
		i, last := g.IntN(len(*things)), len(*things)-1
		if picked = (*things)[i]; !picked.base().gone {
			return picked, true
		}
		(*things)[i], *things = (*things)[last], (*things)[:last]
	}
	var none T
	return none, false
}

// create has the verb tried during a shortage first, if the phase has any. It returns nil for what was not made.
func create[T thing](g *generator, verb wire.Verb, into *[]T) (made T, ok bool) {
	handle := g.newHandle()
	g.tryShort(wire.On(handle, verb))
	if g.p.objects[handle] == nil {
		g.do(handle, verb)
	}
	if made, ok = g.p.objects[handle].(T); ok {
		*into = append(*into, made)
	}
	return made, ok
}

// open makes a site in a process, and moves there.
func (g *generator) open(process string) bool {
	context, open := g.newHandle(), &wire.Open{}
	if g.p.lab.Info().Device.Advertises(wire.FeatureDCA) && !g.oneIn(6) {
		open.Dca = g.dcaPool()
	}
	g.step(&replayfile.Step{Process: process, Act: &replayfile.Step_Op{Op: wire.On(context, open)}})
	x, ok := g.p.objects[context].(*deviceContext)
	if !ok || g.p.ended() {
		return false
	}
	g.site = &site{x: x, spare: map[wire.Handle]*wire.Span{}}
	g.sites = append(g.sites, g.site)
	pd, ok := create(g, &wire.AllocPd{Context: context}, new([]*object))
	if ok {
		g.pd = pd.handle
	}
	return ok
}

func (g *generator) dcaPool() *wire.DcaPool {
	pool, page := &wire.DcaPool{}, g.p.lab.Info().Device.GetPageBytes()
	if g.oneIn(2) {
		pool.PrimeQps = new(g.Uint32N(4))
	}
	if !g.oneIn(3) {
		pool.UnitBytes = new(choose(g, page, page, 2*page, 2*page+1, 3*page, 8*page, 0))
	}
	if g.oneIn(3) && !g.phase.crowded {
		pool.MaxBytes = new(uint64(g.upTo(24 * page)))
	}
	if g.oneIn(3) {
		pool.MinBytes = new(uint64(g.Uint32N(3) * page))
	}
	return pool
}

// moveOn picks a site whose process lives, and opens one if there is none.
func (g *generator) moveOn() bool {
	if g.sites = slices.DeleteFunc(g.sites, func(s *site) bool { return s.x.gone }); len(g.sites) == 0 {
		return g.open(processes[0])
	}
	g.site = choose(g, g.sites...)
	return true
}

func (g *generator) someCQ() wire.Handle {
	q, ok := pick(g, &g.cqs)
	if !ok || (len(g.cqs) < 3 && g.oneIn(4)) {
		q, ok = create(g, &wire.CreateCq{Context: g.x.handle, Entries: choose[uint32](g, 16, 64, 256, 256),
			Vector: g.Uint32N(g.x.device.GetCompletionVectors())}, &g.cqs)
	}
	if !ok {
		return 0
	}
	return q.handle
}

// memory returns bytes that no step has named, as so many spans in a row.
func (g *generator) memory(pd wire.Handle, length, pieces uint32) (spans []*wire.Span) {
	if length == 0 {
		return nil
	}
	spare := g.spare[pd]
	if spare.GetLength() < length || g.p.objects[spare.GetMr()].base().gone || g.p.objects[spare.GetMr()].(*mr).stale {
		// Translation tables gain a level at one page, and with pages of 4 KiB at 8 MiB. With larger ones that step is
		// out of reach.
		page := g.x.device.GetPageBytes()
		size := max(length, 32*g.longest, 8*page)/page*page + page
		if !g.phase.crowded && g.p.live < fewObjects/2 && g.oneIn(3) {
			size = max(length, choose(g, page, page, page, 2<<20, 8<<20)+8*g.Uint32N(page/8))
		}
		region, ok := create(g, &wire.RegMr{Pd: pd, Length: uint64(size), Access: g.p.lab.Info().Device.WidestAccess()},
			&g.regions)
		if !ok {
			return nil
		}
		spare = &wire.Span{Mr: region.handle, Length: size}
		if g.spare[pd] = spare; size%page != 0 {
			// Its last bytes are the hardest to reach.
			spare.Offset = uint64(size-length) &^ 7
			spare.Length -= uint32(spare.GetOffset())
		}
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

// together has each body make its steps on a thread of its own.
func (g *generator) together(bodies ...func()) {
	if g.thread != 0 {
		return
	}
	at := g.site
	for i, body := range bodies {
		g.site, g.thread = at, uint32(i+1)
		body()
	}
	g.site, g.thread = at, 0
}

// linger delays a thread, so that its next call meets another's at a new point each time.
func (g *generator) linger(most time.Duration) {
	g.do(0, &wire.Sleep{Ns: g.Int64N(int64(most))})
}
