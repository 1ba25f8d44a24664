package kernel

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops/dif"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A layout gives a list of so many bytes. A driver may register each kind in another way.
type layout func(host traffic.Host, length uint32) scatterlist

func inOneEntry(host traffic.Host, length uint32) scatterlist {
	return scatterPages(host, 1, 0, 0).cut(pageOf(host.Lab)-length, length)
}

// inPages starts near the end of its first page, and has no gaps.
func inPages(host traffic.Host, length uint32) scatterlist {
	page := pageOf(host.Lab)
	return scatterPages(host, length/page+2, 0, 0).cut(page-dif.Bytes, length)
}

// withGaps is cut inside a block, or a field.
func withGaps(host traffic.Host, length uint32) scatterlist {
	list, first := inPages(host, length+12), length/2&^7+4
	return list.with(slices.Concat(list.cut(0, first).pieces, list.cut(first+12, length-first).pieces)...)
}

func read(host traffic.Host, spans ...*wire.Span) (all []byte) {
	for _, span := range spans {
		all = append(all, host.Must(0, &wire.Read{Span: span}).Result().GetData()...)
	}
	return all
}

// protected is memory whose blocks have fields, at the sender of a link. Each of its transfers has the same region.
type protected struct {
	*traffic.Link
	blockBytes   uint32
	data, fields scatterlist
}

func protect(lab *harness.Lab, in layout, blocks, blockBytes uint32) protected {
	host := traffic.Open(lab)
	link := pair(host, traffic.RC, polledBy(host, wire.Polling_SOFTIRQ, 0), traffic.Depths(1, 1),
		func(create *wire.CreateQp) { create.MaxTransfers, create.Integrity = 1, true })
	return protected{link, blockBytes, in(host, blocks*blockBytes), in(host, blocks*dif.Bytes)}
}

// buffer has room at the remote end for the blocks, with or without their fields.
func (p protected) buffer(onWire *wire.Protection) *wire.Span {
	if onWire == nil {
		return p.Receiver.Buffer(p.data.length())
	}
	return p.Receiver.Buffer(p.data.length() + p.fields.length())
}

// move says how a transfer has ended, and gives its first error.
func (p protected) move(reads bool, remote *wire.Span, asked *wire.Integrity) (string, *wire.IntegrityError) {
	transfer := p.NewHandle()
	asked.BlockBytes, asked.Fields = p.blockBytes, p.fields.pieces
	fate := completes(p.Link, transfer, &wire.PostTransfer{Reads: reads, Pieces: p.data.pieces, Remote: remote,
		Integrity: asked})
	if fate != traffic.Success {
		return fate, nil
	}
	found := p.Must(transfer, &wire.CheckTransfer{}).Result().GetIntegrityError()
	p.Must(transfer, &wire.Destroy{})
	return fate, found
}

// expected gives the fields that some data ought to have, and also each block with its field behind it.
func (p protected) expected(data []byte, by *wire.Protection) (apart, together []byte) {
	if by == nil {
		return nil, data
	}
	for i, block := range slices.Collect(slices.Chunk(data, int(p.blockBytes))) {
		field := dif.Of(by, uint32(i), block)
		apart, together = field.AppendTo(apart), field.AppendTo(append(together, block...))
	}
	return apart, together
}

// carries says what is wrong after a transfer of sound blocks, which have this data.
func (p protected) carries(reads bool, data []byte, remote *wire.Span, inMemory, onWire *wire.Protection) string {
	if reads {
		p.data.clear()
		p.fields.clear()
	}
	fate, found := p.move(reads, remote, &wire.Integrity{Memory: inMemory, Wire: onWire, CheckMask: dif.CheckAll})
	fields, _ := p.expected(data, inMemory)
	_, sent := p.expected(data, onWire)
	switch {
	case fate != traffic.Success:
		return fate
	case found.GetPart() != wire.IntegrityError_NONE:
		return fmt.Sprintf("a sound block has a bad %s", found.GetPart())
	case !bytes.Equal(read(p.Host, p.data.pieces...), data):
		return "wrong data in memory"
	case !bytes.Equal(read(p.Host, p.fields.pieces...), fields):
		return "wrong fields in memory"
	case !bytes.Equal(read(p.Host, remote), sent):
		return "wrong bytes at the remote end"
	}
	return traffic.CarriedOut
}

// spoil changes some bytes.
func (p protected) spoil(span *wire.Span) {
	for before := read(p.Host, span); bytes.Equal(read(p.Host, span), before); {
		p.Must(0, &wire.Fill{Span: span, Seed: p.Lab.Rand().Uint64() | 1})
	}
}
