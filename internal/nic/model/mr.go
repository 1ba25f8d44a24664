package model

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pattern"
)

var memoryVerbs = append(pattern.Cases(func(c *Call, handle wire.Handle) []byte {
	return find[*MR](c, handle).bytes()
}),
	ops.On((*Call).mapMemory), ops.On((*Call).regMR), ops.On((*Call).reregMR), ops.On((*Call).deregMR),
	ops.On((*Call).queryPinned))

// A memory is a mapping, whose contents are allocated when they are first touched.
type memory struct {
	Object
	address, length uint64
	contents        []byte
}

func (c *Call) newMemory(length uint64) *memory {
	if length == 0 || length > maxMapping {
		executor.Refuse(fmt.Errorf("the model maps from 1 byte to %d MiB, and not %d bytes", maxMapping>>20, length))
	}
	m := &memory{Object: Object{Kind: wire.Object_MEMORY}, address: c.nextAddress, length: length}
	c.nextAddress += WholePages(length) + PageBytes
	return m
}

func (c *Call) mapMemory(request *wire.MapMemory) *wire.Result {
	c.objects[c.Op.GetHandle()] = c.newMemory(request.GetLength())
	return &wire.Result{}
}

// An MR is a memory region.
type MR struct {
	Object
	// Region is what the NIC was given under the MR's key.
	Region nic.Region
	memory *memory
}

// place has the region be of some memory. Handle 0 is for new memory.
func (c *Call) place(mr *MR, handle wire.Handle, offset, length uint64) {
	if handle == 0 {
		mr.memory, offset = c.newMemory(length), 0
	} else {
		mr.memory = find[*memory](c, handle)
		pattern.CheckBounds(offset, length, mr.memory.length)
	}
	mr.Region.Address, mr.Region.Length = mr.memory.address+offset, length
	mr.Bytes = WholePages(offset%PageBytes + length)
}

func validAccess(access uint32) bool {
	const writes = uint32(wire.Access_REMOTE_WRITE | wire.Access_REMOTE_ATOMIC)
	return access&writes == 0 || access&uint32(wire.Access_LOCAL_WRITE) != 0
}

func (c *Call) regMR(reg *wire.RegMr) *wire.Result {
	pd := c.findDomain(wire.Object_PD, reg.GetPd())
	mr := &MR{Object: c.newObject(wire.Object_MR, pd.Context, &pd.Object)}
	mr.Region = nic.Region{PD: pd.Number, Access: reg.GetAccess(), Memory: mr}
	c.place(mr, reg.GetMemory(), reg.GetOffset(), reg.GetLength())
	if !validAccess(reg.GetAccess()) {
		return Null(wire.Errno_EINVAL)
	}
	if errno := c.admit(mr); errno != wire.Errno_OK {
		return Null(errno)
	}
	return c.register(mr)
}

// reregMR keeps the key, and pins new memory before it lets go of the old.
func (c *Call) reregMR(rereg *wire.ReregMr) *wire.Result {
	mr := subject[*MR](c)
	if mr.removed {
		executor.Refuse(errors.New("the region has been deregistered"))
	}
	next := *mr
	if rereg.GetPd() != 0 {
		pd := c.findDomain(wire.Object_PD, rereg.GetPd())
		next.Holds, next.Region.PD = []*Object{&pd.Object}, pd.Number
	}
	if rereg.Access != nil {
		next.Region.Access = rereg.GetAccess()
	}
	var pinned, unpinned uint64
	if rereg.GetMemory() != 0 {
		c.place(&next, rereg.GetMemory(), rereg.GetOffset(), rereg.GetLength())
		pinned, unpinned = next.Bytes, mr.Bytes
	}
	switch {
	case proto.Size(rereg) == 0, !validAccess(next.Region.Access):
		return Null(wire.Errno_EINVAL)
	case !c.Pin(pinned):
		return Null(wire.Errno_ENOMEM)
	case !c.command(wire.Command_MODIFY, &mr.Object):
		c.Unpin(pinned)
		return Null(wire.Errno_EIO)
	}
	c.Unpin(unpinned)
	mr.Holds[0].Users--
	next.Holds[0].Users++
	*mr = next
	return c.register(mr)
}

func (c *Call) register(mr *MR) *wire.Result {
	c.NIC.Register(mr.Key, mr.Region)
	return &wire.Result{Address: mr.Region.Address, Value: &wire.Result_Key{Key: mr.Key}}
}

func (m *MR) unplug(c *Call) { c.NIC.Deregister(m.Key) }

func (c *Call) deregMR(*wire.DeregMr) *wire.Result {
	c.Ioctls++
	c.remove(subject[*MR](c))
	return &wire.Result{}
}

func (m *MR) bytes() []byte {
	if m.memory.contents == nil {
		m.memory.contents = make([]byte, m.memory.length)
	}
	return m.memory.contents[m.Region.Address-m.memory.address:][:m.Region.Length]
}

var errLost = errors.New("the region's context has gone")

// ReadAt is the device reading the region.
func (m *MR) ReadAt(data []byte, offset int64) (int, error) {
	if m.Lost {
		return 0, errLost
	}
	return copy(data, m.bytes()[offset:]), nil
}

// WriteAt is the device writing the region.
func (m *MR) WriteAt(data []byte, offset int64) (int, error) {
	if m.Lost {
		return 0, errLost
	}
	return copy(m.bytes()[offset:], data), nil
}

// entry does not check the span's bounds, since a spec may want the device to.
func (c *Call) entry(span *wire.Span) nic.Entry {
	mr := find[*MR](c, span.GetMr())
	return nic.Entry{Address: mr.Region.Address + span.GetOffset(), Length: span.GetLength(),
		Key: mr.Key ^ span.GetKeyFlip()}
}

func (c *Call) queryPinned(*wire.QueryPinned) *wire.Result {
	return &wire.Result{Value: &wire.Result_PinnedBytes{PinnedBytes: c.Pinned}}
}
