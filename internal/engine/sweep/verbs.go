package sweep

import (
	"math"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Verb is one call that is swept, with the objects around it.
type Verb struct {
	// Name is a family such as "create-qp", and perhaps a variant: "create-qp/rc-srq".
	Name string

	shape shape
	needs []string
	// optional is for what a driver may lack without saying so. It then refuses the call.
	optional bool
	// prepare queues what comes before the call.
	prepare func(*stage) call
	// request is set in place of prepare, for a work request that is swept on its way.
	request *wire.Opcode
}

// A call is the op under test, and what to do after it.
type call struct {
	op *wire.Op
	// intact, if set, shows that the objects involved still work after a refusal.
	intact func()
	// use shows that the op has done its work. If it is nil, a message is carried.
	use func()
	// misuses are ways to spoil the op's arguments.
	misuses []misuse
}

type misuse struct {
	name  string
	spoil func(*wire.Op)
	// forbidden says that every driver must refuse it.
	forbidden bool
}

// Family is the name without the variant.
func (v Verb) Family() string {
	return report.FamilyOf(v.Name)
}

// Matches reports whether a name means this verb, or a group that has it.
func (v Verb) Matches(name string) bool { return report.Covers(name, v.Name) }

// Verbs lists all. None has a use, before its call, for a kind of object or a
// transition that comes later, so after a reload each meets the driver's first use.
func Verbs() []Verb {
	verbs := slices.Concat(creates(), qpCreates(), transitions(), queueVerbs(), trafficVerbs(), destroys())
	for i, verb := range verbs {
		if verb.shape.transport == wire.QpType_RC {
			verbs[i].needs = append(slices.Clip(verb.needs), wire.FeatureRC)
		}
	}
	return verbs
}

var (
	plain   = shape{transport: wire.QpType_RC}
	withSRQ = shape{transport: wire.QpType_RC, hasSRQ: true}
	withAH  = shape{transport: wire.QpType_UD}

	needsSRQ = []string{wire.FeatureSRQ}
	needsXRC = []string{wire.FeatureXRC}
)

// nowhere is an address that no port has, and for which nothing is sent.
func nowhere() *wire.Address { return &wire.Address{Gid: make([]byte, 16)} }

func creates() []Verb {
	open := func(s *stage) call { return call{op: s.creating(&s.context, s.open())} }
	regMR := func(bytes uint64) func(*stage) call {
		return func(s *stage) call {
			s.mrBytes = bytes
			return call{op: s.creating(&s.mr, s.regMR()), misuses: []misuse{
				{"remote write without local write", func(op *wire.Op) {
					op.GetRegMr().Access = uint32(wire.Access_REMOTE_WRITE)
				}, true},
			}}
		}
	}
	createCQ := func(entries uint32) func(*stage) call {
		return func(s *stage) call {
			return call{op: s.creating(&s.cq, &wire.CreateCq{Context: s.theContext(), Entries: entries}),
				misuses: append(
					s.oversizedCQs(func(op *wire.Op, entries uint32) { op.GetCreateCq().Entries = entries }),
					misuse{"a vector past the last", func(op *wire.Op) {
						op.GetCreateCq().Vector = s.lab.Info().Device.GetCompletionVectors()
					}, true},
				)}
		}
	}
	createSRQ := func(s *stage, create *wire.CreateSrq) call {
		create.Pd, create.Attr = s.thePD(), srqAttr()
		device := s.lab.Info().Device
		return call{op: s.creating(&s.srq, create), use: func() { s.querySRQ(srqDepth); s.carry() }, misuses: []misuse{
			{"max_wr past the limit", func(op *wire.Op) {
				op.GetCreateSrq().Attr.MaxWr = device.GetMaxSrqWr() + 1
			}, true},
			{"max_sge past the limit", func(op *wire.Op) {
				op.GetCreateSrq().Attr.MaxSge = device.GetMaxSrqSge() + 1
			}, true},
		}}
	}
	// Large ones span more than one page table, and more than one level of a driver's own.
	const largeRegion, largeCQ = 2<<20 + 2*pageBytes, 1<<15 - 1
	return []Verb{
		{Name: "open/plain", shape: plain, prepare: open},
		{Name: "open/dca", shape: shape{transport: wire.QpType_RC, dca: true},
			needs: []string{wire.FeatureDCA}, prepare: open},
		{Name: "alloc-pd", shape: plain, prepare: func(s *stage) call {
			return call{op: s.creating(&s.pd, s.allocPD())}
		}},
		{Name: "open-xrcd", shape: plain, needs: needsXRC, prepare: func(s *stage) call {
			return call{op: s.creating(&s.xrcd, s.openXRCD())}
		}},
		{Name: "reg-mr/small", shape: plain, prepare: regMR(pageBytes)},
		{Name: "reg-mr/large", shape: plain, prepare: regMR(largeRegion)},
		{Name: "create-cq/small", shape: plain, prepare: createCQ(cqDepth)},
		{Name: "create-cq/large", shape: plain, prepare: createCQ(largeCQ)},
		{Name: "create-ah", shape: withAH, prepare: func(s *stage) call {
			return call{op: s.creating(&s.ah, s.createAH()), misuses: []misuse{
				{"an address that does not resolve", func(op *wire.Op) { op.GetCreateAh().Address = nowhere() }, false},
			}}
		}},
		{Name: "create-srq/basic", shape: withSRQ, needs: needsSRQ, prepare: func(s *stage) call {
			return createSRQ(s, &wire.CreateSrq{})
		}},
		{Name: "create-srq/xrc", shape: shape{transport: wire.QpType_XRC_RECV}, needs: needsXRC,
			prepare: func(s *stage) call {
				return createSRQ(s, &wire.CreateSrq{Type: wire.SrqType_XRC.Enum(), Xrcd: s.theXRCD(), Cq: s.theCQ()})
			}},
	}
}

// initPool returns the op that fills a new pool. The stage takes one of its SRQs.
func (s *stage) initPool() *wire.Op {
	pd, pool := s.thePD(), s.newHandle()
	s.must(wire.On(pool, &wire.CreatePool{Pd: pd}))
	return wire.On(pool, &wire.PoolInit{Srqs: s.namePooledSRQs(), Attr: srqAttr()})
}

func (s *stage) namePooledSRQs() []wire.Handle {
	s.srq = s.newHandle()
	return []wire.Handle{s.newHandle(), s.srq, s.newHandle()}
}

func queueVerbs() []Verb {
	const waiting = srqDepth - 1
	// inService gives an SRQ whose ring has moved on, and that holds receives.
	inService := func(s *stage, modify *wire.ModifySrq) call {
		s.carry()
		s.stock(waiting)
		return call{op: wire.On(s.srq, modify), intact: func() {
			s.querySRQ(srqDepth)
			s.carry()
			s.stock(waiting)
		}}
	}
	return []Verb{
		{Name: "resize-srq", shape: withSRQ, needs: []string{wire.FeatureSRQResize}, prepare: func(s *stage) call {
			const grown = slots - 1
			c := inService(s, &wire.ModifySrq{MaxWr: new(uint32(grown))})
			c.use = func() {
				s.querySRQ(grown)
				s.stock(grown)
				s.carry()
			}
			c.misuses = []misuse{
				{"max_wr past the limit", func(op *wire.Op) {
					*op.GetModifySrq().MaxWr = s.lab.Info().Device.GetMaxSrqWr() + 1
				}, true},
			}
			if s.lab.Info().Profile.SrqResizeTooSmall != nil {
				c.misuses = append(c.misuses, misuse{"less room than is in use", func(op *wire.Op) {
					*op.GetModifySrq().MaxWr = 1
				}, false})
			}
			return c
		}},
		{Name: "resize-cq", shape: shape{transport: wire.QpType_RC, receives: slots}, optional: true,
			prepare: resizeCQ},
		{Name: "arm-srq", shape: withSRQ, needs: needsSRQ, prepare: func(s *stage) call {
			c := inService(s, &wire.ModifySrq{Limit: new(uint32(waiting - 1))})
			c.use = func() {
				s.carry()
				s.carry()
				s.check("get_event", wire.On(s.context, &wire.GetEvent{TimeoutNs: s.patience()}),
					func(result *wire.Result) string {
						return unless(result.GetEvent().GetType() == wire.EventType_SRQ_LIMIT_REACHED,
							"the limit event is not raised")
					})
			}
			c.misuses = []misuse{
				{"a limit past the depth", func(op *wire.Op) {
					*op.GetModifySrq().Limit = s.lab.Info().Device.GetMaxSrqWr() + 1
				}, true},
			}
			return c
		}},
		{Name: "query-srq", shape: withSRQ, needs: needsSRQ, prepare: func(s *stage) call {
			return call{op: wire.On(s.theSRQ(), &wire.QuerySrq{})}
		}},
		{Name: "query-qp", shape: plain, prepare: func(s *stage) call {
			s.bringTo(wire.QpState_RTS)
			return call{op: wire.On(s.qp, &wire.QueryQp{})}
		}},
		{Name: "pool-init", shape: withSRQ, needs: needsSRQ, prepare: func(s *stage) call {
			op := s.initPool()
			return call{op: op, intact: func() {
				s.check("query_pool", wire.On(op.GetHandle(), &wire.QueryPool{}), func(result *wire.Result) string {
					return unless(len(result.GetPool().GetFree()) == 0, "the pool keeps some SRQs")
				})
				// An SRQ that was leaked still has its handle.
				op.GetPoolInit().Srqs = s.namePooledSRQs()
			}}
		}},
	}
}

// resizeCQ shows the new room by a flush of more receives than the old could have held.
func resizeCQ(s *stage) call {
	s.carry()
	// The pause keeps the poll from making room as the flush goes.
	return call{op: wire.On(s.cq, &wire.ResizeCq{Entries: 2 * slots}), intact: s.carry, use: func() {
		s.stock(slots)
		s.must(wire.On(s.qp, &wire.ModifyQp{State: wire.QpState_ERR}),
			wire.On(0, &wire.Sleep{Ns: int64(s.lab.Info().Scale(time.Millisecond))}))
		s.check("poll", wire.On(s.cq, &wire.Poll{Count: slots, TimeoutNs: s.patience()}),
			func(result *wire.Result) string {
				return unless(len(result.GetCompletions().GetEntries()) == slots, "the CQ is too small")
			})
	}, misuses: s.oversizedCQs(func(op *wire.Op, entries uint32) { op.GetResizeCq().Entries = entries })}
}

// oversizedCQs goes just past the limit only if that is exact, since a provider may else allocate all of such a CQ.
func (s *stage) oversizedCQs(set func(op *wire.Op, entries uint32)) []misuse {
	misuses := []misuse{{"too many entries", func(op *wire.Op) { set(op, math.MaxInt32) }, true}}
	if s.lab.Info().Profile.GetLimitsAreExact() {
		misuses = append(misuses, misuse{"entries past the limit", func(op *wire.Op) {
			set(op, s.lab.Info().Device.GetMaxCqe()+1)
		}, true})
	}
	return misuses
}

// destroying destroys an object that has carried a message, after all that is younger.
func destroying(object func(*stage) wire.Handle) func(*stage) call {
	return func(s *stage) call {
		handle := object(s)
		s.carry()
		s.destroyDownTo(slices.IndexFunc(s.undo, func(op *wire.Op) bool { return op.GetHandle() == handle }) + 1)
		return call{op: wire.On(handle, &wire.Destroy{}), use: func() {}}
	}
}

func destroys() []Verb {
	verbs := []Verb{
		{Name: "close", shape: plain, prepare: destroying((*stage).theContext)},
		{Name: "dealloc-pd", shape: plain, prepare: destroying((*stage).thePD)},
		{Name: "close-xrcd", shape: plain, needs: needsXRC, prepare: destroying((*stage).theXRCD)},
		{Name: "dereg-mr", shape: plain, prepare: destroying((*stage).theMR)},
		{Name: "destroy-cq", shape: plain, prepare: destroying((*stage).theCQ)},
		{Name: "destroy-ah", shape: withAH, prepare: destroying((*stage).theAH)},
		{Name: "destroy-srq", shape: withSRQ, needs: needsSRQ, prepare: destroying((*stage).theSRQ)},
		{Name: "pool-destroy", shape: withSRQ, needs: needsSRQ, prepare: func(s *stage) call {
			init := s.initPool()
			s.must(init)
			return call{op: wire.On(init.GetHandle(), &wire.PoolDestroy{}), use: func() {}}
		}},
	}
	return append(verbs, forEachQP("destroy-qp", "", destroying((*stage).theQP))...)
}
