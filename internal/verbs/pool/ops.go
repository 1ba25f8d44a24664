package pool

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// poolStack serves the pool ops, and passes the others to the stack below.
type poolStack struct {
	executor.Stack
	newPool func(SRQs) Pool

	mutex sync.Mutex
	pools map[wire.Handle]*served
}

type served struct {
	Pool
	driver *driverSRQs
	// loans is guarded by the stack's mutex.
	loans map[wire.Handle]wire.Handle
}

// Over adds the pool ops to a stack.
func Over(below executor.Stack, newPool func(SRQs) Pool) executor.Stack {
	return &poolStack{Stack: below, newPool: newPool, pools: map[wire.Handle]*served{}}
}

func (s *poolStack) Do(op *wire.Op) (*wire.Result, error) {
	switch op.GetVerb().(type) {
	case *wire.Op_CreatePool:
		return s.create(op.GetHandle(), op.GetCreatePool().GetPd())
	case *wire.Op_Destroy:
		if s.forget(op.GetHandle()) {
			return &wire.Result{}, nil
		}
	case *wire.Op_PoolInit, *wire.Op_PoolGet, *wire.Op_PoolPut, *wire.Op_PoolDestroy, *wire.Op_QueryPool:
		s.mutex.Lock()
		p := s.pools[op.GetHandle()]
		s.mutex.Unlock()
		if p == nil {
			return nil, errors.New("no such pool")
		}
		return s.doOnPool(p, op), p.driver.takeMisuse()
	}
	return s.Stack.Do(op)
}

func (s *poolStack) create(handle, pd wire.Handle) (*wire.Result, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if handle == 0 || s.pools[handle] != nil {
		return nil, errors.New("the handle is not free")
	}
	driver := &driverSRQs{stack: s.Stack, pd: pd}
	s.pools[handle] = &served{Pool: s.newPool(driver), driver: driver, loans: map[wire.Handle]wire.Handle{}}
	return &wire.Result{}, nil
}

func (s *poolStack) forget(handle wire.Handle) (wasPool bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	_, wasPool = s.pools[handle]
	delete(s.pools, handle)
	return wasPool
}

func (s *poolStack) doOnPool(p *served, op *wire.Op) *wire.Result {
	errno := wire.Errno_OK
	switch verb := op.GetVerb().(type) {
	case *wire.Op_PoolGet:
		srq, ok := p.Get()
		if !ok {
			return &wire.Result{}
		}
		if loan := verb.PoolGet.GetLoan(); loan != 0 {
			s.mutex.Lock()
			defer s.mutex.Unlock()
			p.loans[loan] = srq
		}
		return &wire.Result{Value: &wire.Result_Borrowed{Borrowed: srq}}
	case *wire.Op_PoolPut:
		srq := verb.PoolPut.GetSrq()
		if loan := verb.PoolPut.GetLoan(); loan != 0 {
			srq = s.endLoan(p, loan)
			if srq == 0 {
				return &wire.Result{}
			}
		}
		return &wire.Result{Returned: int32(p.Put(srq))}
	case *wire.Op_PoolInit:
		errno = p.Init(verb.PoolInit.GetSrqs(), verb.PoolInit.GetAttr())
	case *wire.Op_PoolDestroy:
		errno = p.Destroy()
	}
	return &wire.Result{Returned: int32(errno), Value: &wire.Result_Pool{Pool: p.State()}}
}

func (s *poolStack) endLoan(p *served, loan wire.Handle) wire.Handle {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	srq := p.loans[loan]
	delete(p.loans, loan)
	return srq
}

// driverSRQs keeps a misused handle aside, so that it reaches the harness as an
// error and not as the driver's refusal.
type driverSRQs struct {
	stack executor.Stack
	pd    wire.Handle

	mutex  sync.Mutex
	misuse error
}

func (d *driverSRQs) Create(srq wire.Handle, attr *wire.SrqAttr) wire.Errno {
	return d.do(wire.On(srq, &wire.CreateSrq{Pd: d.pd, Attr: attr}))
}

func (d *driverSRQs) Destroy(srq wire.Handle) wire.Errno {
	return d.do(wire.On(srq, &wire.Destroy{}))
}

func (d *driverSRQs) do(op *wire.Op) wire.Errno {
	result, err := d.stack.Do(op)
	if err != nil {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.misuse = err
		return wire.Errno_EINVAL
	}
	if result.Failed() {
		// A driver that sets no error has still failed.
		return cmp.Or(result.Cause(), wire.Errno_EIO)
	}
	return wire.Errno_OK
}

func (d *driverSRQs) takeMisuse() (err error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	err, d.misuse = d.misuse, nil
	return err
}

// Loop leaves a round that names no pool to the stack below.
func (s *poolStack) Loop(round []*wire.Op) executor.Loop {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	below, ok := s.Stack.(executor.Looper)
	if !ok || slices.ContainsFunc(round, func(op *wire.Op) bool { return s.pools[op.GetHandle()] != nil }) {
		return nil
	}
	return below.Loop(round)
}
