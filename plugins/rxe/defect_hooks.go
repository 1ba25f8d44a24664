package main

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pool"
)

// An alteredPool has a field for each method, which starts as the embedded pool's own.
type alteredPool struct {
	pool.Pool
	driver  *alteredSRQs
	init    func([]wire.Handle, *wire.SrqAttr) wire.Errno
	get     func() (wire.Handle, bool)
	put     func(wire.Handle) wire.Errno
	destroy func() wire.Errno
}

func (p *alteredPool) Init(srqs []wire.Handle, a *wire.SrqAttr) wire.Errno { return p.init(srqs, a) }
func (p *alteredPool) Get() (wire.Handle, bool)                            { return p.get() }
func (p *alteredPool) Put(srq wire.Handle) wire.Errno                      { return p.put(srq) }
func (p *alteredPool) Destroy() wire.Errno                                 { return p.destroy() }

// alteredSRQs does the same for the destroys that a pool makes.
type alteredSRQs struct {
	pool.SRQs
	destroy func(wire.Handle) wire.Errno
}

func (s *alteredSRQs) Destroy(srq wire.Handle) wire.Errno { return s.destroy(srq) }

func inEachPool(alter func(*alteredPool)) func(*model.Machine) {
	return func(m *model.Machine) {
		newPool := m.NewPool
		m.NewPool = func(srqs pool.SRQs) pool.Pool {
			driver := &alteredSRQs{srqs, srqs.Destroy}
			correct := newPool(driver)
			p := &alteredPool{correct, driver, correct.Init, correct.Get, correct.Put, correct.Destroy}
			alter(p)
			return p
		}
	}
}
