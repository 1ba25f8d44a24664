package model

import (
	"errors"
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pattern"
)

// An MR is a memory region.
type MR struct {
	Object
	// Region is what the NIC was given under the MR's key.
	Region nic.Region
	memory []byte
}

func (c *Call) regMR(reg *wire.RegMr) *wire.Result {
	pd := c.findDomain(KindPD, reg.GetPd())
	if reg.GetLength() == 0 || reg.GetLength() > maxRegion {
		c.refuse(fmt.Errorf("the model maps from 1 byte to %d MiB, and not %d bytes", maxRegion>>20, reg.GetLength()))
	}
	if c.err != nil {
		return nil
	}
	const writes = uint32(wire.Access_REMOTE_WRITE | wire.Access_REMOTE_ATOMIC)
	if reg.GetAccess()&writes != 0 && reg.GetAccess()&uint32(wire.Access_LOCAL_WRITE) == 0 {
		return Null(wire.Errno_EINVAL)
	}
	mr := &MR{Object: c.newObject(KindMR, pd.Context, &pd.Object)}
	mr.Bytes = WholePages(reg.GetLength())
	if errno := c.admit(mr); errno != wire.Errno_OK {
		return Null(errno)
	}
	mr.Region = nic.Region{PD: pd.Number, Access: reg.GetAccess(), Address: c.nextAddress,
		Length: reg.GetLength(), Memory: mr}
	c.nextAddress += mr.Bytes + PageBytes
	c.NIC.Register(mr.Key, mr.Region)
	return &wire.Result{Address: mr.Region.Address, Value: &wire.Result_Key{Key: mr.Key}}
}

func (m *MR) unplug(c *Call) { c.NIC.Deregister(m.Key) }

func (c *Call) deregMR() *wire.Result {
	mr := find[*MR](c, c.Op.GetHandle())
	if c.err != nil {
		return nil
	}
	c.Ioctls++
	c.remove(mr)
	return &wire.Result{}
}

// contents are allocated when they are first touched.
func (m *MR) contents() []byte {
	if m.memory == nil {
		m.memory = make([]byte, m.Region.Length)
	}
	return m.memory
}

var errLost = errors.New("the region's context has gone")

// ReadAt is the device reading the region.
func (m *MR) ReadAt(data []byte, offset int64) (int, error) {
	if m.Lost {
		return 0, errLost
	}
	return copy(data, m.contents()[offset:]), nil
}

// WriteAt is the device writing the region.
func (m *MR) WriteAt(data []byte, offset int64) (int, error) {
	if m.Lost {
		return 0, errLost
	}
	return copy(m.contents()[offset:], data), nil
}

// entry does not check the span's bounds, since a spec may want the device to.
func (c *Call) entry(span *wire.Span) nic.Entry {
	mr := find[*MR](c, span.GetMr())
	if mr == nil {
		return nic.Entry{}
	}
	return nic.Entry{Address: mr.Region.Address + span.GetOffset(), Length: span.GetLength(),
		Key: mr.Key ^ span.GetKeyFlip()}
}

func (c *Call) entries(spans []*wire.Span) []nic.Entry {
	entries := make([]nic.Entry, len(spans))
	for i, span := range spans {
		entries[i] = c.entry(span)
	}
	return entries
}

func (c *Call) onMemory() (*wire.Result, error) {
	return pattern.Do(c.Op, func(handle wire.Handle) []byte {
		if mr := find[*MR](c, handle); mr != nil {
			return mr.contents()
		}
		return nil
	})
}
