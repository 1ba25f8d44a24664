// Package generator proposes the steps of stress. It reads the checker's state, so that most are admitted.
package generator

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A Generator proposes the steps of one episode.
type Generator struct {
	*rand.Rand
	*checker.State
	Phase *Phase
	// Play reports whether a step was admitted, and Going whether more are wanted.
	Play  func(*replayfile.Step) bool
	Going func() bool
	// Can reports whether the target can have a kind of disruption.
	Can func(wire.Disruption_Kind) bool
	// Fired counts what each fault did.
	Fired map[string]uint64

	clients []*client
	// client and thread are where the next step goes.
	*client
	thread uint32

	lastHandle wire.Handle
	lastID     uint64
	lastPSN    uint32
	// longest is the longest message of the episode. Each receive has room for it.
	longest uint32
	// linkWasHit says that a blow may have ended the port's QP1, which LINK-2 judges.
	linkWasHit bool
}

// A client is a context, and what has been made in it.
type client struct {
	x       *checker.Context
	pd      wire.Handle
	cqs     []*checker.CQ
	srqs    []*checker.SRQ
	qps     []*checker.QP
	pools   []*checker.Pool
	regions []*checker.MR
	windows []*checker.Window
	// others are PDs, XRC domains, address handles and channels.
	others []*checker.Object
	// spare is the memory of each PD that no step has named.
	spare map[wire.Handle]*wire.Span
}

func (g *Generator) step(step *replayfile.Step) bool {
	step.Thread = g.thread
	if g.client != nil && step.GetProcess() == "" {
		step.Process = g.x.Process
	}
	return g.Play(step)
}

func (g *Generator) op(op *wire.Op) bool {
	return g.step(&replayfile.Step{Act: &replayfile.Step_Op{Op: op}})
}

func (g *Generator) do(handle wire.Handle, verb wire.Verb) bool { return g.op(wire.On(handle, verb)) }

func (g *Generator) destroy(handle wire.Handle) bool { return g.do(handle, &wire.Destroy{}) }

func (g *Generator) settle() {
	g.step(&replayfile.Step{Act: &replayfile.Step_Settle{Settle: &replayfile.Empty{}}})
}

func (g *Generator) newHandle() wire.Handle {
	g.lastHandle++
	return g.lastHandle
}

func (g *Generator) newID() uint64 {
	g.lastID++
	return g.lastID
}

func (g *Generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *Generator) upTo(n uint32) uint32 { return 1 + g.Uint32N(max(n, 1)) }

func choose[T any](g *Generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// pick returns one of the objects that are not gone, and forgets those that it finds to be.
func pick[T checker.Any](g *Generator, objects *[]T) (none T, ok bool) {
	for len(*objects) > 0 {
		i, last := g.IntN(len(*objects)), len(*objects)-1
		if picked := (*objects)[i]; !picked.Base().Gone {
			return picked, true
		}
		(*objects)[i], *objects = (*objects)[last], (*objects)[:last]
	}
	return none, false
}

// create has the verb tried during a shortage first, if the phase has any. It returns nil for what was not made.
func create[T checker.Any](g *Generator, verb wire.Verb, into *[]T) (made T, ok bool) {
	handle := g.newHandle()
	g.tryShort(handle, verb)
	if g.Get(handle) == nil {
		g.do(handle, verb)
	}
	made, ok = g.Get(handle).(T)
	if ok {
		*into = append(*into, made)
	}
	return made, ok
}

// handleOf takes what pick or create returns, and gives 0 for nothing.
func handleOf[T checker.Any](object T, ok bool) wire.Handle {
	if !ok {
		return 0
	}
	return object.Base().Handle
}

func (g *Generator) newPD() wire.Handle {
	return handleOf(create(g, &wire.AllocPd{Context: g.x.Handle}, &g.others))
}

// open makes a client in a process, and moves there.
func (g *Generator) open(process string) bool {
	context, open := g.newHandle(), &wire.Open{}
	if g.Device.Advertises(wire.FeatureDCA) && !g.oneIn(6) {
		open.Dca = g.dcaPool()
	}
	g.step(&replayfile.Step{Process: process, Act: &replayfile.Step_Op{Op: wire.On(context, open)}})
	x, ok := g.Get(context).(*checker.Context)
	if !ok || !g.Going() {
		return false
	}
	g.client = &client{x: x, spare: map[wire.Handle]*wire.Span{}}
	g.clients = append(g.clients, g.client)
	g.pd = handleOf(create(g, &wire.AllocPd{Context: context}, new([]*checker.Object)))
	return g.pd != 0
}

func (g *Generator) dcaPool() *wire.DcaPool {
	pool, page := &wire.DcaPool{}, g.Device.GetPageBytes()
	if g.oneIn(2) {
		pool.PrimeQps = new(g.Uint32N(4))
	}
	if !g.oneIn(3) {
		pool.UnitBytes = new(choose(g, page, page, 2*page, 2*page+1, 3*page, 8*page, 0))
	}
	if g.oneIn(3) && !g.Phase.crowded {
		pool.MaxBytes = new(uint64(g.upTo(24 * page)))
	}
	if g.oneIn(3) {
		pool.MinBytes = new(uint64(g.Uint32N(3) * page))
	}
	return pool
}

// moveOn picks a client whose process lives, and opens one if there is none.
func (g *Generator) moveOn() bool {
	g.clients = slices.DeleteFunc(g.clients, func(c *client) bool { return c.x.Gone })
	if len(g.clients) == 0 {
		return g.open(processes[0])
	}
	g.client = choose(g, g.clients...)
	return true
}

func (g *Generator) someCQ() wire.Handle {
	if q, ok := pick(g, &g.cqs); ok && (len(g.cqs) >= 3 || !g.oneIn(4)) {
		return q.Handle
	}
	request := &wire.CreateCq{Context: g.x.Handle, Entries: choose[uint32](g, 16, 64, 256, 256),
		Vector: g.Uint32N(g.x.Device.GetCompletionVectors())}
	if g.extends() {
		request.Extended = &wire.ExtendedCq{}
	}
	if g.thread == 0 && g.oneIn(3) {
		request.Channel = handleOf(create(g, &wire.CreateChannel{Context: g.x.Handle}, &g.others))
	}
	return handleOf(create(g, request, &g.cqs))
}

// extends decides whether a new QP or CQ is for the extended API.
func (g *Generator) extends() bool {
	return g.Device.Advertises(wire.FeatureExtendedAPI) && !g.Spares(checker.ExtendedAPI) && g.oneIn(3)
}

// together has each body make its steps on a thread of its own.
func (g *Generator) together(bodies ...func()) {
	if g.thread != 0 {
		return
	}
	at := g.client
	for i, body := range bodies {
		g.client, g.thread = at, uint32(i+1)
		body()
	}
	g.client, g.thread = at, 0
}

// sleepUpTo delays a thread, so that its next call meets another's at a new point each time.
func (g *Generator) sleepUpTo(most time.Duration) { g.do(0, &wire.Sleep{Ns: g.Int64N(int64(most))}) }
