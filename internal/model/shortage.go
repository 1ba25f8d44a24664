package model

import (
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func (s stack) Withhold(shortage *wire.Shortage) (func() error, error) {
	s.shortage = proto.CloneOf(shortage)
	return func() error { s.shortage = nil; return nil }, nil
}

// Malloc stands for one allocation in the library, and reports whether it succeeds.
func (p *Process) Malloc() bool {
	left, short := p.shortage.GetOf().(*wire.Shortage_Mallocs)
	if !short {
		return true
	}
	if left.Mallocs == 0 {
		p.shortage = nil // Only one fails.
		return false
	}
	left.Mallocs--
	return true
}

// Charge asks the rdma cgroup for one more object.
func (p *Process) Charge() bool {
	left, short := p.shortage.GetOf().(*wire.Shortage_Objects)
	if !short {
		return true
	}
	if left.Objects == 0 {
		return false
	}
	left.Objects--
	return true
}

// Pin locks memory, unless that would pass RLIMIT_MEMLOCK.
func (p *Process) Pin(bytes uint64) bool {
	if limit, short := p.shortage.GetOf().(*wire.Shortage_LockableBytes); short && bytes > 0 && p.Pinned+bytes > limit.LockableBytes {
		return false
	}
	p.Pinned, p.PinnedBytes = p.Pinned+bytes, p.PinnedBytes+int64(bytes)
	return true
}

// Unpin undoes Pin.
func (p *Process) Unpin(bytes uint64) {
	p.Pinned, p.PinnedBytes = p.Pinned-bytes, p.PinnedBytes-int64(bytes)
}
