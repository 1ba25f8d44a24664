package memory

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A region is registered over a part of some memory. All of that can be seen through a second one, whatever the first
// allows.
type region struct {
	traffic.Host
	memory, handle, view wire.Handle
	// offset is where it starts in the memory.
	offset, length uint64
}

// register leaves a page on each side of the region. The spec may change the request.
func register(host traffic.Host, offset, length uint64, change func(*wire.RegMr)) region {
	page := uint64(host.Device().GetPageBytes())
	size := offset + length + 2*page
	return registerIn(host, host.Create(&wire.MapMemory{Length: size}), size, page+offset, length, change)
}

func registerIn(host traffic.Host, memory wire.Handle, size, offset, length uint64, change func(*wire.RegMr)) region {
	reg := &wire.RegMr{Pd: host.PD, Memory: memory, Offset: offset, Length: length,
		Access: host.Device().WidestAccess()}
	change(reg)
	return region{host, memory, host.Create(reg), host.Create(&wire.RegMr{Pd: host.PD, Memory: memory, Length: size}),
		offset,
		length}
}

func asItIs(*wire.RegMr) {}

func with(access wire.Access) func(*wire.RegMr) {
	return func(reg *wire.RegMr) { reg.Access = uint32(access) }
}

// at names bytes by the region's key. They may lie outside it.
func (r region) at(offset int64, length uint32) *wire.Span {
	return &wire.Span{Mr: r.handle, Offset: uint64(offset), Length: length}
}

// seen is the same bytes for a fill or a comparison.
func (r region) seen(offset int64, length uint32) *wire.Span {
	return &wire.Span{Mr: r.view, Offset: r.offset + uint64(offset), Length: length}
}

// remote makes a request for bytes of a region of the receiver's.
func (r region) remote(link *traffic.Link, opcode wire.Opcode, offset int64, length uint32) traffic.Message {
	m := link.At(opcode, r.seen(offset, length))
	m.Remote = r.at(offset, length)
	return m
}

// local makes a request whose own entry is in a region of the sender's.
func (r region) local(link *traffic.Link, opcode wire.Opcode, offset int64, length uint32) traffic.Message {
	m, seed := link.Request(opcode, length), uint64(0)
	if m.Gather = []*wire.Span{r.at(offset, length)}; ops.OpcodeOf(opcode).Fetches() {
		m.Target = r.seen(offset, length)
	} else {
		seed = m.Seed
	}
	link.Must(0, &wire.Fill{Span: r.seen(offset, length), Seed: seed})
	return m
}

// serves requires that writes and reads reach so many bytes at each offset. They are posted one by one, since they may
// overlap.
func (r region) serves(check string, link *traffic.Link, length uint32, offsets ...int64) bool {
	for _, offset := range offsets {
		if !link.Carry(check, r.remote(link, traffic.Write, offset, length)) ||
			!link.Carry(check, r.remote(link, traffic.Read, offset, length)) {
			return false
		}
	}
	return true
}

// end is the offset of the region's last so many bytes.
func (r region) end(length uint32) int64 { return int64(r.length) - int64(length) }

const denied = wire.Status_REM_ACCESS_ERR

// open gives each of a rule's specs an RC link.
func open(lab *harness.Lab) *traffic.Link {
	return traffic.Fresh(lab, func(*harness.Lab) traffic.Link { return *traffic.Open(lab).Pair(traffic.RC) })
}
