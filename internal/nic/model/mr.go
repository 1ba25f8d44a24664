package model

import (
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pattern"
)

var memoryVerbs = append(pattern.Cases((*Call).bytesOf),
	ops.On((*Call).regMR), ops.On((*Call).reregMR), ops.On((*Call).deregMR), ops.On((*Call).adviseMR))

// An MR is a memory region.
type MR struct {
	Object
	// Region is what the NIC was given under the MR's key.
	Region nic.Region
	memory *memory
	offset uint64
}

// place has the region be of some memory. Handle 0 is for new memory.
func (c *Call) place(mr *MR, handle wire.Handle, offset, length uint64) {
	if handle == 0 {
		mr.memory, offset = c.newMemory(&wire.MapMemory{Length: length}), 0
	} else {
		mr.memory = find[*memory](c, handle)
		pattern.CheckBounds(offset, length, mr.memory.length)
	}
	mr.offset, mr.Region.Address, mr.Region.Length = offset, mr.memory.address+offset, length
	if !mr.Region.Allows(wire.Access_ON_DEMAND) {
		mr.Bytes = WholePages(offset%PageBytes + length)
	}
}

func validAccess(access uint32) bool {
	const writes = uint32(wire.Access_REMOTE_WRITE | wire.Access_REMOTE_ATOMIC)
	// A driver ignores those of the optional flags that it does not know.
	const defined, optional = 1<<10 - 1, 1<<30 - uint32(wire.Access_RELAXED_ORDERING)
	return access&^(defined|optional) == 0 && (access&writes == 0 || access&uint32(wire.Access_LOCAL_WRITE) != 0)
}

func (c *Call) regMR(reg *wire.RegMr) *wire.Result {
	pd := c.findDomain(wire.Object_PD, reg.GetPd())
	mr := &MR{Object: c.newObject(wire.Object_MR, pd.Context, &pd.Object)}
	mr.Region = nic.Region{PD: pd.Number, Access: reg.GetAccess(), Memory: mr}
	c.place(mr, reg.GetMemory(), reg.GetOffset(), reg.GetLength())
	address := mr.Region.Address
	if reg.Iova != nil {
		mr.Region.Address = reg.GetIova()
	}
	switch {
	case !validAccess(reg.GetAccess()), (mr.Region.Address-address)%PageBytes != 0:
		return Null(wire.Errno_EINVAL)
	case mr.Region.Allows(wire.Access_ON_DEMAND) && !c.Device.Can(wire.FeatureOnDemandPaging):
		return Null(wire.Errno_EOPNOTSUPP)
	case reg.GetClaimedLength() != 0:
		return Null(wire.Errno_EFAULT)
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

func (c *Call) bytesOf(span *wire.Span) []byte {
	mr := find[*MR](c, span.GetMr())
	pattern.CheckBounds(span.GetOffset(), uint64(span.GetLength()), mr.Region.Length)
	bytes := mr.memory.from(mr.offset + span.GetOffset())
	if len(bytes) < int(span.GetLength()) {
		executor.Lacks("on the model, a span across the end of its memory's period")
	}
	return bytes[:span.GetLength()]
}

var errLost = errors.New("the region's context has gone")

// ReadAt is the device reading the region.
func (m *MR) ReadAt(data []byte, offset int64) (int, error) {
	return m.move(data, offset, func(data, memory []byte) int { return copy(data, memory) })
}

// WriteAt is the device writing the region.
func (m *MR) WriteAt(data []byte, offset int64) (int, error) {
	return m.move(data, offset, func(data, memory []byte) int { return copy(memory, data) })
}

func (m *MR) move(data []byte, offset int64, part func(data, memory []byte) int) (done int, _ error) {
	if m.Lost {
		return 0, errLost
	}
	for done < len(data) {
		done += part(data[done:], m.memory.from(m.offset+uint64(offset)+uint64(done)))
	}
	return done, nil
}

// entry does not check the span's bounds, since a spec may want the device to.
func (c *Call) entry(span *wire.Span) nic.Entry {
	mr := find[*MR](c, span.GetMr())
	return nic.Entry{Address: mr.Region.Address + span.GetOffset(), Length: span.GetLength(),
		Key: mr.Key ^ span.GetKeyFlip()}
}

// remoteEntry is entry for a span that may have the key of a window.
func (c *Call) remoteEntry(span *wire.Span) nic.Entry {
	entry := c.entry(span)
	if window := findOptional[*MW](c, span.GetWindow()); window != nil {
		entry.Key = window.Key ^ span.GetKeyFlip()
	}
	return entry
}

// adviseMR has nothing to fetch.
func (c *Call) adviseMR(advise *wire.AdviseMr) *wire.Result {
	pd := c.findDomain(wire.Object_PD, c.Op.GetHandle())
	if !c.Device.Can(wire.FeatureOnDemandPaging) {
		return Status(wire.Errno_EOPNOTSUPP)
	} else if !c.enterKernel() {
		return Status(wire.Errno_EFAULT)
	}
	for _, span := range advise.GetSpans() {
		r := find[*MR](c, span.GetMr()).Region
		if r.PD != pd.Number || !r.Allows(wire.Access_ON_DEMAND) ||
			span.GetOffset()+uint64(span.GetLength()) > r.Length ||
			(advise.GetForWriting() && !r.Allows(wire.Access_LOCAL_WRITE)) || span.GetKeyFlip() != 0 {
			return Status(wire.Errno_EINVAL)
		}
	}
	return &wire.Result{}
}
