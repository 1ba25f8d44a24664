package stress

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

type kind string

const (
	contextKind kind = "context"
	pdKind      kind = "pd"
	xrcdKind    kind = "xrcd"
	ahKind      kind = "ah"
	mrKind      kind = "mr"
	cqKind      kind = "cq"
	srqKind     kind = "srq"
	qpKind      kind = "qp"
	poolKind    kind = "pool"
)

// An object is what the player knows of anything that has a handle.
type object struct {
	kind    kind
	handle  wire.Handle
	process string
	context *deviceContext
	pd      *object
	// holds are the objects whose destruction the driver must refuse while this one lives.
	holds []*object
	users int
	// pins count what the driver does not know of, and that we must not destroy it under.
	pins int
	// heldEvents have been read, and not acknowledged.
	heldEvents []wire.Handle
	gone       bool
}

type thing interface{ base() *object }

func (o *object) base() *object { return o }

type deviceContext struct {
	object
	device *wire.Device
	// dca is nil unless its QPs can borrow their buffers.
	dca *wire.DcaPool
	// watched are the QPs that a query of the pool asks about.
	watched []*qp
	// owing are the objects that may have an event due.
	owing []debtor
}

type mr struct {
	object
	length uint64
	// used is where the memory starts that no request has named. None is named twice.
	used uint64
	// stale says that it is deregistered, and staleAt how many regions had been registered by then.
	stale   bool
	staleAt int
}

type cq struct {
	object
	entries uint32
	// load is how many completions it may have to hold.
	load    uint32
	resizes int
	used    bool
}

// find returns nil unless the handle names a live T of the step's process.
func find[T thing](p *player, handle wire.Handle) (found T) {
	if t, ok := p.objects[handle].(T); ok && !t.base().gone && t.base().process == p.process {
		return t
	}
	return found
}

func (p *player) findPlain(kind kind, handle wire.Handle) *object {
	if o := find[*object](p, handle); o != nil && o.kind == kind {
		return o
	}
	return nil
}

func (p *player) isFree(handle wire.Handle) bool {
	return handle != 0 && handle < ownHandles && p.objects[handle] == nil
}

func (p *player) newObject(kind kind, handle wire.Handle, x *deviceContext, pd *object, others ...*object) object {
	o := object{kind: kind, handle: handle, process: p.process, context: x, pd: pd, holds: others}
	if pd != nil {
		o.holds = append(o.holds, pd)
	}
	return o
}

func (o *object) claims() []claim {
	claims := []claim{on(o, existence, changes)}
	for _, held := range o.holds {
		claims = append(claims, on(held, existence, uses))
	}
	if o.context != nil {
		claims = append(claims, on(&o.context.object, existence, uses))
	}
	return claims
}

// bring has the op create a thing.
func (p *player) bring(t thing, op *wire.Op, then func(*wire.Result)) bool {
	p.claim(t.base().claims()...)
	p.attempt(op, func() { p.enter(t) }, then)
	return true
}

func (p *player) enter(t thing) {
	o := t.base()
	p.objects[o.handle], p.made = t, append(p.made, t)
	p.live++
	for _, held := range o.holds {
		held.users++
	}
	if o.context != nil {
		o.context.pins++
	}
	switch t := t.(type) {
	case *qp:
		p.liveQPs++
		p.totals.QPs++
		p.totals.MostLiveQPs = max(p.totals.MostLiveQPs, p.liveQPs)
		if t.context.device.Advertises(wire.FeatureDCA) {
			t.context.watched = append(t.context.watched, t)
		}
	case *cq:
		p.cqs = append(p.cqs, t)
	case *mr:
		p.registrations++
	}
}

func (o *object) letGo() {
	for _, held := range o.holds {
		held.users--
	}
	o.holds = nil
}

func (p *player) remove(t thing) {
	o := t.base()
	o.gone = true
	p.live--
	if o.letGo(); o.context != nil {
		o.context.pins--
	}
	switch t := t.(type) {
	case *deviceContext:
		p.contexts = slices.DeleteFunc(p.contexts, func(x *deviceContext) bool { return x == t })
	case *qp:
		p.liveQPs--
		p.depart(t)
	case *srq:
		p.dropReceives(&t.queue)
	case *pool:
		t.pd.pins--
	}
}

func (p *player) create(op *wire.Op) bool {
	handle := op.GetHandle()
	switch verb := op.GetVerb().(type) {
	case *wire.Op_Open:
		return p.open(op)
	case *wire.Op_CreateSrq:
		return p.createSRQ(op)
	case *wire.Op_CreateQp:
		return p.createQP(op)
	case *wire.Op_CreatePool:
		return p.createPool(op)
	case *wire.Op_AllocPd:
		x := find[*deviceContext](p, verb.AllocPd.GetContext())
		return x != nil && p.bring(new(p.newObject(pdKind, handle, x, nil)), op, nil)
	case *wire.Op_OpenXrcd:
		x := find[*deviceContext](p, verb.OpenXrcd.GetContext())
		return x != nil && x.device.Advertises(wire.FeatureXRC) &&
			p.bring(new(p.newObject(xrcdKind, handle, x, nil)), op, nil)
	case *wire.Op_CreateCq:
		x := find[*deviceContext](p, verb.CreateCq.GetContext())
		return x != nil && verb.CreateCq.GetVector() < x.device.GetCompletionVectors() &&
			p.bring(&cq{object: p.newObject(cqKind, handle, x, nil), entries: verb.CreateCq.GetEntries()}, op, nil)
	case *wire.Op_CreateAh:
		pd := p.findPlain(pdKind, verb.CreateAh.GetPd())
		return pd != nil && p.bring(new(p.newObject(ahKind, handle, pd.context, pd)),
			wire.On(handle, &wire.CreateAh{Pd: pd.handle, Address: pd.context.device.GetAddress()}), nil)
	case *wire.Op_RegMr:
		pd := p.findPlain(pdKind, verb.RegMr.GetPd())
		return pd != nil &&
			p.bring(&mr{object: p.newObject(mrKind, handle, pd.context, pd), length: verb.RegMr.GetLength()}, op, nil)
	}
	return false
}

func (p *player) open(op *wire.Op) bool {
	asked := op.GetOpen().GetDca()
	if op.GetShortage() != nil || (asked != nil && !p.lab.Info().Device.Advertises(wire.FeatureDCA)) {
		return false
	}
	x := &deviceContext{object: p.newObject(contextKind, op.GetHandle(), nil, nil)}
	if asked != nil && (asked.UnitBytes == nil || asked.GetUnitBytes() > 0) {
		x.dca = asked
	}
	p.catchUp()
	p.bring(x, wire.On(x.handle,
		&wire.Open{Device: p.lab.Info().Device.GetName(), Dca: asked}), func(result *wire.Result) {
		x.device = result.GetDevice()
	})
	p.contexts = append(p.contexts, x)
	p.flush()
	p.checkCapabilities(x)
	return true
}

func (p *player) destroy(handle wire.Handle) bool {
	t := find[thing](p, handle)
	if t == nil {
		return false
	}
	o, op := t.base(), wire.On(handle, &wire.Destroy{})
	switch {
	case o.users > 0 && len(o.heldEvents) == 0:
		p.refuse("destroy_"+string(o.kind)+" of one in use", op)
		return true
	case o.users > 0, o.pins > 0:
		return false
	}
	if o.kind == srqKind && len(p.departed) > 0 {
		// Its receives may yet be among their completions.
		p.bury()
	}
	claims := o.claims()
	if q, isQP := t.(*qp); isQP {
		p.quietSenders(q, "")
		claims = append(claims, on(o, condition, changes), claim{aspect{0, numbers}, frees})
	}
	p.claim(claims...)
	if len(o.heldEvents) > 0 {
		p.catchUp()
		p.remove(t)
		p.destroyUnderEvents(o)
	} else {
		p.remove(t)
		p.must("destroy_"+string(o.kind), op, nil)
	}
	return true
}

func (p *player) deregister(op *wire.Op) bool {
	m := find[*mr](p, op.GetHandle())
	if m == nil || m.stale || m.pins > 0 {
		return false
	}
	p.catchUp()
	m.letGo()
	m.stale, m.staleAt = true, p.registrations
	p.must(op.Name(), op, nil)
	return true
}

// resizeCQ takes one refusal only: that of a driver which lacks the verb.
func (p *player) resizeCQ(op *wire.Op) bool {
	q, entries := find[*cq](p, op.GetHandle()), op.GetResizeCq().GetEntries()
	if q == nil || entries < max(q.load, 1) {
		return false
	}
	p.claim(on(&q.object, existence, uses), on(&q.object, condition, changes))
	q.entries = min(q.entries, entries)
	q.resizes++
	nth := q.resizes
	resize := p.sure(p.process, op.Name(), op, func(*wire.Result) {
		if nth == q.resizes {
			q.entries = entries
		}
	})
	demand := resize.judge
	resize.op.StopOnFailure, resize.judge = false, func(result *wire.Result) {
		if !result.ShowsLack(p.lab.Info().Profile.CqResize) {
			demand(result)
		}
	}
	p.add(resize)
	return true
}
