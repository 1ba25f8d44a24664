package kernel

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A scatterlist is made of bytes of one ordinary region, through which a spec fills and compares them.
type scatterlist struct {
	traffic.Host
	// whole has the pieces, and what lies between them.
	whole  *wire.Span
	pieces []*wire.Span
}

func pageOf(lab *harness.Lab) uint32 { return lab.Device().GetPageBytes() }

func newRegion(host traffic.Host, memory wire.Handle, length uint32) *wire.Span {
	return &wire.Span{Length: length, Mr: host.Create(&wire.RegMr{Pd: host.PD, Memory: memory, Length: uint64(length),
		Access: uint32(wire.Access_LOCAL_WRITE)})}
}

func part(of *wire.Span, offset, length uint32) *wire.Span {
	return &wire.Span{Mr: of.GetMr(), Offset: of.GetOffset() + uint64(offset), Length: length, KeyFlip: of.GetKeyFlip()}
}

// scatter has so many blocks of a region in a seeded order, but for the first bytes of the first and the last of the
// last.
func scatter(host traffic.Host, whole *wire.Span, block, count, head, tail uint32) scatterlist {
	s := scatterlist{Host: host, whole: whole}
	for _, i := range host.Lab.Rand().Perm(int(whole.GetLength() / block))[:count] {
		s.pieces = append(s.pieces, part(whole, uint32(i)*block, block))
	}
	s.pieces[0] = part(s.pieces[0], head, block-head)
	s.pieces[count-1].Length -= tail
	return s
}

// scatterPages is [scatter] for new pages.
func scatterPages(host traffic.Host, count, head, tail uint32) scatterlist {
	page := pageOf(host.Lab)
	return scatter(host, newRegion(host, 0, count*page), page, count, head, tail)
}

// with has these pieces of the same region.
func (s scatterlist) with(pieces ...*wire.Span) scatterlist {
	return scatterlist{s.Host, s.whole, pieces}
}

func (s scatterlist) length() (bytes uint32) {
	for _, piece := range s.pieces {
		bytes += piece.GetLength()
	}
	return bytes
}

// cut has so many of the bytes, from an offset on.
func (s scatterlist) cut(offset, length uint32) scatterlist {
	var pieces []*wire.Span
	for _, piece := range s.pieces {
		skipped := min(offset, piece.GetLength())
		if taken := min(length, piece.GetLength()-skipped); taken > 0 {
			pieces, length = append(pieces, part(piece, skipped, taken)), length-taken
		}
		offset -= skipped
	}
	return s.with(pieces...)
}

func (s scatterlist) clear() { s.Must(0, &wire.Fill{Span: s.whole}) }

func (s scatterlist) fill(seed uint64) {
	s.Must(0, &wire.Fill{Span: s.pieces[0], More: s.pieces[1:], Seed: seed})
}

// holds says what is wrong unless the pieces have a seed's pattern and the rest of the region is zero.
func (s scatterlist) holds(seed uint64) string {
	// No pattern has a zero byte.
	wrong, written := s.Differences(seed, s.pieces...), s.Differences(0, s.whole)
	switch {
	case wrong() > 0:
		return "wrong bytes"
	case written() != uint64(s.length()):
		return "bytes written elsewhere"
	}
	return traffic.CarriedOut
}

// A region is made for fast registration, by one QP of a link.
type region struct {
	owner  traffic.QP
	handle wire.Handle
	// bytes are those of its last mapping.
	bytes   scatterlist
	mapping *wire.Mapping
}

func allocate(owner traffic.QP, segments uint32) *region {
	return &region{owner: owner, handle: owner.Create(&wire.AllocMr{Pd: owner.PD, MaxSegments: segments})}
}

// mapSome leaves it to the spec how much of the list is mapped. The page size is the usual one unless it is set.
func (r *region) mapSome(list scatterlist, asked *wire.MapMr) *wire.Result {
	asked.Pieces = list.pieces
	if asked.PageBytes == 0 {
		asked.PageBytes = pageOf(list.Lab)
	}
	result := r.owner.Must(r.handle, asked).Result()
	r.mapping = result.GetMapping()
	r.bytes = list.cut(asked.GetOffset(), uint32(r.mapping.GetLength()))
	return result
}

// segmentLengths gives those of the last scatterlist.
func (r *region) segmentLengths() []uint32 {
	return lists.Map(r.mapping.GetSegments(), (*wire.Segment).GetLength)
}

// at names bytes by the region's own address and keys.
func (r *region) at(offset, length uint32) *wire.Span {
	return &wire.Span{Mr: r.handle, Offset: uint64(offset), Length: length}
}

func (r *region) all() *wire.Span { return r.at(0, r.bytes.length()) }

// about makes a request that changes the region's key, or carries that.
func (r *region) about(opcode wire.Opcode) traffic.Message {
	return traffic.Message{SendRequest: &wire.SendRequest{Id: r.owner.Lab.Rand().Uint64(), Opcode: opcode,
		Signaled: true, Remote: r.at(0, 0)}}
}

func (r *region) registration(access wire.Access) traffic.Message {
	m := r.about(wire.Opcode_REG_MR)
	m.WindowAccess = uint32(access)
	return m
}

const readWrite = wire.Access_LOCAL_WRITE | wire.Access_REMOTE_WRITE | wire.Access_REMOTE_READ

// moves sends a write or a read whose other end is an ordinary buffer, and says what is wrong afterwards. The bytes
// are those that the named span stands for, at whichever end the region is.
func moves(link *traffic.Link, opcode wire.Opcode, named *wire.Span, isRemote bool, bytes scatterlist) string {
	m := link.Request(opcode, named.GetLength())
	other := m.Remote
	if isRemote {
		other, m.Remote = m.Gather[0], named
	} else {
		m.Gather = []*wire.Span{named}
	}
	bytes.clear()
	isTarget := isRemote == (opcode == traffic.Write)
	if !isTarget {
		bytes.fill(m.Seed)
	}
	switch fate := link.Sender.Fate(m); {
	case fate != traffic.Success:
		return fate
	case isTarget:
		return bytes.holds(m.Seed)
	case link.Differences(m.Seed, other)() > 0:
		return "wrong bytes"
	}
	return traffic.CarriedOut
}

// outcomes lists what is wrong with a write and a read of some bytes, or else that they were carried out.
func (r *region) outcomes(link *traffic.Link, offset, length uint32) []string {
	isRemote := r.owner.Handle == link.Receiver.Handle
	return slices.Compact(lists.Map([]wire.Opcode{traffic.Write, traffic.Read}, func(opcode wire.Opcode) string {
		return moves(link, opcode, r.at(offset, length), isRemote, r.bytes.cut(offset, length))
	}))
}
