package sweep

import "github.com/rdmacheck/rdmacheck/harness/wire"

// An SRQ in service has so many receives waiting.
const srqDepth, waiting = 4, 3

var withSRQ = qpKind{with: wire.FeatureSRQ}

var srqVerbs = subject{
	creates: []Verb{
		{Name: "create-srq/basic", qp: withSRQ, prepare: createSRQ},
		{Name: "create-srq/xrc", qp: qpKind{wire.QpType_XRC_RECV, wire.FeatureXRC}, prepare: createSRQ},
	},
	uses: []Verb{
		{Name: "resize-srq", qp: withSRQ, needs: wire.FeatureSRQResize, prepare: resizeSRQ},
		{Name: "arm-srq", qp: withSRQ, prepare: armSRQ},
		{Name: "query-srq", qp: withSRQ, prepare: func(f *fixture) call {
			return call{op: wire.On(f.srq(), &wire.QuerySrq{})}
		}},
		{Name: "pool-init", qp: withSRQ, prepare: initPool},
	},
	destroys: []Verb{
		{Name: "destroy-srq", qp: withSRQ, prepare: destroying((*fixture).srq)},
		{Name: "pool-destroy", qp: withSRQ, prepare: func(f *fixture) call {
			f.must(initPool(f).op)
			return call{op: wire.On(f.pool(), &wire.PoolDestroy{})}
		}},
	},
}

func (f *fixture) srq() wire.Handle  { return f.the(&wire.CreateSrq{Pd: f.pd(), Attr: srqAttr()}) }
func (f *fixture) pool() wire.Handle { return f.the(&wire.CreatePool{Pd: f.pd()}) }

func srqAttr() *wire.SrqAttr { return &wire.SrqAttr{MaxWr: srqDepth, MaxSge: 1} }

func createSRQ(f *fixture) call {
	create := &wire.CreateSrq{Attr: srqAttr()}
	if f.isXRC() {
		create.Type, create.Xrcd, create.Cq = wire.SrqType_XRC.Enum(), f.xrcd(), f.cq()
	}
	create.Pd = f.pd()
	return call{op: f.making(create), use: func() { f.useSRQ(srqDepth, 0) }, bad: []badArgument{
		{"max_wr past the limit", true, func() { create.Attr.MaxWr = f.Device.GetMaxSrqWr() + 1 }},
		{"max_sge past the limit", true, func() { create.Attr.MaxSge = f.Device.GetMaxSrqSge() + 1 }},
	}}
}

// useSRQ shows that the SRQ has its depth, and takes a message with so many receives posted.
func (f *fixture) useSRQ(depth uint32, receives uint64) {
	f.expect(wire.On(f.srq(), &wire.QuerySrq{}), "the SRQ is too small",
		func(r *wire.Result) bool { return r.GetSrq().GetMaxWr() >= depth })
	f.postReceives(receives)
	f.sendMessage()
}

// modifySRQ acts on an SRQ whose ring has moved on, and that holds receives.
func (f *fixture) modifySRQ(modify *wire.ModifySrq) call {
	f.sendMessage()
	f.postReceives(waiting)
	return call{op: wire.On(f.srq(), modify), intact: func(*wire.Op) {
		f.useSRQ(srqDepth, 0)
		f.postReceives(waiting)
	}}
}

func resizeSRQ(f *fixture) call {
	const grown = slots - 1
	depth := uint32(grown)
	c := f.modifySRQ(&wire.ModifySrq{MaxWr: &depth})
	c.use = func() { f.useSRQ(grown, grown) }
	c.bad = []badArgument{{"max_wr past the limit", true, func() { depth = f.Device.GetMaxSrqWr() + 1 }}}
	if f.Profile.SrqResizeTooSmall != nil {
		c.bad = append(c.bad, badArgument{"less room than is in use", false, func() { depth = 1 }})
	}
	return c
}

func armSRQ(f *fixture) call {
	limit := uint32(waiting - 1)
	c := f.modifySRQ(&wire.ModifySrq{Limit: &limit})
	c.use = func() {
		f.sendMessage()
		f.sendMessage()
		f.expect(wire.On(f.context(), &wire.GetEvent{TimeoutNs: f.patience()}), "the limit event is not raised",
			func(r *wire.Result) bool { return r.GetEvent().GetType() == wire.EventType_SRQ_LIMIT_REACHED })
	}
	c.bad = []badArgument{{"a limit past the depth", true, func() { limit = f.Device.GetMaxSrqWr() + 1 }}}
	return c
}

// initPool fills a new pool. The fixture takes one of its SRQs.
func initPool(f *fixture) call {
	newSRQs := func() []wire.Handle {
		f.handles[wire.Object_SRQ] = f.newHandle()
		return []wire.Handle{f.newHandle(), f.handles[wire.Object_SRQ], f.newHandle()}
	}
	return call{op: wire.On(f.pool(), &wire.PoolInit{Srqs: newSRQs(), Attr: srqAttr()}), intact: func(retry *wire.Op) {
		f.expect(wire.On(f.pool(), &wire.QueryPool{}), "the pool keeps some SRQs",
			func(r *wire.Result) bool { return len(r.GetPool().GetFree()) == 0 })
		// An SRQ that was leaked still has its handle.
		retry.GetPoolInit().Srqs = newSRQs()
	}}
}
