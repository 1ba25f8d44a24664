// Package pool has the reference SRQ pool, and serves the pool ops on any stack.
package pool

import (
	"slices"
	"sync"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Pool lends out SRQs of one PD, as rules POOL-1 to POOL-9 describe. Its
// methods are called from several threads at once.
type Pool interface {
	// Init adds an SRQ under each handle, or none if one cannot be created.
	Init(srqs []wire.Handle, attr *wire.SrqAttr) wire.Errno
	// Get borrows an SRQ, if one is free.
	Get() (srq wire.Handle, ok bool)
	// Put takes back a borrowed SRQ, and refuses any other.
	Put(srq wire.Handle) wire.Errno
	// Destroy destroys the free SRQs. It keeps any that the driver will not
	// destroy, and returns the driver's error.
	Destroy() wire.Errno
	// State lists the SRQs.
	State() *wire.Pool
}

// SRQs creates and destroys the driver's SRQs on a pool's PD.
type SRQs interface {
	Create(srq wire.Handle, attr *wire.SrqAttr) wire.Errno
	Destroy(srq wire.Handle) wire.Errno
}

type referencePool struct {
	driver SRQs
	// mutex is never held across a call to the driver, so that Get never waits.
	mutex    sync.Mutex
	free     []wire.Handle
	borrowed []wire.Handle
}

// NewReference returns the pool that a plugin gets unless it brings its own.
func NewReference(driver SRQs) Pool { return &referencePool{driver: driver} }

func (p *referencePool) Init(srqs []wire.Handle, attr *wire.SrqAttr) wire.Errno {
	for i, srq := range srqs {
		if errno := p.driver.Create(srq, attr); errno != wire.Errno_OK {
			p.destroyOrKeep(srqs[:i])
			return errno
		}
	}
	p.add(srqs...)
	return wire.Errno_OK
}

func (p *referencePool) add(srqs ...wire.Handle) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.free = append(p.free, srqs...)
}

func (p *referencePool) Get() (wire.Handle, bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.free) == 0 {
		return 0, false
	}
	srq := p.free[0]
	p.free, p.borrowed = p.free[1:], append(p.borrowed, srq)
	return srq, true
}

func (p *referencePool) Put(srq wire.Handle) wire.Errno {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	index := slices.Index(p.borrowed, srq)
	if index < 0 {
		return wire.Errno_EINVAL
	}
	p.free, p.borrowed = slices.Insert(p.free, 0, srq), slices.Delete(p.borrowed, index, index+1)
	return wire.Errno_OK
}

func (p *referencePool) Destroy() wire.Errno {
	p.mutex.Lock()
	free := p.free
	p.free = nil
	p.mutex.Unlock()
	return p.destroyOrKeep(free)
}

func (p *referencePool) destroyOrKeep(srqs []wire.Handle) (last wire.Errno) {
	for _, srq := range srqs {
		if errno := p.driver.Destroy(srq); errno != wire.Errno_OK {
			p.add(srq)
			last = errno
		}
	}
	return last
}

func (p *referencePool) State() *wire.Pool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return &wire.Pool{Free: slices.Clone(p.free), Borrowed: slices.Clone(p.borrowed)}
}
