package nic

import (
	"errors"
	"io"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Memory is what a region maps, from offset 0.
type Memory interface {
	io.ReaderAt
	io.WriterAt
}

// A Region is registered memory.
type Region struct {
	PD uint32
	// Access is a mask of [wire.Access] bits.
	Access          uint32
	Address, Length uint64
	Memory          Memory
	// A Window grants only remote access. QP, unless 0, is the only one that it serves.
	Window bool
	QP     uint32
	// Invalidated, if set, lets a request invalidate the key, and is told when one has.
	Invalidated func()
}

// A user is on whose behalf a key is checked.
type user struct{ pd, qp uint32 }

func (q *QP) user() user { return user{q.PD, q.Number} }

// Allows reports whether the region has a right.
func (r Region) Allows(access wire.Access) bool { return r.Access&uint32(access) == uint32(access) }

func (r Region) serves(by user) bool { return r.PD == by.pd && (r.QP == 0 || r.QP == by.qp) }

func (r Region) covers(address, length uint64) bool {
	offset := address - r.Address // An address below the region wraps past its end.
	return offset <= r.Length && length <= r.Length-offset
}

// Register makes a key valid.
func (n *NIC) Register(key uint32, region Region) { n.regions[key] = region }

// Deregister makes a key invalid, also for requests that have begun.
func (n *NIC) Deregister(key uint32) { delete(n.regions, key) }

// resolve returns the memory and offset of an entry, or nil if its key does not
// allow this access.
func (n *NIC) resolve(by user, entry Entry, access wire.Access) (Memory, int64) {
	region, ok := n.regions[entry.Key]
	if !ok || !region.serves(by) || !region.Allows(access) ||
		(region.Window && access <= wire.Access_LOCAL_WRITE) || !region.covers(entry.Address, uint64(entry.Length)) {
		return nil, 0
	}
	return region.Memory, int64(entry.Address - region.Address)
}

// Gather fills data from local entries, for a request that the owner performs.
func (n *NIC) Gather(pd uint32, entries []Entry, data []byte) bool {
	return n.gather(user{pd: pd}, entries, wire.Access_LOCAL_READ, 0, data) == nil
}

// gather fills data from the entries, starting offset bytes into them.
func (n *NIC) gather(by user, entries []Entry, access wire.Access, offset uint64, data []byte) error {
	return n.transfer(by, entries, access, offset, data, Memory.ReadAt)
}

// scatter writes data to the entries, starting offset bytes into them.
func (n *NIC) scatter(by user, entries []Entry, access wire.Access, offset uint64, data []byte) error {
	return n.transfer(by, entries, access, offset, data, Memory.WriteAt)
}

// place is scatter for local entries. For data that the completion will carry, it only checks their keys.
func (n *NIC) place(by user, entries []Entry, offset uint64, data []byte, inCompletion bool) error {
	move := Memory.WriteAt
	if inCompletion {
		move = func(Memory, []byte, int64) (int, error) { return 0, nil }
	}
	return n.transfer(by, entries, wire.Access_LOCAL_WRITE, offset, data, move)
}

var errDenied = errors.New("no key allows the access")

// transfer checks the key of each entry that it touches, for the entry's whole length.
func (n *NIC) transfer(by user, entries []Entry, access wire.Access, offset uint64, data []byte,
	move func(Memory, []byte, int64) (int, error)) error {
	for _, entry := range entries {
		if len(data) == 0 {
			break
		}
		length := uint64(entry.Length)
		if offset >= length {
			offset -= length
			continue
		}
		memory, start := n.resolve(by, entry, access)
		if memory == nil {
			return errDenied
		}
		part := min(length-offset, uint64(len(data)))
		if _, err := move(memory, data[:part], start+int64(offset)); err != nil {
			return err
		}
		offset, data = 0, data[part:]
	}
	if len(data) > 0 {
		return errDenied
	}
	return nil
}
