package nic

import (
	"errors"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Part returns a window onto bytes of a region that is in the PD and has these rights. It reports false if there
// is none. The window has no rights yet, and its memory goes when the region does.
func (n *NIC) Part(pd, key uint32, address, length uint64, rights uint32) (Region, bool) {
	whole, ok := n.regions[key]
	ok = ok && !whole.Window && whole.PD == pd && whole.Access&rights == rights && whole.covers(address, length)
	return Region{PD: pd, Address: address, Length: length, Window: true,
		Memory: part{n, key, int64(address - whole.Address)}}, ok
}

// RightsToBind is what a region must have for a window with this access to be bound to it.
func RightsToBind(access uint32) uint32 {
	if access&uint32(wire.Access_REMOTE_WRITE|wire.Access_REMOTE_ATOMIC) != 0 {
		return uint32(wire.Access_MW_BIND | wire.Access_LOCAL_WRITE)
	}
	return uint32(wire.Access_MW_BIND)
}

type part struct {
	nic   *NIC
	key   uint32
	start int64
}

var errNoRegion = errors.New("the window's region is gone")

func (p part) ReadAt(data []byte, offset int64) (int, error) {
	return p.move(Memory.ReadAt, data, offset)
}

func (p part) WriteAt(data []byte, offset int64) (int, error) {
	return p.move(Memory.WriteAt, data, offset)
}

func (p part) move(move func(Memory, []byte, int64) (int, error), data []byte, offset int64) (int, error) {
	// A region may have been registered anew, and shorter, under the same key.
	whole, ok := p.nic.regions[p.key]
	if !ok || whole.Window || !whole.covers(whole.Address+uint64(p.start+offset), uint64(len(data))) {
		return 0, errNoRegion
	}
	return move(whole.Memory, data, p.start+offset)
}

// invalidate reports whether the QP may end the key.
func (q *QP) invalidate(key uint32) bool {
	region := q.nic.regions[key]
	if region.Invalidated == nil || !region.serves(q.user()) {
		return false
	}
	q.nic.Deregister(key)
	region.Invalidated()
	return true
}

func (q *QP) invalidateOwn(key uint32) wire.Status {
	if !q.invalidate(key) {
		return wire.Status_MW_BIND_ERR
	}
	return wire.Status_SUCCESS
}
